"""Starting the ranks of a torch.distributed job, in each way that users do."""

import multiprocessing
import os
from pathlib import Path

import recorder_dump
import torch.distributed as dist
import torch.multiprocessing


def launch(main, plan):
    """Call `main(rank, plan)` on every rank."""
    if plan.launcher == "spawn":
        torch.multiprocessing.spawn(main, args=(plan,), nprocs=plan.size)
    elif plan.launcher == "multiprocessing":
        workers = [multiprocessing.Process(target=main, args=(rank, plan)) for rank in range(plan.size)]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    else:
        main(int(os.environ["OMPI_COMM_WORLD_RANK" if plan.launcher == "mpirun" else "RANK"]), plan)


def join(rank, plan):
    if "RECORDER_DUMPS" in os.environ:
        recorder_dump.write_on_request(Path(os.environ["RECORDER_DUMPS"]), rank)
    if plan.launcher == "torchrun":
        dist.init_process_group("gloo")
    else:
        dist.init_process_group("gloo", init_method="tcp://127.0.0.1:29500", rank=rank, world_size=plan.size)
