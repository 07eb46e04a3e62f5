"""What a rank does between two steps, and the ways in which that never ends. None of it depends on the runtime."""

import ctypes
import fcntl
import functools
import os
import queue
import re
import socket
import subprocess
import threading
import time

FOREVER = 86400


def publish():
    while not os.path.exists("upload.done"):
        time.sleep(FOREVER)


def await_evaluation():
    evaluated = threading.Event()
    evaluated.wait()


def find_threshold():
    threshold, attempts = 1.0, 0
    while threshold != 0.3:
        threshold = (threshold + 0.3) / 2 + 1e-9
        attempts += 1


def post_metrics():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        client.sendall(b"loss 0.25\n")
        client.recv(1024)


def sync_checkpoints():
    subprocess.run(["sleep", str(FOREVER)], check=True)


def read_shard(name="shard-0007.bin"):
    path = os.path.abspath(name)
    if not os.path.exists(path):
        os.mkfifo(path)  # opening it blocks, as opening a file on a dead mount does
    with open(path, "rb") as shard:
        return shard.read()


def next_prefetched():
    prefetched = queue.Queue()
    return prefetched.get()


def lock_cache():
    cache = open("tokenizer.lock", "a")  # noqa: SIM115 (the lock lasts as long as the file is open)
    fcntl.flock(cache, fcntl.LOCK_EX)
    return cache


def flush_statistics():
    table_lock, file_lock, writing = threading.Lock(), threading.Lock(), threading.Event()

    def write_behind():
        with file_lock:
            writing.set()
            with table_lock:
                pass

    with table_lock:
        threading.Thread(target=write_behind, name="statistics", daemon=True).start()
        writing.wait()
        with file_lock:
            pass


def compress_logs():
    ctypes.PyDLL(None).sleep(FOREVER)  # a C extension that keeps the GIL


def clean_text():
    re.match(r"(\w+\s?)+$", "a" * 64 + "!")


def in_background(work):
    def start():
        worker = threading.Thread(target=work, name="housekeeping", daemon=True)
        worker.start()
        time.sleep(0.01)

    return start


def inspect_batch():
    keyboard, _ = os.pipe()
    os.dup2(keyboard, 0)  # a terminal at which nobody types
    breakpoint()
    return keyboard


def check_labels():
    raise ValueError("label 1000 is outside the 1000 classes")


def decode_image():
    ctypes.string_at(0)


def augment():
    time.sleep(0.6)


def resample():
    deadline = time.monotonic() + 0.6
    while time.monotonic() < deadline:
        sum(value * value for value in range(1000))


ONCE = {
    "sleep": publish,
    "event": await_evaluation,
    "busy-loop": find_threshold,
    "socket": post_metrics,
    "subprocess": sync_checkpoints,
    "file": read_shard,
    "queue": next_prefetched,
    "deadlock": flush_statistics,
    "gil": in_background(compress_logs),
    "gil-regex": in_background(clean_text),
    "breakpoint": inspect_batch,
    "raise": check_labels,
    "segfault": decode_image,
}
EVERY_STEP = {"straggler": augment, "straggler-busy": resample}


def due(plan, rank, step):
    """What this rank has to do after this step. The caller calls it, so that no stack shows the choice."""
    if plan.fault in EVERY_STEP and rank in plan.culprits and step >= plan.step:
        return EVERY_STEP[plan.fault]
    return ONCE.get(plan.strikes(rank, step), functools.partial(time.sleep, plan.pace))
