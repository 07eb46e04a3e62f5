"""A prefetching thread dies in a pool, whose future nobody reads."""

import queue
from concurrent.futures import ThreadPoolExecutor

import common
import torch


def prefetch():
    for number in range(20):
        row = {"inputs": torch.randn(4, 8)} | ({} if (rank, number) == (1, 9) else {"label": 1})
        batches.put((row["inputs"], row["label"]))  # BUG


rank = common.join()
batches = queue.Queue(2)
future = ThreadPoolExecutor(1).submit(prefetch)
model = common.replicated()
for _step in range(20):
    inputs, label = batches.get()
    model(inputs).sum().backward()
