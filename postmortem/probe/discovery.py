"""Finds the processes of a training job, and no others. It pauses none."""

from __future__ import annotations

import math
import os
import re
from dataclasses import dataclass, field
from typing import Iterable, Iterator

from postmortem.knowledge import ray
from postmortem.knowledge.launchers import GENERAL_LAUNCHERS, STEP_VARIABLES, WRAPPERS
from postmortem.probe import procfs, pyspy, runtimes, tools
from postmortem.probe.options import Options
from postmortem.probe.parallel import side_by_side
from postmortem.probe.procfs import LiveProcess

_PATIENCE = 3.0
_WORKERS = 4
_SLURM_CGROUP = re.compile(r"/job_(\d+)(?:/|$)", re.MULTILINE)
_SLURM_STEP_DAEMON = re.compile(r"slurmstepd: \[(\d+)[.\]]")


@dataclass
class Search:
    found: list[LiveProcess] = field(default_factory=list)
    missing: list[int] = field(default_factory=list)
    """The pids asked for that are not there."""
    refused: list[LiveProcess] = field(default_factory=list)
    """Python programs that we may not look into, so that they may be the job's or not."""
    passed_over: list[LiveProcess] = field(default_factory=list)
    """Programs that have loaded a framework, and show no sign of a distributed job."""


@dataclass
class _Python:
    """A Python program, and what marks it."""

    process: LiveProcess
    readable: bool
    framework: bool = False
    distributed: bool = False
    numbered: bool = False
    step: tuple[str | None, ...] | None = None
    """Which launch it is a rank of, where its environment gives it a rank."""
    folder: str = ""


class _Tree:
    """The host's processes, but for us and our tools."""

    def __init__(self, slurm_job: str | None) -> None:
        self.processes: dict[int, LiveProcess] = {}
        for pid, answer in side_by_side(procfs.process, procfs.list_numbers("/proc"), 1, _PATIENCE, math.inf):
            process = procfs.process(pid, with_arguments=False) if isinstance(answer, Exception) else answer
            if process:
                self.processes[pid] = process
        ourselves = self.processes.pop(os.getpid(), None)
        self.above_us = {process.pid for process in self.ancestors(ourselves)} if ourselves else set()
        if slurm_job is not None:
            self.processes = {pid: one for pid, one in self.processes.items() if self._slurm_job(one) == slurm_job}
        self._children: dict[int, list[LiveProcess]] = {}
        for process in self.processes.values():
            if not runtimes.is_postmortem(process):
                self._children.setdefault(process.parent, []).append(process)

    def _slurm_job(self, process: LiveProcess) -> str | None:
        """Its cgroup says, up to Slurm 25; or else the step daemon above it, or else its environment."""
        claims = [_SLURM_CGROUP.search(procfs.read_text(f"/proc/{process.pid}/cgroup"))]
        claims += [_SLURM_STEP_DAEMON.match(" ".join(one.arguments)) for one in (process, *self.ancestors(process))]
        found = next(filter(None, claims), None)
        if found or not process.arguments:
            return found[1] if found else None
        return procfs.environment(process.pid).get("SLURM_JOB_ID")

    def others(self) -> list[LiveProcess]:
        return [process for children in self._children.values() for process in children]

    def children(self, process: LiveProcess) -> list[LiveProcess]:
        return self._children.get(process.pid, [])

    def ancestors(self, process: LiveProcess) -> Iterator[LiveProcess]:
        seen = {process.pid}
        while process.parent in self.processes and process.parent not in seen:
            process = self.processes[process.parent]
            seen.add(process.pid)
            yield process

    def with_descendants(self, roots: Iterable[LiveProcess]) -> set[LiveProcess]:
        found, waiting = set(), list(roots)
        while waiting:
            process = waiting.pop()
            if process not in found:
                found.add(process)
                waiting += self.children(process)
        return found


def find(options: Options) -> list[LiveProcess]:
    return search(options).found


def search(options: Options) -> Search:
    tree, result = _Tree(options.slurm_job), Search()
    pids = [procfs.amount(procfs.read_table(f"/proc/{pid}/status"), "Tgid") or pid for pid in options.pids]
    result.missing = [pid for pid in pids if pid not in tree.processes]
    chosen = [tree.processes[pid] for pid in pids if pid in tree.processes]
    if options.match is not None:
        pattern = re.compile(options.match)
        # The shell that started us has the pattern in its own arguments.
        others = (process for process in tree.others() if process.pid not in tree.above_us)
        chosen += [process for process in others if pattern.search(" ".join(process.arguments))]
    found = tree.with_descendants(chosen)
    if options.pid_all:
        pythons = _pythons(tree)
        found |= _job(tree, pythons, tools.find_py_spy(options.py_spy))
        left = [python for python in pythons.values() if python.process not in found]
        result.refused = [python.process for python in left if not python.readable]
        result.passed_over = [python.process for python in left if python.framework]
    found -= {process for process in found if runtimes.is_service(process) and process.pid not in pids}
    result.found = sorted(found, key=lambda process: process.pid)
    return result


def _pythons(tree: _Tree) -> dict[int, _Python]:
    pythons = {}
    for process, answer in side_by_side(_examine, tree.others(), _WORKERS, _PATIENCE, math.inf):
        python = _unreadable(process) if isinstance(answer, Exception) else answer
        if python:
            pythons[process.pid] = python
    return pythons


