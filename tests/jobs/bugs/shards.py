"""A data set in a module of its own, which is on no stack when its job hangs."""

import torch
import torch.distributed as dist


class Shards(torch.utils.data.IterableDataset):
    def __iter__(self):
        for number in range(9):
            if number % 2 == dist.get_rank():
                yield from torch.randn(2, 8)
