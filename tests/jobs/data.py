"""The data and the model of the torch and torch_xla jobs."""

import torch
from chores import read_shard
from torch.utils.data import DataLoader, Dataset

BATCH = 4


class Shards(Dataset):
    """One rank's share of the samples."""

    def __init__(self, rank, plan):
        self.length = plan.batches(rank) * BATCH
        self.unreadable = plan.step * BATCH if plan.has("loader", rank) else None

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        if index == self.unreadable:
            read_shard()
        return torch.full((8,), index % 7 / 7), torch.ones(1)


def make_loader(rank, plan, workers=0):
    return DataLoader(Shards(rank, plan), batch_size=BATCH, num_workers=workers)


def make_model():
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
