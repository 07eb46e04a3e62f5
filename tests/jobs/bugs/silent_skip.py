"""Two ranks of three skip an empty batch without a word, in a loop that has no counter."""

import common
import torch
import torch.distributed as dist


def train_one_epoch(model, batches):
    for inputs in batches:
        if inputs.numel() == 0:  # BUG
            continue
        model(inputs).sum().backward()


def main():
    rank = common.join()
    train_one_epoch(common.replicated(), [torch.randn(0 if n == 3 and rank else 4, 8) for n in range(10)])
    dist.barrier()


main()
