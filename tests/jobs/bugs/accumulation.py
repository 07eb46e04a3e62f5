"""One rank accumulates over another number of batches than the rest, since it works that out from its batch size."""

import common
import torch
import torch.distributed as dist

rank = common.join()
model = torch.nn.Linear(1024, 1024)
rows = 4 if rank == 1 else 8
accumulate = 32 // rows
for step in range(16):
    model(torch.randn(rows, 1024)).sum().backward()
    if (step + 1) % accumulate == 0:  # BUG
        dist.all_reduce(model.weight.grad)
        model.zero_grad()
dist.barrier()
