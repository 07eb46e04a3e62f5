"""Three Gloo ranks that stop at known numbers in each of several groups. Each writes its pid, and its own dumps."""

import os
import threading

import torch
import torch.distributed as dist
import torch.multiprocessing as mp


def dump_recorder(rank):
    for name, function in (("pickle", "_dump_fr_trace"), ("json", "_dump_fr_trace_json")):
        if hasattr(torch._C._distributed_c10d, function):
            with open(f"{name}_{rank}", "wb") as file:
                file.write(getattr(torch._C._distributed_c10d, function)())


def main(rank):
    dist.init_process_group("gloo", init_method="tcp://127.0.0.1:29500", rank=rank, world_size=3)
    ends, pipeline, last_two = dist.new_group([0, 2]), dist.new_group([0, 1, 2]), dist.new_group([1, 2])
    token = torch.zeros(2, 3)
    if rank != 1:
        dist.barrier(ends)
    for _ in range(2 if rank < 2 else 0):  # sends and receives, which only two of the members make
        dist.send(token, 1, pipeline) if rank == 0 else dist.recv(token, 0, pipeline)
    dist.broadcast(token, 0, pipeline)
    for _ in range(100):
        dist.all_reduce(token)
    held = []
    if rank == 0:
        held += [dist.all_reduce(torch.zeros(4, 1, 5), async_op=True) for _ in range(3)]
        held.append(dist.isend(token, 2, pipeline))
    if rank == 1:
        held.append(dist.irecv(token, 2, pipeline))
    if rank == 2:
        held.append(dist.irecv(token, group=last_two))
        part = torch.zeros(1, 2, 1, 2, 1, 7, dtype=torch.bfloat16)
        held.append(dist.all_gather([part.clone(), part.clone()], part, ends, async_op=True))
    dump_recorder(rank)
    open(f"ready-{rank}-{os.getpid()}", "w").close()
    threading.Event().wait()


if __name__ == "__main__":
    mp.start_processes(main, nprocs=3, start_method="fork")
