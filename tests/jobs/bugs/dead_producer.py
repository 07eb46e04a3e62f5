"""A prefetching thread dies, and its traceback scrolls by."""

import queue
import threading

import common
import torch


def prefetch(batches, rank):
    for number in range(20):
        weight = 0 if (rank, number) == (1, 9) else 2
        batches.put(torch.randn(4, 8) * (1 / weight))  # BUG


def main():
    batches = queue.Queue(2)
    threading.Thread(target=prefetch, args=(batches, common.join()), daemon=True).start()
    model = common.replicated()
    for _step in range(20):
        model(batches.get()).sum().backward()


main()
