"""The failures, endings and complaints that logs and records tell of."""

import math
import re
from collections.abc import Iterator
from typing import Any

from postmortem.activity.classify import activity_in
from postmortem.activity.frames import Frame, holds
from postmortem.activity.ownership import location_of
from postmortem.analysis.facts.actors import Actors
from postmortem.analysis.facts.outline import JobOutline
from postmortem.knowledge import python, torch
from postmortem.model import events
from postmortem.model.events import Event, TracebackContext
from postmortem.model.facts import (
    Basis,
    Ended,
    EndKind,
    Fact,
    Failed,
    GaveUp,
    Printed,
    Quantity,
    Reason,
    Report,
    Signature,
    Stepped,
    Value,
)
from postmortem.model.job import HostEntry, Job
from postmortem.model.reports import FailureTrait, Reporter, TimeoutOf

_REASONS: dict[type, Reason] = {
    events.Timeout: Reason.TIMEOUT,
    events.StartupFailure: Reason.STARTUP,
    events.LostPeer: Reason.LOST_PEER,
    events.DumpSignal: Reason.ANOTHERS_TIMEOUT,
    events.Aborted: Reason.UNSTATED,
}
_END_KINDS: dict[type, EndKind] = {
    events.Terminated: EndKind.TERMINATED,
    events.Interrupt: EndKind.INTERRUPT,
    events.Sigterm: EndKind.SIGTERM,
    events.Cleanup: EndKind.CLEANUP,
    events.Exit: EndKind.EXIT,
    events.Relay: EndKind.RELAY,
    events.Finished: EndKind.FINISHED,
}
_REPORTED = (*events.TROUBLE, events.Finished)
_SIGNAL_HANDLERS = ("??", "raise", "abort", "gsignal", "pthread_kill")
_REFUSAL = re.compile(r"(?i)^(?!.*time).*(?:refused|reset|closed|broken|not known|FullMesh|checked in|rank count)")
_EXCEPTION_TYPE = re.compile(r"((?:[\w<>]+\.)*(?:_?[A-Z]\w*|\w*error|timeout))(?::|$)")
_FINGERPRINT_OP = re.compile(r"OpType=([A-Z_\d]+)(?![a-z])")
_FINGERPRINT_SEQ = re.compile(r"SequenceNumber=(\d{1,18})")
_FINGERPRINT_SHAPE = re.compile(r"TensorShape=\[([^\]]*)\]")


def facts(job: Job, actors: Actors, outline: JobOutline) -> Iterator[Fact]:
    for event in job.events:
        if report := _report(HostEntry(event), actors):
            yield report
        elif isinstance(event, events.Step):
            counts = event.number, event.epoch, event.total
            yield Stepped(actors.of(event), basis_of(event), *counts, elapsed=event.elapsed, label=event.label)
        elif isinstance(event, events.Output):
            yield Printed(actors.of(event), basis_of(event))
    # Of two entries in a host's record that may be the job's, the later one is. A numbered Xid says the most.
    latest_first = job.host_records[::-1]
    records = sorted(latest_first, key=lambda record: not getattr(record.event, "xid", None))
    yield from filter(None, (_report(record, actors) for record in records if not record.is_foreign))
    yield from _compared_calls([event for event in job.events if isinstance(event, events.Mismatch)], actors)


def set_aside(job: Job, actors: Actors) -> list[Report]:
    foreign = [record for record in job.host_records if record.is_foreign]
    reports = (_report(record, actors) for record in (*foreign, *map(HostEntry, job.earlier_events)))
    return list(filter(None, reports))


def basis_of(event: Event) -> Basis:
    lines = () if event.described else event.lines or (event.text,)
    return Basis(event.source, event.time, event.text, lines, details=event.details)


def _report(record: HostEntry, actors: Actors) -> Report | None:
    event = record.event
    if not isinstance(event, _REPORTED):
        return None
    is_own_stack = event.reporter is Reporter.SELF and not event.interleaved
    common: dict[str, Any] = {
        "actor": actors.of(event),
        "basis": basis_of(event),
        "reporter": event.reporter,
        "stack": event.frames if is_own_stack else (),
        "location": _location(event),
        "signal": event.signal,
        "listing": event.placement.listing,
        "repeated": event.repeated,
        "named_hosts": event.named_hosts,
        "is_fatal": event.is_fatal,
        "same_process": record.same_process,
        "same_time": record.same_time,
    }
    if isinstance(event, events.Failure):
        return _failed(event, common)
    return _gave_up(event, actors, common) if isinstance(event, events.Wait) else _ended(event, common)


def _location(event: Event) -> Frame | None:
    """Where it happened, unless its frames are a launcher's, a signal handler's or those of a runtime's own thread."""
    if event.reporter is not Reporter.SELF or not event.frames:
        return None
    if event.frames[0].native and not isinstance(event, events.Crash):
        return None
    return location_of(tuple(frame for frame in event.frames if frame.function not in _SIGNAL_HANDLERS))


