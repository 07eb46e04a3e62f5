"""In an async actor, the task that fills the queue has died."""

import asyncio

import cluster
import ray


@ray.remote
class Buffer:
    async def fill(self):
        await self.queue.put({}["prompt"])  # BUG

    async def take(self):
        self.queue = asyncio.Queue()
        self.filler = asyncio.create_task(self.fill())
        cluster.ready()
        return await self.queue.get()


cluster.start()
buffer = Buffer.remote()
ray.get(buffer.take.remote())
