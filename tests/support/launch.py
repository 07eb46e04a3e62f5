"""Starting a scenario's job in a sandbox, and knowing when every rank is where it will stay."""

import collections
import shlex
import shutil
import signal
from dataclasses import dataclass

from tests.support import gpus, tpus
from tests.support.faults import FAULTS
from tests.support.polling import wait_for
from tests.support.runtimes import program
from tests.support.sandbox import Sandbox, Started

LOG = "job.log"
PATIENCE = 600
"""Seconds. Eight ranks that import torch on two busy cores take minutes."""


@dataclass
class Job:
    launcher: Started
    """On the first host."""
    pids: dict[int, int]
    """Each rank's process, as its sandbox numbers it."""
    hosts: dict[int, Sandbox]


def command_of(scenario, python):
    script = [f"/srv/train/{scenario.script}", "--fault", scenario.fault, "--on", *map(str, scenario.culprits)]
    for option in ("step", "size", "launcher", "style", "pace"):
        script += [f"--{option}", str(getattr(scenario, option))]
    size = str(scenario.size)
    each = f"for i in $(seq 0 {scenario.size - 1}); do %s & done; wait"
    plain = shlex.join([python, *script])
    match scenario.launcher:
        case "torchrun":
            return [python, python.removesuffix("python") + "torchrun", "--nproc-per-node", size, "--", *script]
        case "mpirun":
            options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", size]
            return [program("mpirun"), *options, python, *script]
        case "shell":
            return ["sh", "-c", each % f"RANK=$i WORLD_SIZE={size} {plain}"]
        case "arguments":
            return ["sh", "-c", each % f"{plain} --process-id $i"]
        case _:  # the script starts its own ranks
            return [python, *script]


def start_job(sandbox, scenario):
    """Start the job, and return once its fault has struck."""
    shutil.rmtree(sandbox.folder / "ready", ignore_errors=True)
    launcher = launch(sandbox, scenario)
    job = _await_ranks(sandbox, launcher, scenario.size)
    fault = FAULTS[scenario.fault]
    for rank in scenario.culprits:
        _freeze(job.hosts[rank], job.pids[rank], scenario.fault)
    if scenario.ends:
        launcher.wait(PATIENCE)
    elif not fault.moves:
        if scenario.on_gpus:
            _await_standstill(sandbox, job)
        else:
            await_stillness(sandbox, spinning=fault.spinning * len(scenario.culprits))
        if launcher.popen.poll() is not None:
            raise RuntimeError(f"the job ended, and should have hung:\n{launcher.output()}")
    return job


def launch(sandbox, scenario):
    """Run the same command on each host, and return the first host's."""
    command = command_of(scenario, sandbox.python(scenario.runtime))
    if scenario.on_gpus:  # set inside, since only there is the library to be preloaded found
        settings = gpus.environment(scenario.runtime, scenario.size)
        command = ["env", *map("=".join, settings.items()), *command]
    while len(sandbox.hosts) < scenario.hosts:
        sandbox.add_host()
    environments = tpus.install(sandbox.hosts, scenario.chips, scenario.order) if scenario.chips else [{}]
    launchers = [
        host.start(command, log=LOG, cwd="/srv/run", env={**environment, **scenario.env})
        for host, environment in zip(sandbox.hosts, environments, strict=True)
    ]
    return launchers[0]


def _await_ranks(sandbox, launcher, size):
    hosts = {host.host: host for host in sandbox.hosts}

    def announced():
        ended = launcher.popen.poll() is not None
        job = Job(launcher, {}, {})
        for mark in sandbox.folder.glob("ready/*"):
            rank, pid, host = mark.name.split("-", 2)
            job.pids[int(rank)], job.hosts[int(rank)] = int(pid), hosts[host]
        if len(job.pids) < size and ended:
            raise RuntimeError(f"the job ended before its fault:\n{launcher.output()}")
        return len(job.pids) == size and job

    return wait_for(announced, lambda: f"{size} ranks to reach the fault:\n{launcher.output()}", timeout=PATIENCE)


def _freeze(sandbox, pid, fault):
    """Apply the faults that come from outside the job."""
    if fault == "sigstop":
        sandbox.kill(pid, signal.SIGSTOP)
    elif fault == "debugger":
        quickly = ["-nx", "-batch", "-iex", "set auto-solib-add off"]
        gdb = sandbox.start([program("gdb"), *quickly, "-p", pid, "-ex", "shell echo attached; exec sleep 86400"])
        gdb.wait_for_output("attached\n")


def _await_standstill(sandbox, job):
    """A rank that waits for its GPU spins. So return when, for seconds, none has begun a step or touched new memory.

    That leaves a watchdog the time to notice what has finished.
    """
    looks = collections.deque(maxlen=30)

    def is_at_standstill():
        steps = [path.read_text() for path in sorted(sandbox.folder.glob("ready/*"))]
        looks.append((*steps, *(sandbox.status(pid).get("VmRSS") for pid in job.pids.values())))
        return len(looks) == looks.maxlen and len(set(looks)) == 1

    wait_for(is_at_standstill, "the job to stand still", timeout=PATIENCE, interval=0.1)


def threads_in(sandbox, states):
    """On all of its hosts."""
    return {
        (host.host, *thread)
        for host in sandbox.hosts
        for thread, state in host.thread_states().items()
        if state in states
    }


def await_stillness(sandbox, spinning=0):
    """Return when, for a second, no more than `spinning` threads have had work to do.

    A thread with work is runnable however busy the machine is. One that only wakes to poll is seldom so twice running.
    """
    looks = collections.deque(maxlen=10)

    def is_still():
        looks.append(threads_in(sandbox, "RD"))
        lasting = (
            first & second & third for first, second, third in zip(looks, [*looks][1:], [*looks][2:], strict=False)
        )
        return len(looks) == looks.maxlen and all(len(threads) <= spinning for threads in lasting)

    wait_for(is_still, "the job to come to rest", timeout=PATIENCE, interval=0.1)
