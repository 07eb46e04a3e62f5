"""Three Gloo ranks, of which the second sleeps through the sixth all-reduce. They fork, so torch is imported once."""

import multiprocessing
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist


def publish():
    time.sleep(86400)


def train(rank):
    dist.init_process_group("gloo", init_method="tcp://127.0.0.1:29500", rank=rank, world_size=3)
    for step in range(9):
        if step == 5:
            Path(f"ready-{rank}").write_text(str(os.getpid()))
        if (rank, step) == (1, 5):
            publish()
        dist.all_reduce(torch.ones(8))


for number in range(3):
    multiprocessing.get_context("fork").Process(target=train, args=(number,)).start()
