"""The driver waits for one long call, in which an async actor takes steps."""

import asyncio

import cluster
import ray


@ray.remote
class Trainer:
    async def fit(self):
        cluster.ready()
        for _step in range(100_000):
            await asyncio.sleep(0.3)


cluster.start()
trainer = Trainer.remote()
ray.get(trainer.fit.remote())
