"""A job whose timeouts are short, so that a fault ends it within seconds: `train_mortal.py RUNTIME FAULT CULPRIT`."""

import ctypes
import datetime
import os
import signal
import sys
import time

PATIENCE = 10
COORDINATOR = "127.0.0.1:29500"


def decode_image():
    ctypes.string_at(0)


def check_labels():
    raise ValueError("label 1000 is outside the 1000 classes")


def be_killed():
    os.kill(os.getpid(), signal.SIGKILL)


def publish():
    time.sleep(3 * PATIENCE)


FAULTS = {"segfault": decode_image, "raise": check_labels, "kill": be_killed, "timeout": publish}


def train(rank, meet):
    for step in range(6):
        if step == 3 and rank == int(sys.argv[3]):
            FAULTS[sys.argv[2]]()
        meet(step)
        print(f"step {step} loss {1 / (step + 1):.3f}")


def with_torch(rank=None, size=None):
    import torch
    import torch.distributed as dist

    meeting = {} if rank is None else {"init_method": f"tcp://{COORDINATOR}", "rank": rank, "world_size": size}
    dist.init_process_group("gloo", **meeting)
    dist.barrier()
    group = dist.new_group(timeout=datetime.timedelta(seconds=PATIENCE))
    train(dist.get_rank(), lambda _: dist.all_reduce(torch.ones(4096), group=group))


def with_spawn():
    import torch.multiprocessing

    world_size = 3
    torch.multiprocessing.start_processes(with_torch, args=(world_size,), nprocs=world_size, start_method="fork")


def on_core(index):
    import torch
    import torch_xla

    train(index, lambda _: torch.ones(4).to(torch_xla.device()).sum().item())


def with_xla():
    os.environ["CPU_NUM_DEVICES"] = "2"
    import torch_xla

    torch_xla.launch(on_core)


def with_jax():
    import jax
    from jax._src import distributed

    rank = int(os.environ["RANK"])
    jax.distributed.initialize(
        COORDINATOR,
        3,
        rank,
        coordinator_bind_address=COORDINATOR,
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=PATIENCE // 2,
        shutdown_timeout_seconds=PATIENCE,
    )
    train(rank, lambda step: distributed.global_state.client.wait_at_barrier(f"step-{step}", PATIENCE * 1000))


if __name__ == "__main__":
    {"torch": with_torch, "spawn": with_spawn, "xla": with_xla, "jax": with_jax}[sys.argv[1]]()
