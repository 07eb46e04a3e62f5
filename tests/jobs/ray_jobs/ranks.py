"""Actors that are the ranks of a Gloo job, under a trainer.

The argument is the fault: rank 1 waits for a `buffer` that is stuck, or the trainer calls the ranks `in_turn`.
With `rollout` nothing is wrong: the ranks are idle while another actor works.
"""

import sys
import threading
import time

import cluster
import ray
import torch
import torch.distributed as dist

FAULT = sys.argv[1]


@ray.remote(num_cpus=0)
class Buffer:
    def __init__(self):
        self.lock = threading.Lock()

    def sample(self):
        cluster.ready()
        with self.lock:
            self.lock.acquire()  # BUG buffer

    def roll_out(self):
        cluster.ready()
        for _turn in range(100_000):
            time.sleep(0.2)


@ray.remote(num_cpus=0)
class Worker:
    def join(self, rank):
        dist.init_process_group("gloo", init_method="tcp://127.0.0.1:29500", rank=rank, world_size=2)
        dist.barrier()

    def update(self, buffer):
        if FAULT == "buffer" and dist.get_rank() == 1:
            ray.get(buffer.sample.remote())
        dist.all_reduce(torch.ones(4))


@ray.remote(num_cpus=0)
class Trainer:
    def fit(self):
        buffer, workers = Buffer.remote(), [Worker.remote() for _ in range(2)]
        ray.get([worker.join.remote(rank) for rank, worker in enumerate(workers)])
        if FAULT == "rollout":
            ray.get(buffer.roll_out.remote())
        if FAULT == "in_turn":
            cluster.ready()
            for worker in workers:
                ray.get(worker.update.remote(buffer))  # BUG in_turn
        ray.get([worker.update.remote(buffer) for worker in workers])


cluster.start()
trainer = Trainer.remote()
ray.get(trainer.fit.remote())
