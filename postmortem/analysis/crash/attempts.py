"""Sets aside what the job lived through, and what belongs to an earlier attempt."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from postmortem.analysis.crash.clock import Clock
from postmortem.analysis.crash.kinds import (
    OWN_FAILURES,
    TROUBLE,
    VICTIMS,
    is_bare_abort,
    is_kill,
    is_stale_start,
    is_uncaught,
)
from postmortem.model.events import Event

_ATTEMPT_IN_PATH = (re.compile(r"(?:^|/)attempt_(\d{1,9})/"), re.compile(r"(?:^|/)slurm-(\d{1,12})[^/]*$"))
_LATER = 60.0
"""A step or a start this many seconds after a failure shows that the job went on."""
_STEPS = 2
"""How many steps below an event show the same, unless they are its writer's buffered output."""


def split(events: Sequence[Event], clock: Clock, started: float | None) -> tuple[list[Event], list[Event]]:
    """The events of the job's last trouble, and the earlier ones. `started` is when its live processes began."""
    files: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        files[event.source.file].append(event)
    over = {id(event) for event in _of_older_attempts(files)}
    over |= {id(event) for event in _outlasted(files, clock, started)}
    for of_file in files.values():
        over |= {id(event) for event in _before_restart(of_file, clock)}

    outlived = {id(event) for of_file in files.values() for event in _outlived(of_file)} - over
    rest = [event for event in events if id(event) not in over and id(event) not in outlived]
    if not _tells_its_own_story(rest):
        # Python flushes its standard output as it exits, so that a rank's last steps may stand below its traceback.
        waiting = {event.who.rank for event in rest if event.kind in VICTIMS} - {None}
        outlived -= {id(event) for event in events if _is_final(event) and event.who.rank not in waiting}
    gone = over | outlived
    return [e for e in events if id(e) not in gone], [e for e in events if id(e) in gone]


def _is_final(event: Event) -> bool:
    fatal_wait = event.kind in VICTIMS and (event.topic == "watchdog" or is_uncaught(event))
    return fatal_wait or event.kind == "terminated" or (event.kind in TROUBLE and is_uncaught(event))


def _tells_its_own_story(events: Sequence[Event]) -> bool:
    return any(
        (event.kind in OWN_FAILURES and is_uncaught(event) and not is_bare_abort(event) and not is_kill(event))
        or (event.kind == "terminated" and event.topic not in ("", "cancelled"))
        or (event.kind == "finished" and event.topic == "job")
        for event in events
    )


def _of_older_attempts(files: dict[str, list[Event]]) -> Iterator[Event]:
    for pattern in _ATTEMPT_IN_PATH:
        numbers = {file: int(found[1]) for file in files if (found := pattern.search(file))}
        newest = max(numbers.values(), default=0)
        yield from (event for file, number in numbers.items() if number < newest for event in files[file])


def _outlasted(files: dict[str, list[Event]], clock: Clock, started: float | None) -> Iterator[Event]:
    """What is stamped before the job's last sign of life, and what stands above that in its file."""
    lives = (e for events in files.values() for e in events if e.kind in ("step", "start") and e.stamped)
    alive = max((when - _LATER for event in lives if (when := clock.when(event))), default=0.0)
    alive = max(alive, (started or 0.0) - 2)
    for events in files.values():
        below: float | None = None
        for event in reversed(events):
            when = clock.when(event)
            if event.stamped and when is not None:
                below = when
            if below is not None and below < alive and event.kind not in ("step", "member", "start"):
                yield event


def _before_restart(events: list[Event], clock: Clock) -> list[Event]:
    """What stands above the last place at which the job is seen to begin again."""
    if any(map(is_stale_start, events)):
        return []  # That follows from the failure before it.
    announced = (at + 1 for at, event in enumerate(events[:-1]) if event.kind == "restart")
    cut = max([0, *announced, *_second_reports(events), *_fresh_starts(events, clock)])
    return [event for event in events[:cut] if event.kind != "member"]


def _second_reports(events: list[Event]) -> Iterator[int]:
    """torchrun reports one failure for each attempt, and by default says nothing of a restart."""
    reports: dict[object, int] = {}
    for at, event in enumerate(events):
        if "writer" in event.facts and event.who.local_rank is not None and event.kind != "cleanup":
            agent = event.facts["writer"], event.who.task, event.who.node
            earlier = events[reports.setdefault(agent, at)].who
            # In containers, the agents of all hosts may have one pid.
            if earlier.pid != event.who.pid and earlier.host in (None, event.who.host):
                yield reports[agent] + 1
            reports[agent] = at


def _fresh_starts(events: list[Event], clock: Clock) -> Iterator[int]:
    """Where a start or steps follow a launcher's last words, unless they are the next host's, in a joined log."""
    last_own = max((at for at, event in enumerate(events) if _begins_trouble(event)), default=0)
    last_trouble = max((at for at, event in enumerate(events) if event.kind in TROUBLE), default=0)
    last_report = {event.who.host: at for at, event in enumerate(events) if "agent" in event.facts and event.who.host}
    last_of_any = max(last_report.values(), default=0)
    ended, steps, last_of_ended = None, 0, 0
    for at, event in enumerate(events):
        if event.kind in TROUBLE and event.witness == "launcher":
            ended, steps = event, 0
            last_of_ended = max(last_of_ended, last_report.get(event.who.host or "", 0))
        elif ended and event.kind in ("start", "step"):
            steps += 1
            if event.stamped and (gap := clock.between(ended, event)) is not None and abs(gap) > 1:
                again = gap > 0
            elif event.kind == "start" or steps > _STEPS:
                only_other_hosts = 0 < last_of_ended < at < last_of_any
                goes_well = at > last_trouble and (
                    event.kind == "start" or any(e.kind == "finished" for e in events[-8:])
                )
                again = (at < last_own or goes_well) and not only_other_hosts
            else:
                continue
            yield at * again
            ended = None


def _begins_trouble(event: Event) -> bool:
    failure = event.kind in OWN_FAILURES and is_uncaught(event) and not is_bare_abort(event)
    return failure or event.kind == "timeout" or (event.kind == "terminated" and bool(event.topic))


def _outlived(events: list[Event]) -> Iterator[Event]:
    """The failures and warnings below which training goes on."""
    steps = [event.source.line or 0 for event in events if event.kind == "step"]
    for event in events:
        below = len(steps) - bisect_right(steps, event.source.line or 0)
        if event.witness == "launcher":
            continue
        if event.kind in (*TROUBLE, "finished") and below >= _STEPS and event.topic != "exit-hook":
            if event.kind != "finished" or event.who.rank is None:
                yield event
        elif event.kind == "stall" and below and event.topic not in ("compile", "recompiling"):
            yield event
