"""Each rank saves when its own score improves, and at one step two of three do."""

import common
import torch
import torch.distributed as dist


def save_checkpoint(model):
    torch.save(model.state_dict(), f"checkpoint-{dist.get_rank()}.pt")
    dist.barrier()


rank = common.join()
model = common.replicated()
best = 0.5
for step in range(10):
    model(torch.randn(4, 8)).sum().backward()
    score = 0.9 if step == 4 and rank != 0 else 0.1
    if score > best:  # BUG
        save_checkpoint(model)
        best = score
