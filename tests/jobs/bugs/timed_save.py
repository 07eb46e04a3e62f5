"""Each rank saves by its own clock. One's has run out, and its background thread gathers alone."""

import time

import common
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp

rank = common.join()
savers = dist.new_group(backend="gloo")
model = common.replicated()
last_save = time.time() - (1000 if rank == 1 else 0)
future = None
for step in range(30):
    model(torch.randn(4, 8)).pow(2).mean().backward()
    if step > 3 and time.time() - last_save > 900:  # BUG
        future = dcp.async_save({"model": model.state_dict()}, checkpoint_id=f"step{step}", process_group=savers)
        last_save = time.time()
    if step % 10 == 0 and future is not None:
        future.result()
