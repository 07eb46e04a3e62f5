"""What the scripts of this folder share. Each of them has one bug that people really write, at the line marked BUG."""

import torch
import torch.distributed as dist


def join():
    dist.init_process_group("gloo")
    torch.manual_seed(dist.get_rank())
    print("joined", flush=True)
    return dist.get_rank()


def replicated(module=None, **options):
    return torch.nn.parallel.DistributedDataParallel(module or torch.nn.Linear(8, 1), **options)


def on_any_rank(flag):
    """What a fix calls, to have all ranks decide alike."""
    votes = torch.tensor(int(flag))
    dist.all_reduce(votes)
    return bool(votes)
