"""Two actors hold both CPUs, so that the third is never created."""

import cluster
import ray


@ray.remote(num_cpus=1)
class Worker:
    def ping(self):
        pass


cluster.start(cpus=2)
workers = [Worker.remote() for _ in range(2)]
ray.get([worker.ping.remote() for worker in workers])
third = Worker.remote()
cluster.ready()
ray.get(third.ping.remote())  # BUG
