"""The preparation that torchfrtrace needs, and postmortem does not: each rank writes out its Flight Recorder."""

import pickle
import threading
import time

import torch
from torch.distributed import distributed_c10d


def write_on_request(folder, rank):
    """Write `folder`/trace_RANK once `folder` exists."""

    def await_request():
        while not folder.exists():
            time.sleep(0.5)
        trace = pickle.loads(torch._C._distributed_c10d._dump_fr_trace())
        trace["pg_config"] = describe_groups()  # Gloo leaves out their members, and torchfrtrace needs them
        unfinished = folder.with_name(f"trace_{rank}.part")
        unfinished.write_bytes(pickle.dumps(trace))
        unfinished.rename(folder / f"trace_{rank}")

    threading.Thread(target=await_request, name="recorder-dump", daemon=True).start()


def describe_groups():
    return {
        group.group_name: {"name": group.group_name, "desc": group.group_desc, "ranks": str(list(members))}
        for group, members in distributed_c10d._world.pg_group_ranks.items()
    }
