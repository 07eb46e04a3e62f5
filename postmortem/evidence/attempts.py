"""Tells the jobs and attempts in a dump folder apart."""

import time

from msgspec import Struct, field
from msgspec.structs import replace

from postmortem.evidence.captured import with_descendants
from postmortem.model.job import Process

# Two processes that both have one of these, with different values, are of different jobs.
_JOB_VARIABLES = ("TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "MASTER_PORT")
_CLOCK_SLACK_SECONDS = 60.0


class Attempt(Struct, eq=False):
    """The ranks that ran together; or the driver of a Ray job that has none."""

    members: list[Process] = field(default_factory=list)
    _labels: dict[str, object] = field(default_factory=dict)
    _numbers: set[object] = field(default_factory=set)
    _first_start: dict[str | None, float] = field(default_factory=dict)
    _parents: set[tuple[str | None, int | None]] = field(default_factory=set)
    _titles: set[str] = field(default_factory=set)
    started: float | None = None

    @property
    def id(self) -> str:
        """The scheduler's or launcher's id where there is one, then when it started."""
        names = [self._labels.get(name) for name in ("SLURM_JOB_ID", "TORCHELASTIC_RUN_ID")]
        name = next((str(name)[:36] for name in names if name not in (None, "none")), "job")
        first = min(self.members, key=lambda process: (process.started or 0, process.who.pid or 0))
        return f"{name}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(self.started or 0))}-{first.who.pid}"

    def admits(self, process: Process, labels: dict[str, object]) -> bool:
        if _number(process) in self._numbers:
            return False
        if any(self._labels.get(name, value) != value for name, value in labels.items()):
            return False
        return not self._began_after(process)

    def _began_after(self, process: Process) -> bool:
        """Whether all of this attempt started after `process` was last seen."""
        last_seen = next((sample.time for sample in reversed(process.samples) if sample.time), None)
        if last_seen is None or self.started is None:
            return False
        if process.who.host in self._first_start:
            return last_seen < self._first_start[process.who.host] - 1
        return last_seen < self.started - _CLOCK_SLACK_SECONDS

    def likeness_to(self, process: Process) -> tuple[bool, bool]:
        """Whether it has an actor of the same class, and whether a child of the same parent."""
        return bool(process.ray) and process.title in self._titles, (process.who.host, process.parent) in self._parents

    def add(self, process: Process, labels: dict[str, object]) -> None:
        self.members.append(process)
        self._labels.update(labels)
        self._titles.add(process.title)
        self._parents.add((process.who.host, process.parent))
        if (number := _number(process)) is not None:
            self._numbers.add(number)
        if process.started:
            self.started = min(self.started or process.started, process.started)
            self._first_start[process.who.host] = min(
                self._first_start.get(process.who.host, process.started), process.started
            )


def _number(process: Process) -> object:
    if process.who.rank is not None:
        return process.who.rank
    return None if process.who.local_rank is None else (process.who.host, process.who.local_rank)


def _labels(process: Process) -> dict[str, object]:
    labels: dict[str, object] = {
        name: process.environment[name] for name in _JOB_VARIABLES if name in process.environment
    }
    if restarts := process.environment.get("TORCHELASTIC_RESTART_COUNT"):
        labels[f"restarts on {process.who.host}"] = restarts  # each agent keeps its own count
    if process.ray and process.ray.job and not process.ray.is_driver:
        labels["Ray's job"] = process.ray.job
        labels["size"] = process.world_size
    return labels


def split_attempts(processes: list[Process]) -> list[Attempt]:
    """The attempts that the ranks among `processes` belong to, newest first."""
    attempts: list[Attempt] = []
    ranks = [process for process in processes if process.role == "rank"]
    for process in sorted(ranks, key=lambda process: (process.who.rank is None, -(process.started or 0))):
        labels = _labels(process)
        fitting = [attempt for attempt in attempts if attempt.admits(process, labels)]
        if not fitting:
            attempts.append(Attempt())
            fitting = attempts[-1:]
        (max(fitting, key=lambda attempt: attempt.likeness_to(process)) if fitting[1:] else fitting[0]).add(
            process, labels
        )
    with_ranks = {rank.ray.job for rank in ranks if rank.ray}
    for driver in (each for each in processes if each.role == "driver" and each.ray and each.ray.job not in with_ranks):
        if not any(member.role == "rank" for member in with_descendants(driver)):
            attempts.append(Attempt())
            attempts[-1].add(driver, _labels(driver))
    return sorted(attempts, key=lambda attempt: -(attempt.started or 0))


def were_seen_together(a: Attempt, b: Attempt) -> bool:
    """Whether the last capture to see either of them saw both alive."""
    last_a, last_b = (_last_captures(attempt) for attempt in (a, b))
    return any(last_b.get(host) == capture for host, capture in last_a.items())


def _last_captures(attempt: Attempt) -> dict[str | None, int | None]:
    alive = (process for process in attempt.members if process.samples and process.status == "seen")
    return {process.who.host: process.samples[-1].capture for process in alive}


def with_relatives(attempt: Attempt, processes: list[Process]) -> list[Process]:
    """The attempt's ranks, with their launchers and helpers and their Ray job, in the order of `processes`."""
    ranks = set(attempt.members)
    above = [each for each in processes if each.role != "rank" and not ranks.isdisjoint(with_descendants(each))]
    on_ray = _of_same_ray_job([*ranks, *above], processes)
    kept = {member for root in (*ranks, *on_ray) for member in with_descendants(root) if member.role != "rank"} | ranks
    for process in above:
        if process.role in ("launcher", "driver"):
            kept.add(process)
            kept.update(child for child in process.children if child.role in ("helper", "driver"))
    for process in (member for root in on_ray for member in with_descendants(root)):
        if process.role == "rank" and process not in ranks and process.title:
            # A wait may lead through the ranks of another world, whose numbers mean nothing in this one.
            process.role, process.who = "actor", replace(process.who, rank=None, local_rank=None)
            kept.update(child for child in with_descendants(process) if child.role != "rank")
    return [process for process in processes if process in kept]


def _of_same_ray_job(members: list[Process], processes: list[Process]) -> list[Process]:
    """With the actors whose own driver is not there: a detached one outlives it."""
    jobs = {member.ray.job for member in members if member.ray}
    on_ray = [(process, process.ray) for process in processes if process.ray and jobs]
    driven = {ray.job for _, ray in on_ray if ray.is_driver}
    return [process for process, ray in on_ray if ray.job in jobs or ray.job not in driven]
