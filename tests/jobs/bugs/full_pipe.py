"""The program that reads the job's output has stalled, and the first rank logs."""

import common
import torch
import torch.distributed as dist

rank = common.join()
for step in range(1000):
    dist.all_reduce(torch.ones(4))
    if rank == 0:
        print(step, "loss " * 400, flush=True)  # BUG
