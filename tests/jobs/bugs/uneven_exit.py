"""One rank has a batch fewer, and exits with 0 while the others need it."""

import common
import torch
import torch.distributed as dist

rank = common.join()
model = common.replicated()
batches = [10, 9, 10][rank]  # BUG
for step in range(batches):
    model(torch.randn(4, 8)).sum().backward()
    print(f"[rank {rank}] step {step}", flush=True)
dist.destroy_process_group()
