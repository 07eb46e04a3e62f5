"""No bug: the first rank spends minutes in one native call, while the others wait at a barrier."""

import common
import torch
import torch.distributed as dist

if common.join() == 0:
    points = torch.randn(20_000, 4096)
    print("at work", flush=True)
    distances = torch.pdist(points, p=3)
dist.barrier()
