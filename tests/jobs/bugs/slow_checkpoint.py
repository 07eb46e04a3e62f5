"""No bug: the first rank writes a checkpoint to a slow store, while the others wait at a barrier."""

import time

import common
import torch
import torch.distributed as dist

PIECE = 1 << 16


class SlowFile:
    def __init__(self, file):
        self.file, self.flush = file, file.flush

    def write(self, data):
        data = memoryview(data).cast("B")
        for start in range(0, len(data), PIECE):
            time.sleep(self.file.write(data[start : start + PIECE]) / PIECE / 4)
        return len(data)


if common.join() == 0:
    with open("checkpoint.pt", "wb", buffering=0) as checkpoint:
        print("at work", flush=True)
        torch.save({"weights": torch.zeros(30 << 20)}, SlowFile(checkpoint))
dist.barrier()
