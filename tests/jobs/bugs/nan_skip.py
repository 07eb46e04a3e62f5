"""One rank skips a batch whose loss is not finite, and comes to the end of the epoch one all-reduce short."""

import common
import torch
import torch.distributed as dist

rank = common.join()
model = common.replicated()
optimizer = torch.optim.SGD(model.parameters(), 0.01)
data = torch.randn(20, 4, 8)
data[7, 0, 0] = float("nan") if rank == 2 else 0.0
for _epoch in range(3):
    for step, inputs in enumerate(data):
        loss = model(inputs).pow(2).mean()
        if not torch.isfinite(loss):  # BUG
            print(f"[rank {rank}] non-finite loss at step {step}, skipping batch", flush=True)
            continue
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    dist.barrier()
