"""What torch_xla 2.9 needs before its replicas can train on a CPU. On a TPU this module does nothing.

No function here is still on a stack when a job hangs. There are two shapes, chosen by the launcher's name:

xla            One process with a thread a core, as on TPU v2 and v3. The cores meet in real XLA collectives.
xla-processes  torch_xla's pool with one process a core, as on TPU v4 and later. The CPU client has no collectives
               between processes, so each core reduces alone until the step of the fault, and from then on with a
               second local device that never comes. Where the cores wait is real; that they wait is arranged.
"""

import collections
import ctypes
import functools
import mmap
import os
import subprocess
import threading
import time
from pathlib import Path

import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.runtime as xr
from plan import Plan
from torch_xla._internal import pjrt

WARM_UP_SYNCS = 4
POOL_SIZE = "_ZZN9torch_xla6thread8ScheduleESt8functionIFvvEEE11num_threads"
POOL_SIZE_IS_SET = "_ZGVZN9torch_xla6thread8ScheduleESt8functionIFvvEEE11num_threads"
SECONDS_TO_ABORT = "_ZN3xla3cpu12_GLOBAL__N_1L17kTerminateTimeoutE"


def prepare(plan):
    if os.environ.get("PJRT_DEVICE") != "CPU":
        return
    os.environ["PJRT_CPU_ASYNC_CLIENT"] = "0"  # large graphs deadlock otherwise
    os.environ["XLA_COMPILATION_CACHE_SIZE"] = "16"  # a job that recompiles would grow without end
    # A pinned layout gives each replica a graph of its own, and replicas meet only within one executable.
    xm.all_gather = functools.partial(xm.all_gather, pin_layout=False)
    # The pool that executes graphs has one thread a CPU core, and a collective aborts after 15 seconds.
    overwrite_statics({POOL_SIZE: plan.size + 2, POOL_SIZE_IS_SET: 1, SECONDS_TO_ABORT: 86400})
    if plan.launcher == "xla-processes":
        os.environ["CPU_NUM_DEVICES"] = "2"
        one_process_a_core(plan)
    else:
        os.environ["CPU_NUM_DEVICES"] = str(plan.size)
        compile_in_turns(plan.size)


def overwrite_statics(values):
    """Set 64-bit variables in this process's copy of torch_xla's library."""
    library = os.path.realpath(torch_xla._XLAC.__file__)
    with open("/proc/self/maps") as maps:
        base = next(int(line.split("-")[0], 16) for line in maps if line.rstrip().endswith(library))
    symbols = subprocess.run(["nm", "--no-sort", library], capture_output=True, text=True, check=True).stdout
    for name, value in values.items():
        line_start = symbols.rindex("\n", 0, symbols.index(f" {name}\n")) + 1
        address = base + int(symbols[line_start : line_start + 16], 16)
        page = ctypes.c_void_p(address & -mmap.PAGESIZE)
        protection = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        ctypes.CDLL(None).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), protection)
        ctypes.c_int64.from_address(address).value = value


def compile_in_turns(size):
    """Have replicas sync one by one until the graphs are cached: those that compile together never meet."""
    step_marker = torch_xla._XLAC._xla_step_marker
    all_here, turn = threading.Barrier(size), threading.Lock()
    syncs = collections.Counter()

    def sync_in_turn(*arguments, **options):
        if syncs[threading.get_ident()] == WARM_UP_SYNCS:
            step_marker(*arguments, **options)
            return
        all_here.wait()  # so that the graph before can finish while one of us has the turn
        with turn:
            step_marker(*arguments, **options)
            syncs[threading.get_ident()] += 1
            if len(syncs) == size and min(syncs.values()) >= WARM_UP_SYNCS:
                torch_xla._XLAC._xla_step_marker = step_marker

    torch_xla._XLAC._xla_step_marker = sync_in_turn


class Chips:
    """Stands in for the TPU's device plugin."""

    def __init__(self, count):
        self.count = count

    def using_dynamic_plugins(self):
        return True

    def default(self):
        return self

    def physical_chip_count(self):
        return self.count

    def configure_multiprocess(self, local_rank, local_world_size):
        xr._ORDINAL, xr._WORLD_SIZE = local_rank, local_world_size
        # A TPU's processes meet as they start. Without that, the pool could give one of them two chips in turn.
        chips = Path("chips")
        chips.mkdir(exist_ok=True)
        (chips / str(local_rank)).touch()
        while len(os.listdir(chips)) < local_world_size:
            time.sleep(0.05)


def one_process_a_core(plan):
    pjrt.plugins = Chips(plan.size)
    xr._init_world_size_ordinal = lambda: None

    set_replication = xm.set_replication

    def replicate_on_both_and_show_one(device, devices):
        set_replication(device, devices)
        xm.get_xla_supported_devices = lambda: devices[:1]

    xm.set_replication = replicate_on_both_and_show_one

    xm.all_gather = functools.partial(xm.all_gather, groups=[[0, 1]])
    groups = [[0], [1]]
    all_reduce, begin_step = xm.all_reduce, Plan.begin_step
    xm.all_reduce = lambda *arguments, **options: all_reduce(*arguments, **{**options, "groups": groups})

    def begin_step_and_wait_from_the_fault_on(self, rank, step):
        begin_step(self, rank, step)
        if step == plan.step and plan.culprits:
            groups[:] = [[0, 1]]

    Plan.begin_step = begin_step_and_wait_from_the_fault_on
