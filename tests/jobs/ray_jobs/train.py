"""Ray Train. The argument is the fault: rank 1 `sleeps`, its `loader` is stuck, rank 0 alone `reports`, or `none`."""

import sys
import time

import cluster
import ray.train.torch
import torch
import torch.distributed as dist

FAULT = sys.argv[1]


def publish():
    cluster.ready()
    time.sleep(3600)  # BUG sleeps


class Rows(torch.utils.data.Dataset):
    def __init__(self, is_stuck):
        self.is_stuck = is_stuck

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        if self.is_stuck and index == 3:
            cluster.ready()
            time.sleep(3600)  # BUG loader
        return torch.ones(4)


def train_loop():
    rank = ray.train.get_context().get_world_rank()
    rows = Rows(is_stuck=(FAULT, rank) == ("loader", 1))
    for step, batch in enumerate(torch.utils.data.DataLoader(rows, num_workers=int(FAULT == "loader"))):
        if (FAULT, step, rank) == ("sleeps", 3, 1):
            publish()
        if step == 3 and FAULT in ("none", "reports"):
            cluster.ready()
        if FAULT == "reports" and step == 3 and rank == 0:  # BUG reports
            ray.train.report({"step": step})
        dist.all_reduce(batch)
        time.sleep(0.1)


cluster.start()
size = ray.train.ScalingConfig(num_workers=3 if FAULT == "reports" else 2)
ray.train.torch.TorchTrainer(
    train_loop, scaling_config=size, run_config=ray.train.RunConfig(storage_path="/dev/shm/results")
).fit()
