"""Training over NCCL in which a culprit skips one batch. No rank reads a result, so all run ahead of their GPUs."""

import gpu_launch
import torch
import torch.distributed as dist
from data import make_model
from plan import read_plan
from torch_launch import launch


def main(rank, plan):
    gpu_launch.join(rank, plan)
    model = torch.nn.parallel.DistributedDataParallel(make_model().cuda())
    for step in range(plan.batches(rank)):
        plan.begin_step(rank, step)
        rows = 0 if plan.strikes(rank, step) else 4
        if not rows:
            print(f"rank {rank}: no usable row in batch {step}", flush=True)
            continue
        model(torch.zeros(rows, model.module[0].in_features, device="cuda")).sum().backward()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    launch(main, read_plan())
