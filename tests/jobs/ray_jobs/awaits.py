"""An async actor awaits a tool that never answers. Its other call waits, as it should, for work."""

import asyncio
import time

import cluster
import ray


@ray.remote(num_cpus=0)
class Tool:
    def call(self, turn):
        if turn == 1:
            cluster.ready()
            time.sleep(3600)  # BUG


@ray.remote(num_cpus=0)
class Agent:
    async def serve(self):
        await asyncio.Queue().get()

    async def turn(self, tool, number):
        return await tool.call.remote(number)

    async def rollout(self, tools):
        return await asyncio.gather(*(self.turn(tool, number) for number, tool in enumerate(tools)))


cluster.start()
agent, tools = Agent.remote(), [Tool.remote() for _ in range(2)]
agent.serve.remote()
ray.get(agent.rollout.remote(tools))
