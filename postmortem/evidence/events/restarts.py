"""Finds where a job begins again within one file: a launcher restarted it, or a later run was appended."""

from collections.abc import Iterator, Mapping

from postmortem.evidence.events.outlived import is_fatal_failure
from postmortem.model.clock import seconds_between
from postmortem.model.events import (
    TROUBLE,
    Cleanup,
    Event,
    Failure,
    Finished,
    Interrupt,
    Member,
    Restart,
    Start,
    StartupFailure,
    Step,
    Terminated,
    Timeout,
    TransportError,
)
from postmortem.model.reports import Listing

_LONG_AFTER = 4 * 3600.0
"""No rank outlasts its job's end by this many seconds."""
_STEPS = 2
"""More steps than this below a launcher's last words are no longer the ranks' buffered output."""
_BUFFERED_LINES = 300
"""Nor is a step that stands this far below them."""


def before_the_last_run(files: Mapping[str, list[Event]]) -> Iterator[Event]:
    """What stands above the last place at which the job is seen to begin again. A restart keeps the job's members."""
    cuts = {name: _last_start(events) for name, events in files.items()}
    ended_again = {_stem(name) for name, cut in cuts.items() if cut and _has_launchers_end(files[name][cut:])}
    for name, events in files.items():
        cut = cuts[name]
        if ended_again and _stem(name) in ended_again and not _has_launchers_end(events[cut:]):
            cut = max(cut, _last_failure(events))
        yield from (event for event in events[:cut] if not isinstance(event, Member))


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _has_launchers_end(events: list[Event]) -> bool:
    return any(isinstance(event, TROUBLE) and event.reporter.is_launcher for event in events)


def _last_start(events: list[Event]) -> int:
    if any(type(event) is StartupFailure and event.is_stale for event in events):
        return 0  # That follows from the failure before it.
    announced = (at + 1 for at, event in enumerate(events[:-1]) if isinstance(event, Restart))
    by_launchers = (*_long_after_the_end(events), *_fresh_starts(events)) if _has_launchers_end(events) else ()
    return max(
        [0, *announced, *_second_reports(events), *_second_deaths(events), *by_launchers, *_new_training(events)]
    )


def _last_failure(errors: list[Event]) -> int:
    """A standard error that shows no runs, beside a standard output that does: the last run has its last failure."""
    failures = [(at, event.text.partition(":")[0]) for at, event in enumerate(errors) if isinstance(event, Failure)]
    return max((at + 1 for at, name in failures if name != failures[-1][1]), default=0)


def _second_reports(events: list[Event]) -> Iterator[int]:
    """torchrun reports one failure for each attempt, and by default says nothing of a restart."""
    reports: dict[object, int] = {}
    for at, event in enumerate(events):
        if event.placement.launcher_pid and event.who.local_rank is not None and not isinstance(event, Cleanup):
            agent = event.placement.launcher_pid, event.who.task, event.who.node
            earlier = events[reports.setdefault(agent, at)].who
            # In containers, the agents of all hosts may have one pid.
            if earlier.pid != event.who.pid and earlier.host in (None, event.who.host):
                yield reports[agent] + 1
            reports[agent] = at


def _long_after_the_end(events: list[Event]) -> Iterator[int]:
    last_own = max((at for at, event in enumerate(events) if _begins_trouble(event)), default=0)
    ended: Event | None = None
    for at, event in enumerate(events[: last_own + 1]):
        if ended and event.stamped and (seconds_between(ended.time, event.time) or 0) > _LONG_AFTER:
            ended = None
            yield at
        if isinstance(event, TROUBLE) and event.reporter.is_agent and event.stamped:
            ended = event


