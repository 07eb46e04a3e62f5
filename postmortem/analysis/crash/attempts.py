"""Sets aside what the job lived through, and what belongs to an earlier attempt."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from postmortem.analysis.crash.clock import Clock
from postmortem.analysis.crash.kinds import OWN_FAILURES, TROUBLE, VICTIMS, is_bare_abort, is_kill, is_uncaught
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
    cut, ended, steps = 0, None, 0
    reports: dict[object, int] = {}
    last_own = max((at for at, event in enumerate(events) if _begins_trouble(event)), default=0)
    for at, event in enumerate(events):
        if event.kind == "restart" and at < len(events) - 1:
            cut, ended = at + 1, None
        elif event.kind in TROUBLE and event.witness == "launcher":
            ended, steps = event, 0
            if "writer" in event.facts and event.who.local_rank is not None and event.kind != "cleanup":
                # torchrun reports one failure for each attempt, and by default says nothing of a restart.
                agent = event.facts["writer"], event.who.task, event.who.node
                if (
                    agent in reports
                    and events[reports[agent]].who.pid != event.who.pid
                    and _is_one_agent(events[reports[agent]], event)
                ):
                    cut = max(cut, reports[agent] + 1)
                reports[agent] = at
        elif ended and event.kind in ("start", "step") and not clock.precedes(event, ended):
            # Without stamps, this may as well be the log of the next host.
            steps += 1
            later = event.stamped and (clock.between(ended, event) or 0) > 1
            if later or ((event.kind == "start" or steps > _STEPS) and (at < last_own or not _any_trouble(events, at))):
                cut, ended = at, None
    return [event for event in events[:cut] if event.kind != "member"]


def _is_one_agent(a: Event, b: Event) -> bool:
    """Whether two reports under one pid may be of one host. In containers, the agents of all hosts may share a pid."""
    return a.who.host is None or b.who.host is None or a.who.host == b.who.host


def _begins_trouble(event: Event) -> bool:
    return (
        event.kind == "timeout"
        or (event.kind in OWN_FAILURES and not is_bare_abort(event))
        or bool(event.kind == "terminated" and event.topic)
    )


def _any_trouble(events: list[Event], start: int) -> bool:
    return len(events) - start > 200 or any(event.kind in TROUBLE for event in events[start:])


def _outlived(events: list[Event]) -> Iterator[Event]:
    """The failures and warnings below which training goes on."""
    steps = [event.source.line or 0 for event in events if event.kind == "step"]
    for event in events:
        below = len(steps) - bisect_right(steps, event.source.line or 0)
        if event.kind in (*TROUBLE, "finished") and below >= _STEPS and event.topic != "exit-hook":
            if event.kind != "finished" or event.who.rank is None:
                yield event
        elif event.kind == "stall" and below and event.topic not in ("compile", "recompiling"):
            yield event
