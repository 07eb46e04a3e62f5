"""Only the first rank asks FSDP for the whole of its parameters."""

import common
import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard

rank = common.join()
model = fully_shard(torch.nn.Linear(8, 8), mesh=dist.init_device_mesh("cpu", (2,)))
model(torch.randn(4, 8)).sum().backward()
if rank == 0:  # BUG
    torch.save(model.weight.full_tensor(), "weights.pt")
dist.barrier()
