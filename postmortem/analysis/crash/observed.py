"""The deaths that no log tells, but that a core, a signal handler's stacks or a zombie show."""

from collections.abc import Iterator
from dataclasses import replace

from postmortem.model.events import SIGNALS, Event
from postmortem.model.job import Job, Process
from postmortem.model.stacks import Stack


def _last_stack(process: Process) -> Stack:
    """That of the thread which took the signal, by preference in Python."""
    for sample in reversed(process.samples):
        faulted = [thread for thread in (*sample.python, *sample.native) if thread.faulted and thread.frames]
        tids = {thread.tid for thread in faulted} - {None}
        threads = [*(thread for thread in sample.python if thread.tid in tids), *faulted, *reversed(sample.python)]
        if threads:
            return threads[0].frames
    return ()


def _exit_of(process: Process) -> Event | None:
    state = next((sample.state for sample in reversed(process.samples) if sample.state), None)
    if state is None or not state.exit_status:
        return None
    signal, status = SIGNALS.get(state.exit_status & 0x7F), state.exit_status >> 8
    text = f"a zombie, ended by {signal}" if signal else f"a zombie, with exit status {status}"
    return Event("exit", process.who, state.source, text, witness="launcher", signal=signal, status=status or None)


def observed_deaths(job: Job) -> Iterator[Event]:
    numbers = {rank.process: rank.number for rank in job.ranks if rank.replica is None}
    for process in job.processes:
        who = process.who._replace(rank=numbers.get(process, process.who.rank if process.role == "rank" else None))
        if process.fatal_signal:
            text = f"its stacks are those of a process that died of {process.fatal_signal}"
            facts = {"stacks": "yes"}
            yield Event(
                "exit", who, process.source, text, _last_stack(process), signal=process.fatal_signal, facts=facts
            )
        elif process.role == "rank" and (event := _exit_of(process)):
            yield replace(event, who=who)


def was_seen_alive(process: Process) -> bool:
    """Whether a tool took its stacks while it ran, so that whatever ended it came later."""
    last = process.samples[-1] if process.samples else None
    zombie = bool(last and last.state and last.state.state[:1] in ("Z", "X"))
    return (
        bool(last and (last.python or last.native))
        and process.status == "seen"
        and not (zombie or process.fatal_signal)
    )