def _failed(event: events.Failure, common: dict[str, Any]) -> Failed:
    is_crash = isinstance(event, events.Crash)
    is_echo = isinstance(event, events.Crash) and event.is_echo
    is_whole_report = (bool(event.frames) and event.is_fatal) or event.interleaved or event.level == "F" or is_crash
    raised = _EXCEPTION_TYPE.match(event.text)
    return Failed(
        **common,
        kind=event.KIND,
        trait=event.trait,
        exception_type=raised[1].rpartition(".")[2] if raised else "",
        is_doubtful=_is_doubtful(event),
        is_generic=event.generic,
        is_bare_abort=isinstance(event, events.Crash) and event.is_bare_abort,
        is_relayed=event.context is TracebackContext.CHILD,
        is_hidden=event.context is TracebackContext.POOL,
        is_own_death=is_whole_report and event.reporter is Reporter.SELF and not is_echo,
        child_pid=event.child_pid,
        is_of_loader=(event.program or "").startswith(torch.LOADER_PROCESS_NAME),
    )


def _is_doubtful(event: events.Failure) -> bool:
    if event.generic and event.trait is not FailureTrait.CHECK_FAILED:
        return True
    is_unknown_exception = isinstance(event, events.Raised) and event.trait is None
    if not event.is_fatal:
        is_a_bare_line = isinstance(event, events.Raised) and event.trait is FailureTrait.CATALOGUED
        return is_unknown_exception or is_a_bare_line or event.context is not None or event.level[:1] in ("W", "I", "D")
    activity = activity_in(event.frames) if is_unknown_exception and not event.interleaved else None
    return activity is not None and activity.state == "in-collective"


def _gave_up(event: events.Wait, actors: Actors, common: dict[str, Any]) -> GaveUp:
    timeout = event if isinstance(event, events.Timeout) else None
    is_startup = isinstance(event, events.StartupFailure)
    is_watchdogs_abort = isinstance(event, events.Aborted) and bool(event.level)
    return GaveUp(
        **common,
        reason=_REASONS[type(event)],
        of=timeout.of if timeout else None,
        missing=tuple(map(actors.numbered, event.missing)),
        barrier=timeout.barrier if timeout else None,
        arrived=event.arrived,
        expected=event.expected or event.placement.world,
        first=None if event.first is None else actors.numbered(event.first),
        seconds=timeout.millis / 1000 if timeout and timeout.millis else None,
        at_once=is_startup and bool(_REFUSAL.search(event.text)),
        by_watchdog=is_watchdogs_abort or event.variety is TimeoutOf.WATCHDOG,
        restated_in=timeout.restated_in if timeout else (),
    )


def _ended(event: Event, common: dict[str, Any]) -> Ended:
    notice = event if isinstance(event, events.Terminated) else None
    is_pool = isinstance(event, events.Relay) and event.broken_pool
    return Ended(
        **common,
        kind=EndKind.BROKEN_POOL if is_pool else _END_KINDS[type(event)],
        status=event.status if isinstance(event, events.Ending) else None,
        reason=notice.reason if notice else None,
        of=event.of if isinstance(event, events.Finished) else None,
        host=(notice and notice.machine) or event.who.host,
        activity=activity_in(event.frames),
        is_launchers=holds(event.frames, torch.SPAWN_JOIN, python.POOL_RESULTS),
        is_unkillable=isinstance(event, events.Cleanup) and event.has_failed,
    )


def _compared_calls(mismatches: list[events.Mismatch], actors: Actors) -> Iterator[Value]:
    """What each rank called, where torch has compared the calls itself. A rank's own word on its call is the best."""
    told: dict[int, tuple[str, events.Mismatch]] = {}
    for event in mismatches:
        if event.placement.is_global and event.peer is not None and event.peers_call:
            told.setdefault(event.peer, (event.peers_call, event))
        if event.who.rank is not None and event.own_call:
            told[event.who.rank] = event.own_call, event
    for rank, (call, event) in told.items():
        if op := _FINGERPRINT_OP.search(call):
            yield Value(actors.numbered(rank), basis_of(event), Quantity.CALL, _signature(op[1], call))


def _signature(op: str, fingerprint: str) -> Signature:
    shape, seq = _FINGERPRINT_SHAPE.search(fingerprint), _FINGERPRINT_SEQ.search(fingerprint)
    name, number = torch.operation(op), int(seq[1]) if seq else None
    if shape is None:
        return Signature(name, seq=number)
    sizes = tuple(map(int, re.findall(r"\d{1,18}", shape[1])))
    return Signature(name, math.prod(sizes), seq=number, shapes=(sizes,))
