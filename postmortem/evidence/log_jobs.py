"""Tells apart the jobs whose logs lie in one folder: by their ids, by time, and by ranks that are claimed twice."""

import re
from pathlib import PurePosixPath

from msgspec import Struct, field
from msgspec.structs import replace

from postmortem.evidence.events.clock import JobClock
from postmortem.model.clock import DAY
from postmortem.model.events import TROUBLE, Ending, Event, Finished, Member, Output, Start, Step
from postmortem.model.findings import Finding, ParsedFile
from postmortem.model.job import Job
from postmortem.model.reports import Reporter
from postmortem.model.stacks import StackDump

# The names that Slurm, PBS and LSF give to a job's output, and that users give with `%j`.
_JOB_IN_NAME = re.compile(
    r"(?:^slurm-(\d+)\D.*|\.[oe](\d{3,12})|(?<![A-Za-z\d])(?<!pid.)(\d{5,9})(?:[._-]\d{1,3})?\.(?:out|err))$"
)
_OF_ONE_PROCESS = re.compile(r"(?i)worker|raylet|\d{5,}\D+\d{5,}|(?<!\d)20\d\d[01]\d[0-3]\d(?!\d)")
_NUMBER = re.compile(r"(\d+)")
_SECONDS_BETWEEN_RUNS = 60.0


class LoggedJob(Struct, eq=False):
    """The logs of one job, and what would set another's apart from them."""

    files: list[ParsedFile] = field(default_factory=list)
    number: str | None = None
    """The scheduler's id."""
    first: float | None = None
    last: float | None = None
    """When its output ends. None where its last lines bear no time."""
    has_ended: bool = False
    ranks: set[int] = field(default_factory=set)
    deaths: dict[tuple[int, bool], object] = field(default_factory=dict)
    """How each rank died: by its launcher's word, under which pid; by its own, of which exception."""

    @property
    def id(self) -> str:
        return self.number or min(file.name for file in self.files)

    def add(self, other: "LoggedJob") -> None:
        self.files += other.files
        self.number = self.number or other.number
        self.first = min((time for time in (self.first, other.first) if time is not None), default=None)
        self.last = max((time for time in (self.last, other.last) if time is not None), default=None)
        self.has_ended |= other.has_ended
        self.ranks |= other.ranks
        self.deaths.update(other.deaths)

    def excludes(self, other: "LoggedJob") -> bool:
        if self.number and other.number:
            return self.number != other.number
        if any(self.deaths.get(key, how) != how for key, how in other.deaths.items()):
            return True
        return self._ended_before(other) or other._ended_before(self)

    def _ended_before(self, other: "LoggedJob") -> bool:
        """Two hosts' zones may be most of a day apart, but a rank has only one host."""
        if self.last is None or other.first is None or not self.has_ended:
            return False
        gap = other.first - self.last
        return gap > DAY or (gap > _SECONDS_BETWEEN_RUNS and not self.ranks.isdisjoint(other.ranks))


def split_logs(files: list[ParsedFile]) -> list[LoggedJob]:
    """Newest first. A file that tells of no job's course is in none of them."""
    own = {file.name: events for file in files if (events := _own_events(file))}
    if len(own) < 2:
        return []
    spans = {name: _first_and_last(events) for name, events in own.items()}
    clock = JobClock([event for span in spans.values() for event in span if event], ())
    by_stem: dict[str, LoggedJob] = {}
    for file in files:
        if file.name in own:
            log = _log(file, own[file.name])
            log.first, log.last = (clock.place(event).seconds if event else None for event in spans[file.name])
            by_stem.setdefault(_stem(file.name), LoggedJob()).add(log)
    jobs: list[LoggedJob] = []
    for log in _newest_first(list(by_stem.values())):
        if job := next((job for job in jobs if not job.excludes(log)), None):
            job.add(log)
        else:
            jobs.append(log)
    return _newest_first(jobs)


def _own_events(file: ParsedFile) -> list[Event]:
    events = [finding for finding in file.findings if isinstance(finding, Event)]
    if not events:
        return []
    is_a_record = any(event.reporter.is_host for event in events)
    own = [event for event in events if not event.reporter.is_host]
    return [] if is_a_record and all(isinstance(event, Output) for event in own) else own


def _stem(name: str) -> str:
    """A job's standard output and standard error differ only in their extension."""
    path = PurePosixPath(name)
    return str(path.with_suffix("")) if path.suffix in (".out", ".err", ".stdout", ".stderr") else name


def _first_and_last(events: list[Event]) -> tuple[Event | None, Event | None]:
    dated = [event for event in events if event.stamped and event.stamp and event.stamp.clock not in ("daily", "boot")]
    if not dated:
        return None, None
    troubles = [event for event in events if isinstance(event, TROUBLE)]
    is_dated_to_its_end = not troubles or (dated[-1].source.line or 0) >= (troubles[0].source.line or 0)
    return dated[0], dated[-1] if is_dated_to_its_end else None


def _log(file: ParsedFile, events: list[Event]) -> LoggedJob:
    log = LoggedJob([file], _number(file.name, events))
    for event in events:
        log.has_ended |= isinstance(event, Ending | Finished | Step) or (isinstance(event, TROUBLE) and event.is_fatal)
        if (rank := event.who.rank) is None:
            continue
        log.ranks.add(rank)
        if event.reporter is Reporter.AGENT and isinstance(event, Ending) and event.who.pid:
            log.deaths[rank, True] = event.who.pid
        elif event.hooked:
            log.deaths[rank, False] = event.text[:40]
    return log


def _number(name: str, events: list[Event]) -> str | None:
    name = PurePosixPath(name).name
    named = _JOB_IN_NAME.search(name)
    if named and (named[1] or not _OF_ONE_PROCESS.search(name)):
        return next(filter(None, named.groups()))
    return next((event.placement.job for event in reversed(events) if event.placement.job), None)


def _newest_first(jobs: list[LoggedJob]) -> list[LoggedJob]:
    """By time where all have one. Otherwise by the numbers in their ids, which schedulers and users count up."""
    jobs = sorted(jobs, key=lambda job: [part.zfill(20) for part in _NUMBER.split(job.id)], reverse=True)
    if all(job.first is not None for job in jobs):
        return sorted(jobs, key=lambda job: job.last or job.first or 0, reverse=True)
    return jobs


def had_other_ranks(job: Job) -> bool:
    """Whether an earlier run in one of its files has ranks, or pids, that would be taken for the last run's."""
    if not job.earlier_runs:
        return False
    earlier = {event.who.rank for event in job.earlier_runs} - {None}
    current = [event for event in job.events if not isinstance(event, Member)]
    is_launched_anew = any(isinstance(event, Start) for event in current)
    highest = max((event.who.rank or 0 for event in current), default=0)
    return is_launched_anew or any((rank or 0) > highest for rank in earlier)


def without_earlier_runs(files: list[ParsedFile], earlier: list[Event]) -> list[ParsedFile]:
    ends = {event.source.file: event.source.line or 0 for event in earlier}

    def is_kept(finding: Finding) -> bool:
        return not isinstance(finding, Event | StackDump) or (finding.source.line or 0) > ends[finding.source.file]

    return [
        replace(file, findings=list(filter(is_kept, file.findings))) if file.name in ends else file for file in files
    ]
