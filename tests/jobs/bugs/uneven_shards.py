"""Each rank filters its own shard, and the second is left with fewer rows."""

import common
import torch
import torch.distributed as dist

rank = common.join()
rows = torch.randn(6 if rank == 1 else 8, 8)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(rows), batch_size=2)
model = common.replicated()
for _epoch in range(2):
    for (inputs,) in loader:  # BUG
        model(inputs).sum().backward()
    dist.barrier()
