"""What a rank was doing, as far as its own lines and the kernel's record tell."""

from collections.abc import Iterator

from postmortem.activity.classify import Activity, activity_in
from postmortem.activity.ownership import location_of
from postmortem.analysis.facts.actors import Actors, ranks_in
from postmortem.analysis.facts.log_events import basis_of
from postmortem.analysis.facts.outline import JobOutline
from postmortem.knowledge import torch
from postmortem.knowledge.acts import Act
from postmortem.model.clock import before
from postmortem.model.events import Event, Finished, Stall, StartupFailure, Timeout
from postmortem.model.facts import Doing
from postmortem.model.job import Job
from postmortem.model.reports import FinishOf, Reporter, StallOn, TimeoutOf
from postmortem.model.stacks import Thread


def facts(job: Job, actors: Actors, outline: JobOutline) -> Iterator[Doing]:
    timeouts = [event for event in job.events if isinstance(event, Timeout)]
    # The line that names the operation says the most.
    for timeout in sorted(timeouts, key=lambda event: event.op is None):
        if activity := _awaited(timeout):
            yield _doing(timeout, activity, actors)
    for event in job.events:
        if isinstance(event, StartupFailure) and not event.is_stale:
            yield _doing(event, Activity.of(Act.JOINING), actors)
    for event in _leavers(job, timeouts, outline.size):
        yield _doing(event, Activity.of(Act.ENDED_IN_ORDER), actors)
    for record in job.host_records if timeouts else ():
        if isinstance(record.event, Stall) and record.event.on is StallOn.STORAGE and record.same_process:
            yield _doing(record.event, Activity.of(Act.UNINTERRUPTIBLE), actors)


def _doing(event: Event, activity: Activity, actors: Actors) -> Doing:
    is_own_traceback = event.frames and not (event.frames[0].native or event.interleaved)
    thread = Thread("python", event.frames, event.source) if is_own_traceback else None
    location = location_of(event.frames) if is_own_traceback else None
    return Doing(actors.of(event), basis_of(event), activity, thread, location=location)


def _awaited(timeout: Timeout) -> Activity | None:
    """A rank that reports a timeout had arrived, unless the barrier that it failed at names it as the one missing."""
    if timeout.of in (TimeoutOf.SHUTDOWN, TimeoutOf.STEP) or timeout.who.rank in timeout.missing:
        return None
    if timeout.of is TimeoutOf.INPUT:
        return Activity.of(Act.BATCH)
    on_stack = activity_in(timeout.frames)
    called = on_stack.name if on_stack and on_stack.state == "in-collective" else ""
    return Activity.of(Act.TIMED_OUT, torch.operation(timeout.op) if timeout.op else called)


def _leavers(job: Job, timeouts: list[Timeout], size: int) -> list[Finished]:
    """The signs that a rank ended in order before its peers gave up on it."""
    if not timeouts:
        return []
    ends = (event for event in job.events if isinstance(event, Finished) and event.of is not FinishOf.OUTPUT)
    finished = [event for event in ends if event.who.rank is not None]
    if not finished:
        return []
    waiters = ranks_in([*timeouts])
    everyone_says_so = not waiters.isdisjoint(ranks_in([*finished]))
    left = [
        event
        for event in finished
        if event.who.rank not in waiters
        and not before(timeouts[0].time, event.time)
        and (event.of is FinishOf.INTERPRETER or not everyone_says_so)
    ]
    ranks = ranks_in([*left])
    # A script may say on rank 0 alone that it is done, when all are.
    is_masters_word = ranks == {0} and all(map(_is_scripts_word, left))
    return [] if is_masters_word or len(ranks) > max(len(waiters), size // 2, 1) else left


def _is_scripts_word(event: Finished) -> bool:
    return event.reporter is Reporter.SELF and event.of is not FinishOf.INTERPRETER
