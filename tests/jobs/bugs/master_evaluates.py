"""The first rank evaluates through DDP's wrapper, whose forward broadcasts the buffers."""

import common
import torch
import torch.distributed as dist


def evaluate(net):
    net.eval()
    with torch.no_grad():
        return sum(net(torch.randn(4, 8)).mean() for _ in range(3))


rank = common.join()
model = common.replicated(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8)))
for _epoch in range(3):
    model.train()
    for _step in range(10):
        model(torch.randn(4, 8)).pow(2).mean().backward()
    if rank == 0:  # BUG
        print(evaluate(model))
    dist.barrier()
