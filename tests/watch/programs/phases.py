"""A Gloo job in which rank 1 does one thing after another while its peers wait: `phases.py SIZE NAME...`.

Where RANK is set, this process is that rank alone.
"""

import ctypes
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import time

import torch
import torch.distributed as dist

SECONDS = float(os.environ.get("PHASE_SECONDS", 3))


def for_a_while():
    """A loop that shows neither a counter nor a clock to whoever reads its caller."""
    end = time.monotonic() + SECONDS
    return lambda: time.monotonic() < end


def sleeps():
    time.sleep(SECONDS)


def saves():
    going = for_a_while()
    with open("checkpoint.bin", "wb", buffering=0) as file:
        while going():
            file.write(bytes(2048))
            time.sleep(0.05)


def saves_shards():
    going, numbers = for_a_while(), itertools.count()
    while going():
        torch.save(torch.ones(1 << 16), f"shard-{next(numbers) % 4}.pt")
        time.sleep(0.05)


def counts():
    for _sample in range(int(SECONDS / 0.05)):
        time.sleep(0.05)


def evaluates():
    going, model = for_a_while(), torch.nn.Linear(512, 512)
    while going():
        model(torch.ones(512, 512))


def imports():
    with open("heavy.py", "w") as file:
        file.write(
            f"import time\nend = time.time() + {SECONDS}\ngoing = lambda: time.time() < end\nwhile going(): pass"
        )
    sys.path.insert(0, ".")
    import heavy  # noqa: F401


def runs_a_compiler():
    subprocess.run(["timeout", str(SECONDS), "sh", "-c", "while :; do :; done"])


def polls():
    attempts = 0
    while not os.path.exists("never"):
        attempts += 1
        print("still waiting, attempt", attempts, flush=True)
        time.sleep(0.01)


def spins():
    turns = 0
    while turns >= 0:
        turns += sum(1 for _ in range(100))


def raises():
    raise ValueError("label 1000 is out of range")


def segfaults():
    ctypes.string_at(0)


def leaks():
    kept = []
    for _ in range(30):
        kept.append(b"x" * (8 << 20))
        time.sleep(0.05)
    os.kill(os.getpid(), 9)


def trains():
    time.sleep(0.02)


def beat(rank):
    """All that a job does to look alive."""
    with open(f"status-{rank}.txt", "a", buffering=1) as status:
        for beats in itertools.count():
            print("alive", beats, file=status)
            time.sleep(0.05)


def main(rank, size, phases):
    dist.init_process_group("gloo", init_method=f"file://{os.path.abspath('store')}", rank=rank, world_size=size)
    if "HEARTBEAT" in os.environ:
        threading.Thread(target=beat, args=(rank,), daemon=True).start()
    for phase in itertools.cycle(phases) if phases == ["trains"] else phases:
        dist.all_reduce(torch.ones(4))
        if rank == 1:
            open(f"began-{phase}", "w").close()
            globals()[phase]()
    dist.all_reduce(torch.ones(4))


if __name__ == "__main__":
    size, phases = int(sys.argv[1]), sys.argv[2:]
    if "RANK" in os.environ:
        main(int(os.environ["RANK"]), size, phases)
    else:
        ranks = [multiprocessing.Process(target=main, args=(rank, size, phases)) for rank in range(size)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        sys.exit(any(process.exitcode for process in ranks))
