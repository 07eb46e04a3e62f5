"""One `Actor` for each rank or process, whichever of its numbers a piece of evidence knows."""

from collections.abc import Hashable

from msgspec.structs import replace

from postmortem.model.common import ProcessIds
from postmortem.model.events import TROUBLE, Event
from postmortem.model.facts import Actor
from postmortem.model.job import Job, Process, Rank

_MOST_UNLISTED = 16
"""For each rank that the input lists. A wider gap is more likely a misread number."""


def ranks_in(events: list[Event]) -> set[int]:
    return {event.who.rank for event in events if event.who.rank is not None}


def _launched(events: list[Event]) -> int:
    """How many processes the launchers account for."""
    files: dict[str, list[Event]] = {}
    for event in events:
        if event.reporter.is_agent:
            files.setdefault(event.source.file, []).append(event)
    # Two files may be two copies of one launcher's output.
    launchers = {(frozenset(ranks_in(own)), frozenset(e.who.pid for e in own) - {None}) for own in files.values()}
    tasks = ranks_in([event for event in events if event.reporter.is_launcher and event.who.task is not None])
    return sum(len(pids) for _, pids in launchers) or len(tasks)


def _of_rank(rank: Rank) -> Actor:
    title = rank.process.title if rank.number is None else ""
    who = rank.process.who
    return Actor(rank.id, who if who.rank == rank.number else replace(who, rank=rank.number), rank, title=title)


def _of_titled(process: Process) -> Actor:
    return Actor(_id_of(process.who), process.who, title=process.title, is_driver=process.role == "driver")


class Actors:
    def __init__(self, job: Job) -> None:
        self.ranks = list(map(_of_rank, job.ranks))
        self.titled = {process: _of_titled(process) for process in job.processes if process.role in ("driver", "actor")}
        self._by_number = {actor.number: actor for actor in reversed(self.ranks) if actor.number is not None}
        self._by_pid: dict[int | None, list[Actor]] = {}
        for actor in (*self.ranks, *self.titled.values()):
            self._by_pid.setdefault(actor.ids.pid, []).append(actor)
        self._raisers = {id(actor.rank.raised): actor for actor in self.ranks if actor.rank and actor.rank.raised}
        self._others: dict[Hashable, Actor] = {}

        launched = _launched(job.events)
        self.size = job.world_size or max(max(self._by_number, default=-1) + 1, launched)
        """The job has this many ranks, or more."""
        self.size_is_known = job.world_size is not None or launched == self.size > 0
        if job.host_records or any(isinstance(event, TROUBLE) for event in job.events):
            self._add_unlisted_ranks()
        # A line that gives both a pid and a local rank ties together the lines that give only one.
        for event in job.events:
            if event.who.pid and event.who.local_rank is not None:
                self.of(event)

    def _add_unlisted_ranks(self) -> None:
        """Those that the job must have, since a rank's silence counts only beside all the others' words."""
        is_numbered = len(self._by_number) == len(self.ranks) > 0
        if is_numbered and self.size <= _MOST_UNLISTED * len(self.ranks):
            self.ranks = [self.numbered(number) for number in sorted({*range(self.size), *self._by_number})]

    def numbered(self, number: int) -> Actor:
        if number not in self._by_number:
            self._by_number[number] = Actor(f"rank{number}", ProcessIds(rank=number))
        return self._by_number[number]

    def of(self, event: Event) -> Actor:
        """Whom an event is about."""
        who = event.who
        if self._raisers and id(event) in self._raisers:
            return self._raisers[id(event)]
        if who.rank is not None:
            return self._by_number.get(who.rank) or self.numbered(who.rank)
        if listed := self._listed(who):
            return listed
        # Pids and local ranks repeat from host to host, so each counts within its own file.
        keys: list[Hashable] = []
        if who.pid is not None:
            keys.append((event.source.file, who.pid))
        if who.local_rank is not None:
            keys.append((event.source.file, replace(who, pid=None)))
        return self._other(who, keys)

    def of_process(self, process: Process) -> Actor:
        return (
            self.with_pid(process.who.host, process.who.pid) if process.who.pid else self._other(process.who, [process])
        )

    def with_pid(self, host: str | None, pid: int | None) -> Actor:
        who = ProcessIds(host, pid)
        return self._listed(who) or self._other(who, [(host, pid)])

    def anybody(self, host: str | None = None) -> Actor:
        return self._other(ProcessIds(host), [])

    def _listed(self, who: ProcessIds) -> Actor | None:
        """The rank with this pid, or the process whose threads are ranks."""
        namesakes = self._by_pid.get(who.pid, ()) if who.pid else ()
        own = tuple(actor for actor in namesakes if who.host in (None, actor.ids.host))
        if len(own) < 2:
            return own[0] if own else None
        return self._others.setdefault(own, Actor(_id_of(who), who, cores=own))

    def _other(self, who: ProcessIds, keys: list[Hashable]) -> Actor:
        known = (self._others[key] for key in keys or [who] if key in self._others)
        actor = next(known, None) or Actor(_id_of(who), who, is_identified=bool(keys))
        for key in keys or [who]:
            self._others.setdefault(key, actor)
        return actor


def _id_of(who: ProcessIds) -> str:
    if who.pid is not None:
        return f"{who.host}/{who.pid}" if who.host else f"pid{who.pid}"
    local = f"local{who.local_rank}" if who.local_rank is not None else None
    return "/".join(filter(None, (who.host, local)))
