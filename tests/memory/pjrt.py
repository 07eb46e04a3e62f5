"""A target for every Python: the pools as torch_xla drives them, which no wheel offers on most of these versions.

Usage: pjrt.py threads|processes|uncaught FATE...      where each task's fate is `wait`, `return` or `raise`
"""

import atexit
import concurrent.futures
import multiprocessing
import os
import sys
import threading
import types

step = 41
negative = -(2**45)
huge = 2**100
flag = True
api_key = 123456
größe = 7
FORK = multiprocessing.get_context("fork")


class State:
    process_id = 0
    num_processes = 1


def pretend_jax():
    module = sys.modules["jax._src.distributed"] = types.ModuleType("jax._src.distributed")
    module.global_state = State()
    if os.environ.get("STATE") != "unset":
        module.global_state.process_id, module.global_state.num_processes = 300, 512
    if os.environ.get("STATE") == "materialised":
        vars(module.global_state)[5] = "a key that no instance shares"


def fail(index):
    raise ValueError(f"bad batch é€ {os.environ['HF_TOKEN']}", index)


def task(index):
    everyone.wait()
    fate = sys.argv[2 + index]
    if fate == "raise":
        fail(index)
    if fate == "wait":
        threading.Event().wait()


def _run_thread_per_device(count):
    with concurrent.futures.ThreadPoolExecutor(max_workers=count) as executor:
        device_ordinals = [8 + index for index in range(count)]
        return list(zip(device_ordinals, executor.map(task, range(count))))  # noqa: B905


def run_multiprocess(count):
    with concurrent.futures.ProcessPoolExecutor(max_workers=count, mp_context=FORK) as executor:
        return list(executor.map(task, range(count)))


def linger():
    threading.Event().wait()


if __name__ == "__main__":
    os.environ["RANK"] = "17"
    pretend_jax()
    if sys.argv[1] == "uncaught":
        atexit.register(linger)
        fail(0)
    everyone = FORK.Barrier(len(sys.argv) - 2)
    sys.last_value = KeyError("shown by a console, and survived")
    (run_multiprocess if sys.argv[1] == "processes" else _run_thread_per_device)(len(sys.argv) - 2)
