"""The events that no log tells, but that a core, a zombie, a counter or a process's memory shows."""

from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.activity.classify import activity_in
from postmortem.activity.frames import Stack
from postmortem.evidence.events.settle import settled
from postmortem.knowledge import nccl, xla
from postmortem.model.common import ProcessIds
from postmortem.model.events import (
    Aborted,
    Crash,
    Event,
    Exit,
    HostOom,
    LostPeer,
    Raised,
    Timeout,
    TracebackContext,
    recast,
)
from postmortem.model.job import Job, Process, Rank
from postmortem.model.recorded import CoreLog
from postmortem.model.reports import FailureTrait, Reporter
from postmortem.model.signals import SIGNALS
from postmortem.parsers.logs.match import of_exception

_ABORTING_FRAMES = (
    (nccl.WATCHDOG_FRAME, Timeout),
    (xla.RENDEZVOUS_TIMEOUT_FRAME, Timeout),
    (xla.LOST_PEER_FRAME, LostPeer),
)


def observed_deaths(job: Job) -> Iterator[Event]:
    seen = [process for process in job.processes if process.samples or process.fatal_signal]
    numbers = {rank.process: rank.number for rank in job.ranks if rank.replica is None} if seen else {}
    for process in seen:
        inherited = process.who.rank if process.role == "rank" else None
        who = replace(process.who, rank=numbers.get(process, inherited))
        if process.fatal_signal:
            yield _death_with_stacks(process, who)
        elif process.role == "rank":
            yield from _zombies_exit(process, who)


def _death_with_stacks(process: Process, who: ProcessIds) -> Event:
    text = f"its stacks are those of a process that died of {process.fatal_signal}"
    death = Exit(who, process.source, text, _last_stack(process), described=True, signal=process.fatal_signal)
    if process.fatal_signal == "SIGABRT" and (kind := _reason_for_abort(process, death.frames)):
        return recast(death, kind)
    event = settled(death)
    return replace(event, is_echo=True) if isinstance(event, Crash) else event


def _last_stack(process: Process) -> Stack:
    """That of the thread which took the signal, by preference in Python."""
    for sample in reversed(process.samples):
        faulted = [thread for thread in (*sample.python, *sample.native) if thread.faulted and thread.frames]
        tids = {thread.tid for thread in faulted} - {None}
        threads = [*(thread for thread in sample.python if thread.tid in tids), *faulted, *reversed(sample.python)]
        if threads:
            return threads[0].frames
    return ()


def _reason_for_abort(process: Process, stack: Stack) -> type[Event] | None:
    """A runtime's own thread aborts a rank that waited too long, or lost a peer. Such a rank is a victim."""
    aborting = [frame.function for thread in process.native_threads if thread.faulted for frame in thread.frames]
    for pattern, kind in _ABORTING_FRAMES:
        if any(map(pattern.search, aborting)):
            return kind
    if any(thread.faulted for thread in process.python_threads):
        return None
    activity = activity_in(stack)
    return Aborted if activity and activity.state == "in-collective" else None


def _zombies_exit(process: Process, who: ProcessIds) -> Iterator[Exit]:
    state = next((sample.state for sample in reversed(process.samples) if sample.state), None)
    if state and state.exit_status:
        signal, status = SIGNALS.get(state.exit_status & 0x7F), state.exit_status >> 8
        text = f"a zombie, ended by {signal}" if signal else f"a zombie, with exit status {status}"
        yield Exit(
            who, state.source, text, described=True, reporter=Reporter.SCHEDULER, signal=signal, status=status or None
        )


def counted_kills(job: Job) -> Iterator[Event]:
    """What each host's cgroup has counted, since it was made."""
    for host in job.hosts:
        if host.oom_kills:
            yield HostOom(
                ProcessIds(host.host),
                host.source,
                f"the count of processes that the cgroup on {host.host} has lost for memory is {host.oom_kills}",
                described=True,
                reporter=Reporter.HOST,
                trait=FailureTrait.OOM_COUNTER,
            )


def held_exceptions(job: Job) -> list[Event]:
    """The exceptions in the ranks' memory or recordings, read as they would be in a log. Each rank notes its own."""
    rings = {(log.who.host, log.who.pid, log.replica): log for log in job.core_logs}
    for rank in job.ranks:
        raised = _held_exception(rank)
        if raised and not raised.text.startswith("SystemExit"):
            ring = rings.get((rank.process.who.host, rank.process.who.pid, rank.replica or 0))
            rank.raised = _with_ring(settled(of_exception(raised)), ring)
    return [rank.raised for rank in job.ranks if rank.raised]


def _held_exception(rank: Rank) -> Raised | None:
    who = replace(rank.process.who, rank=rank.number)
    if rank.result and rank.result.exception:
        result = rank.result
        text = rank.result.exception.partition("\n")[0]
        return Raised(who, result.source, text, result.frames, context=TracebackContext.POOL)
    held = rank.process.samples[-1].uncaught if rank.process.samples else None
    if held is None:
        return None
    return Raised(who, held.source, held.exception.partition("\n")[0], held.frames, context=TracebackContext.HELD)


def _with_ring(event: Event, ring: CoreLog | None) -> Event:
    """A recording tells when a core raised. One that raised out of a long wait only gave up."""
    if ring is None or ring.ended is None:
        return event
    event = replace(event, seconds=ring.ended, stamped=True)
    return recast(event, Timeout) if ring.last and not ring.last.done and ring.has_waited_long else event
