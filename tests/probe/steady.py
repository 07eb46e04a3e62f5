"""A healthy Gloo job of two ranks, whose result depends on every step. Arguments: the steps, and seconds between them.

It ends early once a file named `enough` exists. SIGUSR1 makes a rank print its longest step since the last one.
"""

import hashlib
import os
import signal
import sys
import time

import torch
import torch.distributed as dist

longest = 0.0


def tell_longest(*_):
    global longest
    os.write(1, f"longest {longest}\n".encode())
    longest = 0.0


def train(rank, steps, pace):
    global longest
    signal.signal(signal.SIGUSR1, tell_longest)
    dist.init_process_group("gloo", init_method="tcp://127.0.0.1:29500", rank=rank, world_size=2)
    torch.manual_seed(rank)
    digest, last = hashlib.sha256(), time.monotonic()
    for step in range(1, steps + 1):
        values = torch.cat([torch.rand(64), torch.tensor([float(os.path.exists("enough"))])])
        dist.all_reduce(values)
        digest.update(bytes(values[:-1].view(torch.uint8).tolist()))
        if step == 10:
            os.write(1, f"running {os.getpid()}\n".encode())
        if values[-1]:
            break
        time.sleep(pace)
        longest, last = max(longest, time.monotonic() - last), time.monotonic()
    os.write(1, f"result {step} {digest.hexdigest()}\n".encode())
    dist.destroy_process_group()


child = os.fork()
train(int(child == 0), int(sys.argv[1]), float(sys.argv[2]))
if child:
    sys.exit(os.waitpid(child, 0)[1] != 0)
