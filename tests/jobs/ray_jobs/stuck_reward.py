"""One of three reward actors waits on a socket for ever. An actor that nobody waits for sleeps too."""

import socket
import time

import cluster
import ray


@ray.remote(num_cpus=0)
class Reward:
    def score(self, index):
        if index == 1:
            ours, _theirs = socket.socketpair()
            cluster.ready()
            ours.recv(1)  # BUG
        return index


@ray.remote(num_cpus=0)
class Trainer:
    def fit(self, rewards):
        return ray.get([reward.score.remote(index) for index, reward in enumerate(rewards)])


@ray.remote(num_cpus=0)
class Monitor:
    def run(self):
        time.sleep(3600)


cluster.start()
monitor = Monitor.remote()
monitor.run.remote()
rewards = [Reward.options(**cluster.on_node("w1")).remote() for _ in range(3)]
ray.get([actor.__ray_ready__.remote() for actor in rewards])
trainer = Trainer.options(**cluster.on_node("w0")).remote()
ray.get(trainer.fit.remote(rewards))
