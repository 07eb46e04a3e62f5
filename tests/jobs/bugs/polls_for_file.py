"""With `hang`, the second rank polls for a file that never comes. With anything else, the job is healthy."""

import os
import sys
import time

import common
import torch
import torch.distributed as dist

rank = common.join()
for step in range(10**6):
    dist.all_reduce(torch.ones(4))
    time.sleep(0.1)
    if sys.argv[1] == "hang" and (rank, step) == (1, 0):
        while not os.path.exists("shard-0007.done"):
            time.sleep(1)  # BUG