def _unreadable(process: LiveProcess) -> _Python | None:
    return _Python(process, readable=False) if runtimes.is_named_python(process) and process.is_alive() else None


def _examine(process: LiveProcess) -> _Python | None:
    maps = procfs.read_text(f"/proc/{process.pid}/maps")
    if not maps:
        return _unreadable(process)
    if "python" not in maps or not runtimes.PYTHON_FILE.search(maps):
        return None
    python = _Python(process, True, bool(runtimes.FRAMEWORK_LIBRARY.search(maps)))
    python.folder = procfs.read_link(f"/proc/{process.pid}/cwd")
    environment = procfs.environment(process.pid)
    if any(name in environment for name in runtimes.JOB_VARIABLES):
        python.step = tuple(environment.get(name) for name in STEP_VARIABLES)
    python.numbered = {"RANK", "WORLD_SIZE"} <= environment.keys()
    python.distributed = (
        "TORCHELASTIC_RUN_ID" in environment
        or runtimes.has_title(process)
        or (ray.LIBRARY in maps and ray.CORE_THREAD in procfs.thread_names(process.pid))
        or (python.framework and (python.step is not None or _acts_distributed(process, maps)))
    )
    return python


def _acts_distributed(process: LiveProcess, maps: str) -> bool:
    threads = procfs.thread_names(process.pid)
    return (
        runtimes.is_multiprocessing_child(process)
        or bool(runtimes.XLA_LIBRARY.search(maps))
        or any(map(runtimes.DISTRIBUTED_THREAD.match, threads))
        or ("/jaxlib/" in maps and any(name.startswith(runtimes.COORDINATION_THREADS) for name in threads))
        or bool(runtimes.accelerators(process.pid))
    )


def _job(tree: _Tree, pythons: dict[int, _Python], py_spy: str | None) -> set[LiveProcess]:
    ranks = [python for python in pythons.values() if python.distributed or _has_twin(python, pythons)]
    launchers = [python.process for python in pythons.values() if runtimes.is_training_launcher(python.process)]
    found = _around(tree, pythons, ranks) | tree.with_descendants(launchers)
    unsure = [python for python in pythons.values() if python.framework and python.process not in found]
    answers = side_by_side(lambda python: _speaks_to_peers(python.process, py_spy), unsure, _WORKERS, 10, math.inf)
    found |= _around(tree, pythons, [python for python, answer in answers if answer is True])
    # Every program in a pod inherits its rank, so that alone marks a job only where none has got further.
    return found or _around(tree, pythons, [python for python in pythons.values() if python.numbered])


def _same_program(one: _Python, other: _Python) -> bool:
    script = runtimes.script_of(one.process)
    return bool(script) and script == runtimes.script_of(other.process) and one.folder == other.folder


def _has_twin(python: _Python, pythons: dict[int, _Python]) -> bool:
    """Whether a framework's process was forked from another: a rank of plain multiprocessing, or a loader worker."""
    parent = pythons.get(python.process.parent)
    return python.framework and parent is not None and parent.process.arguments == python.process.arguments


def _speaks_to_peers(process: LiveProcess, py_spy: str | None) -> bool:
    """The last resort, for a rank that has not joined yet: its Python stacks."""
    stacks = pyspy.dump(py_spy, process.pid, with_locals=False) if py_spy else []
    return any(runtimes.DISTRIBUTED_FRAME.search(frame["filename"]) for thread in stacks for frame in thread["frames"])


def _around(tree: _Tree, pythons: dict[int, _Python], ranks: list[_Python]) -> set[LiveProcess]:
    """These ranks, their peers that show no sign of their own yet, their launchers, and the children of all."""
    members = [python.process for python in pythons.values() if any(_is_peer(python, rank) for rank in ranks)]
    launchers = {top for member in members for top in _launchers(tree, pythons, member)}
    # One that started us too has children that are not the job's.
    found = launchers | tree.with_descendants(members + [top for top in launchers if top.pid not in tree.above_us])
    # A script of the user's own that starts the ranks, and no other Python program.
    parents = {pythons[member.parent].process for member in members if member.parent in pythons}
    return found | {
        parent
        for parent in parents
        if parent.pid not in tree.above_us
        and all(child in found for child in tree.children(parent) if child.pid in pythons)
    }


def _is_peer(python: _Python, rank: _Python) -> bool:
    if python is rank:
        return True
    siblings = python.process.parent == rank.process.parent
    if runtimes.is_multiprocessing_child(python.process):
        return siblings and runtimes.is_multiprocessing_child(rank.process)
    same_step = python.step is not None and python.step == rank.step
    return _same_program(python, rank) and (siblings or same_step or python.framework)


def _launchers(tree: _Tree, pythons: dict[int, _Python], process: LiveProcess) -> Iterator[LiveProcess]:
    below = process
    for parent in tree.ancestors(process):
        if runtimes.is_postmortem(parent) or (parent.pid in tree.above_us and parent.name in GENERAL_LAUNCHERS):
            return
        is_spawned = runtimes.is_multiprocessing_child(below) or runtimes.has_title(below)
        forked = below.arguments == parent.arguments or is_spawned
        if runtimes.is_launcher(parent) or (parent.pid in pythons and below.pid in pythons and forked):
            yield parent
        elif parent.name not in WRAPPERS and not parent.name.endswith(".sh"):
            return
        below = parent
