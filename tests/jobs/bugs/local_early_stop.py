"""Each rank decides on its own validation loss when to stop, and two of three do."""

import common
import torch
import torch.distributed as dist


def fit(model, losses, patience=2):
    best, stale = float("inf"), 0
    for loss in losses:
        model(torch.randn(4, 8)).sum().backward()
        stale = 0 if loss < best else stale + 1
        best = min(best, loss)
        if stale >= patience:  # BUG
            break


rank = common.join()
fit(common.replicated(), [5, 4, 3, 2, 1, 0.5] if rank == 0 else [5, 4, 6, 6, 6, 6])
dist.barrier()
