"""A torchrun script with no functions: its loop and its variables are the module's."""

import time

import torch
import torch.distributed as dist
from plan import read_plan

plan = read_plan()
dist.init_process_group("gloo")
me = dist.get_rank()
total = torch.ones(32)

for it in range(plan.batches(me)):
    plan.begin_step(me, it)
    if plan.strikes(me, it) == "inline-sleep":
        time.sleep(86400)
    dist.all_reduce(total)
    total /= plan.size

dist.barrier()
