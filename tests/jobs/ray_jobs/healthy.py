"""The driver asks an actor for one step after another, and counts nothing. Another actor is idle."""

import time

import cluster
import ray


@ray.remote
class Sampler:
    def sample(self):
        time.sleep(0.3)


cluster.start()
sampler, spare = Sampler.remote(), Sampler.remote()
ray.get([sampler.sample.remote(), spare.sample.remote()])
cluster.ready()
while True:
    ray.get(sampler.sample.remote())
