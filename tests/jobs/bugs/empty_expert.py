"""A rank that has no token to route returns before the exchange."""

import common
import torch
import torch.distributed as dist


def dispatch(tokens):
    if len(tokens) == 0:  # BUG
        return tokens
    counts = torch.zeros(1 << 20)
    dist.all_reduce(counts)
    return tokens


def main():
    rank = common.join()
    for step in range(10):
        n = 0 if (rank, step) == (2, 6) else 16
        dispatch(torch.randn(n, 8))
        dist.barrier()


main()
