"""Two hundred collections from a healthy job and a program that is blocked in every kind of call.

Most of them are killed on the way.
"""

import collections
import contextlib
import os
import random
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from tests.probe.helpers import family, is_undisturbed, outer_pid, start_blocked_calls, start_steady
from tests.support import POSTMORTEM
from tests.support.polling import wait_for

COLLECTIONS = 200

VICTIMS = (("collector",), ("gdb",), ("py-spy",), ("collector", "gdb", "py-spy"), ("collector", "copier", "gdb"))
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def our_processes(collector):
    """Each of the collector's processes, with its kind."""
    kinds = {}
    with contextlib.suppress(OSError):
        for pid in family(collector):
            words = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
            if "-S" in words:
                kinds[pid] = "guard" if "-batch" in words else "copier"
            else:
                kinds[pid] = "collector" if pid == collector else os.path.basename(words[0])
    return kinds


def await_moment(sandbox, started, ranks, moment, chance):
    """Returns our processes as they are at the moment: a random one, an attach, or a tool's start."""
    collector, deadline = outer_pid(started), time.monotonic() + chance.uniform(0, 1.5)
    statuses = [sandbox.proc / str(pid) / "status" for pid in ranks]
    while started.popen.poll() is None:
        kinds = our_processes(collector)
        if (moment == "any" and time.monotonic() > deadline) or moment in kinds.values():
            return kinds
        if moment == "attach" and {"gdb", "copier"} & set(kinds.values()):
            if any("TracerPid:\t0" not in status.read_text() for status in statuses * 500):
                return kinds
        else:
            time.sleep(0.001)
    return {}


def listing(sandbox):
    return sandbox.run(["ps", "-eo", "pid,ppid,stat,wchan,args"]).stdout


@pytest.mark.slow
def test_a_healthy_job_is_none_the_worse(sandbox):
    chance, struck = random.Random(8), collections.Counter()
    job, ranks = start_steady(sandbox, pace=0.02)
    blocked = start_blocked_calls(sandbox)
    before = sandbox.pids()
    for _ in range(COLLECTIONS):
        attaching = chance.random() < 0.3
        chosen = ["--pid-all", "--native", "attach"] if attaching else ["--pid", job.pid, blocked.pid]
        options = ["collect", *chosen, "--samples", "2", "--interval", "0.05"]
        started = sandbox.start(["env", "--default-signal", POSTMORTEM, *options])
        moment = chance.choice(("attach", "attach", "any", "any", "py-spy", "gdb"))
        victims, number = chance.choice(VICTIMS), chance.choice(SIGNALS)
        for pid, kind in await_moment(sandbox, started, ranks, moment, chance).items():
            with contextlib.suppress(ProcessLookupError):
                if kind in victims:
                    os.kill(pid, number)
                    struck[kind, moment == "attach"] += 1
        started.wait()
        wait_for(
            lambda: sandbox.pids() == before, lambda: f"{before} alone:\n{listing(sandbox)}{job.output()}", timeout=45
        )
        assert all(is_undisturbed(sandbox, pid) for pid in ranks), (attaching, moment, victims, number)
        assert blocked.output() == ""
        shutil.rmtree(sandbox.folder / "dumps", ignore_errors=True)

    (sandbox.folder / "enough").touch()
    job.popen.send_signal(signal.SIGCONT)  # nsenter, which stops for good when it sees its child stop
    assert job.wait() == 0
    (sandbox.folder / "enough").unlink()
    (result,) = set(re.findall(r"result (\d+) (\w+)", job.output()))
    undisturbed, _ = start_steady(sandbox, steps=result[0], pace=0)
    assert undisturbed.wait(600) == 0
    assert set(re.findall(r"result (\d+) (\w+)", undisturbed.output())) == {result}
    print(f"{result[0]} steps; signals by victim, and whether during an attach: {dict(struck)}")
    assert all(struck[key] for key in (("gdb", True), ("copier", True), ("collector", True), ("py-spy", False)))
