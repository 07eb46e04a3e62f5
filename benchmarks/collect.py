"""`collect` beside gdb and py-spy by hand: time from a cold start, the longest pause, and peak memory."""

import contextlib
import re
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tests.probe.helpers import start_steady
from tests.support import POSTMORTEM
from tests.support.catalogue import SCENARIOS
from tests.support.launch import start_job
from tests.support.polling import wait_for
from tests.support.sandbox import Sandbox, Started

REPEATS = 7
ONE_SAMPLE = [POSTMORTEM, "collect", "--pid-all", "--samples", "1"]
PY_SPY = str(Path(POSTMORTEM).with_name("py-spy"))


def plain_gdb(pid: int) -> list[str]:
    return ["gdb", "-nx", "-batch", "-p", str(pid), "-ex", "thread apply all bt"]


@contextlib.contextmanager
def new_sandbox() -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory() as folder, Sandbox(folder) as sandbox:
        yield sandbox


def seconds(sandbox: Sandbox, commands: Sequence[list[str]]) -> float:
    began = time.monotonic()
    for command in commands:
        sandbox.run(command, check=True)
    return time.monotonic() - began


def seconds_of_one_sample(sandbox: Sandbox, pids: Iterable[int]) -> float:
    """The median of several, each of which must have taken the native stacks of all `pids`."""
    median = statistics.median(seconds(sandbox, [ONE_SAMPLE]) for _ in range(REPEATS))
    assert all(len(list(sandbox.folder.glob(f"dumps/*/pid-{pid}/*/gdb.txt"))) == REPEATS for pid in pids)
    return median


def peak_megabytes(sandbox: Sandbox, command: list[str]) -> float:
    """The most that the command and all its children have resident at one time."""
    job, peak = set(sandbox.pids()), 0
    popen = sandbox.popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while popen.poll() is None:
        with contextlib.suppress(OSError):
            sizes = (sandbox.status(pid).get("VmRSS", "0") for pid in set(sandbox.pids()) - job)
            peak = max(peak, sum(int(size.split()[0]) for size in sizes))
        time.sleep(0.005)
    return peak / 1024


def show(work: str, ours: float, peer: float, unit: str) -> None:
    print(f"{work}: {ours:.3g} {unit}, against {peer:.4g} {unit}: {peer / ours:.1f}x", flush=True)


def measure_hung(scenario: str, label: str) -> None:
    """We keep nothing between calls, so each is a cold start. We take the launcher too; by hand, only the ranks."""
    with new_sandbox() as sandbox:
        pids = sorted(set(start_job(sandbox, SCENARIOS[scenario]).pids.values()))
        ours = seconds_of_one_sample(sandbox, pids)
        by_hand = [command for pid in pids for command in (plain_gdb(pid), [PY_SPY, "dump", "--pid", str(pid)])]
        show(f"One sample of {label}", ours, seconds(sandbox, by_hand), "s")
        peaks = (peak_megabytes(sandbox, command) for command in (ONE_SAMPLE, plain_gdb(pids[0])))
        show("  Peak memory for the whole host, against one gdb", *peaks, "MB")


def cost_of_one_sample(ranks: int) -> tuple[float, float]:
    """In seconds and megabytes. The ranks are forked, so that many of them fit in memory."""
    with new_sandbox() as sandbox:
        job = start_job(sandbox, replace(SCENARIOS["torch-two-culprits"], size=ranks))
        return seconds_of_one_sample(sandbox, job.pids.values()), peak_megabytes(sandbox, ONE_SAMPLE)


def measure_growth() -> None:
    (few_seconds, few_megabytes), (many_seconds, many_megabytes) = map(cost_of_one_sample, (4, 40))
    print(f"One sample of 40 forked ranks: {many_seconds:.2f} s, {many_megabytes:.0f} MB;", end=" ")
    print(f"against 4, {many_seconds / few_seconds:.1f}x the time and {many_megabytes / few_megabytes:.1f}x the memory")


def longest_step(sandbox: Sandbox, job: Started, pid: int, meanwhile: Callable[[], object]) -> float:
    """As the job itself feels it, so that waiting for a CPU that we have taken counts too."""

    def ask() -> float:
        answers = job.output().count("longest")
        sandbox.kill(pid, signal.SIGUSR1)
        wait_for(lambda: job.output().count("longest") > answers)
        return float(re.findall(r"longest (\S+)", job.output())[-1])

    ask()
    meanwhile()
    time.sleep(0.1)
    return ask()


def measure_pause() -> None:
    with new_sandbox() as sandbox:
        job, (pid, _) = start_steady(sandbox, pace=0.002)
        alone = longest_step(sandbox, job, pid, lambda: time.sleep(5))
        ours = longest_step(sandbox, job, pid, lambda: sandbox.postmortem("collect", "--pid-all", check=True))
        peer = longest_step(sandbox, job, pid, lambda: sandbox.run(plain_gdb(pid), check=True))
        show(f"The longest step of a healthy job (left alone: {alone:.3g} s)", ours, peer, "s")


def main() -> None:
    measure_hung("torch-sleep", "4 hung torch ranks")
    measure_hung("xla-event", "a hung torch_xla job, 4 cores in one process")
    measure_growth()
    measure_pause()
