"""Rank 2 of 4 with a real NCCL group that has finished six all-reduces, and waits in a broadcast and a receive."""

import ctypes
import os
import threading

import torch
import torch.distributed as dist

BROADCAST, ALL_REDUCE, RECV = 0, 1, 13

dist.init_process_group("nccl", store=dist.HashStore(), rank=2, world_size=4)
backend = dist.group.WORLD._get_backend(torch.device("cuda"))
group = ctypes.c_void_p.from_address(id(backend) + 16)
enqueue = ctypes.CDLL(os.path.abspath("nccl_work.so")).enqueue
for _ in range(6):
    enqueue(group, ALL_REDUCE, b"nccl:all_reduce", True)
enqueue(group, BROADCAST, b"nccl:broadcast", False)
enqueue(group, RECV, b"nccl:recv 2<-1", False)
print("enqueued", flush=True)
threading.Event().wait()
