"""Of two ranks, the first alone waits at a barrier after it has logged."""

import common
import torch
import torch.distributed as dist

rank = common.join()
model = common.replicated()
for step in range(20):
    loss = model(torch.randn(4, 8)).sum()
    loss.backward()
    if rank == 0 and step % 10 == 5:  # BUG
        print("loss", loss.item(), flush=True)
        dist.barrier()
