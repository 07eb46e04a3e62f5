"""Under FSDP one rank drops a layer, and so does not gather its parameters."""

import common
import torch
from torch.distributed.fsdp import fully_shard


class Encoder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList(torch.nn.Linear(256, 256) for _ in range(3))

    def forward(self, hidden, dropped):
        for depth, layer in enumerate(self.layers):
            if depth == dropped:  # BUG
                continue
            hidden = layer(hidden)
        return hidden


rank = common.join()
model = Encoder()
for module in (*model.layers, model):
    fully_shard(module, mesh=torch.distributed.init_device_mesh("cpu", (3,)))
for step in range(8):
    outputs = model(torch.randn(4, 256), dropped=1 if (rank, step) == (2, 3) else None)
    torch.distributed.barrier()
    outputs.sum().backward()
