"""Sets aside the errors that a job lived through, and the complaints with which a good one ends."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence

from postmortem.model.common import ProcessIds
from postmortem.model.events import (
    GAVE_UP,
    TROUBLE,
    Aborted,
    Crash,
    Ending,
    Event,
    Failure,
    Finished,
    LostPeer,
    Output,
    Raised,
    Stall,
    Step,
    Terminated,
    TracebackContext,
    TransportError,
)
from postmortem.model.reports import EndReason, FailureTrait, FinishOf, StallOn, TimeoutOf

_STEPS = 2
"""How many steps below an event show that the job went on, unless they are its writer's buffered output."""
_LIVED_ON = 60.0
"""Ordinary output for this many seconds shows the same."""
_ROUTINE = 3
_ENOUGH = 64
_PAGES = 100
"""In lines."""
_AS_A_REMARK = ("W", "I", "D")


def outlived(files: Sequence[list[Event]]) -> set[int]:
    """The `id` of each such event. `files` hold the events of the job's last attempt."""
    events = [event for of_file in files for event in of_file]
    passed = {id(event) for of_file in files for event in _followed_by_steps(of_file)}
    rest = [event for event in events if id(event) not in passed]
    if passed and not any(map(_explains_the_end, rest)):
        # Python flushes its standard output as it exits, so that a rank's last steps may stand below its traceback.
        waiting = {event.who.rank for event in rest if isinstance(event, GAVE_UP)} - {None}
        passed -= {id(event) for event in _final(events) if event.who.rank not in waiting}
    passed |= {id(event) for of_file in files for event in (*_followed_by_output(of_file), *_far_above(of_file))}
    rest = [event for event in events if id(event) not in passed]
    return passed | set(map(id, (*_of_a_good_end(rest), *_routine(rest))))


def is_fatal_failure(event: Event) -> bool:
    if isinstance(event, TransportError) or (isinstance(event, Crash) and event.is_bare_abort):
        return False
    return isinstance(event, Failure) and event.is_fatal


def _final(events: list[Event]) -> Iterator[Event]:
    """Where torch's hook prints the tracebacks, one that it did not print was caught."""
    hooked = {event.source.file for event in events if event.hooked}
    for event in events:
        is_traceback = bool(event.frames) and not event.frames[0].native and event.context is None
        was_caught = is_traceback and not event.hooked and event.source.file in hooked
        is_always_final = isinstance(event, Terminated) or event.variety is TimeoutOf.WATCHDOG
        if is_always_final or (isinstance(event, TROUBLE) and event.is_fatal and not was_caught):
            yield event


def _explains_the_end(event: Event) -> bool:
    if isinstance(event, Terminated):
        return event.reason not in (None, EndReason.CANCELLED)
    return event.variety is FinishOf.JOB or (is_fatal_failure(event) and event.signal != "SIGKILL")


def _followed_by_steps(events: list[Event]) -> Iterator[Event]:
    steps = [event for event in events if isinstance(event, Step)]
    lines = [step.source.line or 0 for step in steps]
    last_output = max((event.source.line or 0 for event in events if isinstance(event, Output)), default=0)
    for event in events if steps or last_output else ():
        if event.variety is StallOn.WORKER and (event.source.line or 0) < last_output:
            yield event
            continue
        at = bisect_right(lines, event.source.line or 0)
        if at < len(steps) and not event.reporter.is_launcher and isinstance(event, (*TROUBLE, Stall, Finished)):
            below = steps[at : at + _ENOUGH] + steps[max(at + _ENOUGH, len(steps) - _STEPS) :]
            if isinstance(event, Finished):
                below = _more_training(below)
            if _is_outlived(event, _new_steps(steps[at - 1] if at else None, below)):
                yield event


def _more_training(steps: list[Step]) -> list[Step]:
    """An evaluation may follow the end of training, with its losses and a bar of its own."""
    numbered = [step for step in steps if step.number is not None or step.epoch is not None]
    is_over = bool(numbered) and numbered[-1].elapsed is not None and numbered[-1].number == numbered[-1].total
    return [step for step in numbered if step.elapsed is None] if is_over else numbered


def _new_steps(above: Step | None, below: list[Step]) -> int:
    """Ranks print the same step one after another, and a bar is drawn again without having moved."""
    places = {step.place or step.source for step in below} - {above and above.place}
    drawn = [step.number or 0 for step in below if step.elapsed is not None]
    return len(places) if not drawn or max(drawn) - min(drawn) > 1 else min(len(places), len(below) - len(drawn) + 1)


