"""A verdict from Flight Recorder dumps: beside torchfrtrace, and at ten times the ranks."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.memory.recorder_dumps import dump, entry, pickled
from tests.support import POSTMORTEM
from tests.support.runtimes import HOME

ENTRIES = 500
NODE = 8
CULPRIT = 101
PEER = HOME / "torch" / "bin" / "torchfrtrace"


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest process."""


def write_job(folder: Path, size: int) -> None:
    """Ranks alternate between their node's group and the world's. The culprit has not entered the last of these."""
    folder.mkdir()
    world = range(size)
    for first in range(0, size, NODE):
        node = range(first, min(first + NODE, size))
        name = str(1 + first // NODE)
        entries = []
        for seq in range(1, ENTRIES // 2 + 1):
            entries += entry(seq, "nccl:all_reduce", group=name, pg_id=1), entry(seq, done=seq < ENTRIES // 2)
        last = ENTRIES // 2
        groups = {"0": world, name: node}
        (folder / f"trace_{first}").write_bytes(pickled(dump(entries, groups, {0: (last, last - 1), 1: (last, last)})))
        for rank in node[1:]:
            if rank == CULPRIT:
                behind = dump(entries[:-1], groups, {0: (last - 1, last - 1), 1: (last, last)})
                (folder / f"trace_{rank}").write_bytes(pickled(behind))
            else:  # the ranks of a node have equal dumps, and links spare gigabytes of disk
                os.link(folder / f"trace_{first}", folder / f"trace_{rank}")


def measure(command: list[str | Path], output: Path) -> Cost:
    with output.open("wb") as file:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL if command[0] != PEER else file)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{command[0]} failed:\n{output.read_text()[-2000:]}")
    return Cost(time.perf_counter() - started, usage.ru_maxrss / 1024)


def ours(folder: Path) -> Cost:
    output = folder.with_suffix(".json")
    cost = measure([POSTMORTEM, "report", folder, "--format", "json"], output)
    culprits = json.loads(output.read_text())["verdict"]["culprits"]
    if culprits != [CULPRIT]:
        sys.exit(f"the verdict blames {culprits}, not {CULPRIT}")
    return cost


def theirs(folder: Path) -> Cost:
    output = folder.with_suffix(".txt")
    cost = measure([PEER, folder, "--prefix", "trace_"], output)
    if f"{{{CULPRIT}}}" not in output.read_text():
        sys.exit(f"torchfrtrace did not name {CULPRIT}:\n{output.read_text()[-2000:]}")
    return cost


def show(label: str, cost: Cost) -> Cost:
    print(f"{label:28}{cost.seconds:7.2f} s{cost.megabytes:7.0f} MB", flush=True)
    return cost


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        jobs = {size: Path(scratch, f"job-{size}") for size in (512, 1638, 16384)}
        for size, folder in jobs.items():
            write_job(folder, size)
        print(f"{ENTRIES} entries a rank, {len(os.sched_getaffinity(0))} cores")
        we = show("512 ranks, postmortem", min(ours(jobs[512]) for _ in range(3)))
        peer = show("512 ranks, torchfrtrace", min(theirs(jobs[512]) for _ in range(2)))
        print(f"  {peer.seconds / we.seconds:.1f}x faster, in {we.megabytes / peer.megabytes:.0%} of the memory")
        tenth, whole = (show(f"{size:,} ranks, postmortem", ours(jobs[size])) for size in (1638, 16384))
        print(
            f"  {whole.seconds / tenth.seconds:.1f}x the time and {whole.megabytes / tenth.megabytes:.1f}x the memory"
        )