def _second_deaths(events: list[Event]) -> Iterator[int]:
    """A rank dies once in each run."""
    deaths: dict[tuple[int, bool], int] = {}
    for at, event in enumerate(events):
        if event.who.rank is not None and (event.hooked or event.placement.listing):
            first = deaths.get((event.who.rank, event.hooked), at)
            deaths[event.who.rank, event.hooked] = at
            if _is_another_death(events[first], event) and any(map(_lies_between_runs, events[first:at])):
                yield _end_of_report(events, first, at)


def _is_another_death(first: Event, second: Event) -> bool:
    return first.text != second.text if first.hooked else first.who.pid != second.who.pid


def _lies_between_runs(event: Event) -> bool:
    """Two tracebacks with nothing between them may be one chain."""
    return isinstance(event, Start | Step) or event.reporter.is_launcher


def _end_of_report(events: list[Event], first: int, limit: int) -> int:
    """Where the launcher has said its last of the run in which the event at `first` happened."""
    launchers = (at for at in range(limit - 1, first - 1, -1) if events[at].placement.listing is Listing.ROOT_CAUSE)
    return next(launchers, first) + 1


def _fresh_starts(events: list[Event]) -> Iterator[int]:
    """Where a start or steps follow a launcher's last words, unless they are the next host's, in a joined log."""
    last_own = max((at for at, event in enumerate(events) if _begins_trouble(event)), default=0)
    last_trouble = max((at for at, event in enumerate(events) if isinstance(event, TROUBLE)), default=0)
    last_report = {event.who.host: at for at, event in enumerate(events) if event.reporter.is_agent and event.who.host}
    last_of_any = max(last_report.values(), default=0)
    finishes = any(isinstance(event, Finished) for event in events[-8:])
    ended, steps, last_of_ended = None, 0, 0
    for at, event in enumerate(events):
        if isinstance(event, TROUBLE) and event.reporter.is_launcher:
            ended, steps = event, 0
            last_of_ended = max(last_of_ended, last_report.get(event.who.host or "", 0))
        elif ended and isinstance(event, Start | Step):
            steps += 1
            gap = seconds_between(ended.time, event.time) if event.stamped else None
            if gap is not None and abs(gap) > 1:
                again = gap > 0
            elif isinstance(event, Start) or steps > _STEPS:
                only_other_hosts = 0 < last_of_ended < at < last_of_any
                goes_well = at > last_trouble and (isinstance(event, Start) or finishes)
                again = (at < last_own or goes_well) and not only_other_hosts
            else:
                continue
            if again:
                yield at
            ended = None


def _new_training(events: list[Event]) -> Iterator[int]:
    """Below a run's end, the file begins again as it did at first, or steps go on for longer than a buffer holds."""
    if len({event.who.host for event in events if event.reporter.is_agent} - {None}) > 1:
        return  # The next host's output may follow.
    ended: int | None = None
    has_begun, steps = False, 0
    for at, event in enumerate(events):
        if ended is not None and _shows_another_run(event, events[ended], has_begun, steps):
            yield ended + 1
            ended = None
        if isinstance(event, TROUBLE):
            ended = at if event.is_fatal or (ended is not None and not has_begun) else None
            has_begun, steps = False, 0
        has_begun |= isinstance(event, Start)
        steps += isinstance(event, Step)


def _shows_another_run(event: Event, end: Event, has_begun: bool, steps: int) -> bool:
    """A slow rank prints its first line after another has failed, too. But it then fails alike, or finds that gone."""
    if isinstance(event, Step):
        is_far_below = (event.source.line or 0) - (end.source.line or 0) > _BUFFERED_LINES
        return (has_begun and steps >= _STEPS) or (is_far_below and end.reporter.is_launcher)
    if not has_begun or event.reporter.is_launcher or event.text == end.text:
        return False
    return isinstance(event, Failure | Interrupt) and not isinstance(event, TransportError) and event.who.rank is None


def _begins_trouble(event: Event) -> bool:
    if isinstance(event, Terminated):
        return event.reason is not None
    return isinstance(event, Timeout) or is_fatal_failure(event)