def _is_outlived(event: Event, steps_below: int) -> bool:
    if isinstance(event, Stall):
        return steps_below > 0 and event.on not in (StallOn.ONE_COMPILE, StallOn.RECOMPILES)
    if isinstance(event, Finished):
        return steps_below >= _STEPS and event.of is not FinishOf.INTERPRETER and event.who.rank is None
    return steps_below >= _STEPS


def _followed_by_output(events: list[Event]) -> Iterator[Event]:
    """The errors below which ordinary output goes on, before anything else goes wrong."""
    first: float | None = None
    last: float | None = None
    has_output = has_ending = False
    for event in reversed(events):
        if isinstance(event, Output | Step):
            has_output = True
            if event.stamped and event.seconds is not None:
                first, last = event.seconds, event.seconds if last is None else last
        elif isinstance(event, (*GAVE_UP, Ending)) and not isinstance(event, Aborted):
            first, last, has_output, has_ending = None, None, False, True
        elif isinstance(event, Failure | Aborted) and has_output and not event.reporter.is_launcher:
            since = event.seconds if event.stamped else first
            seconds = last - since if last is not None and since is not None else 0.0
            if _has_gone_on(event, seconds, has_ending):
                yield event


def _far_above(events: list[Event]) -> Iterator[Event]:
    """The errors that ended no process, and below which ordinary output runs on for pages."""
    pending: list[Event] = []
    last_trouble = 0
    for event in events:
        line = event.source.line or 0
        if isinstance(event, TROUBLE):
            last_trouble = line
            if isinstance(event, Raised) and not event.is_fatal and event.trait in (None, FailureTrait.CATALOGUED):
                pending.append(event)
        elif isinstance(event, Output | Step) and line - last_trouble > _PAGES:
            yield from pending
            pending.clear()


def _has_gone_on(event: Event, seconds: float, has_ending: bool) -> bool:
    """A death that nobody misses, and that ends nothing, was a helper's."""
    if event.variety is FailureTrait.LOADER_KILLED and not has_ending:
        return True  # A pool that shuts down kills the workers which are still there.
    if event.is_fatal:
        return seconds > _LIVED_ON and event.who.rank is None and not has_ending
    return seconds > _LIVED_ON or (event.level[:1] in _AS_A_REMARK and not event.frames)


def _of_a_good_end(events: list[Event]) -> list[Event]:
    """Where a job says that it is done and no process fails, what it complained of did not stop it."""
    troubles: list[Event] = [event for event in events if isinstance(event, TROUBLE)]
    ends = [event for event in events if isinstance(event, Finished)]
    if not ends or any(isinstance(event, Ending) or event.reporter.is_launcher for event in troubles):
        return []
    if any(event.reporter.is_launcher for event in ends):
        last = {event.source.file: event.source.line or 0 for event in ends if event.reporter.is_launcher}
        return [event for event in troubles if (event.source.line or 0) < last.get(event.source.file, 0)]
    if any(_is_a_death(event) or not isinstance(event, Failure | LostPeer | Aborted) for event in troubles):
        return []
    if any(event.of is FinishOf.PROCESS for event in ends):
        # A command that does not even start is a later one.
        return [event for event in troubles if event.variety is not FailureTrait.CATALOGUED or event.frames]
    return troubles if all(map(_is_usual_at_teardown, troubles)) else []


def _is_a_death(event: Event) -> bool:
    """torch logs its C++ stack with an error whether or not it then raises that."""
    is_only_logged = event.level == "E" and bool(event.frames) and event.frames[0].native
    return event.is_fatal and (isinstance(event, Crash) or not is_only_logged)


def _routine(events: list[Event]) -> list[Event]:
    """The exceptions that a job catches again and again while its output goes on, where nothing else goes wrong."""
    troubles: list[Event] = [event for event in events if isinstance(event, TROUBLE)]
    if not troubles or not all(isinstance(event, Raised) and not event.is_fatal for event in troubles):
        return []
    writers = Counter((event.who, event.frames) for event in troubles if event.frames and event.who != ProcessIds())
    last = troubles[-1].source.line or 0
    goes_on = any(isinstance(event, Output | Step) and (event.source.line or 0) > last for event in events)
    return troubles if goes_on and max(writers.values(), default=0) >= _ROUTINE else []


def _is_usual_at_teardown(event: Event) -> bool:
    if isinstance(event, Failure) and not isinstance(event, TransportError):
        return event.context is TracebackContext.THREAD or event.level[:1] in _AS_A_REMARK
    return not event.frames or event.frames[0].native or event.context is not None
