"""One rank that pauses within `init_process_group`, after it, and after the group's end, until a file says go on."""

import os
import time

import torch.distributed as dist


def pause(phase):
    print(phase, flush=True)
    while not os.path.exists(phase):
        time.sleep(0.01)


def rendezvous(url, **options):
    pause("unstarted")
    yield dist.HashStore(), 0, 1


dist.register_rendezvous_handler("paused", rendezvous)
dist.init_process_group("gloo", init_method="paused://", rank=0, world_size=1)
pause("ready")
dist.destroy_process_group()
pause("destroyed")
