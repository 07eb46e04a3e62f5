"""Picks out of each sample the thread that does a rank's work."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from postmortem.activity.classify import is_background, read_python, runs_a_call, started_as_thread
from postmortem.activity.ownership import user_indexes
from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.facts.stacks.thread_activity import activity_of
from postmortem.analysis.facts.stacks.thread_sample import ThreadSample
from postmortem.knowledge import python, torch
from postmortem.knowledge.acts import State
from postmortem.model.facts import Actor
from postmortem.model.job import Process, Rank, Sample
from postmortem.model.stacks import Thread
from postmortem.model.system import Task

_Thread = TypeVar("_Thread", Thread, Task)
_MOST_EARLIER_SAMPLES = 12
_WORTH_FOLLOWING: tuple[State, ...] = ("compiling", "in-collective", "waiting-for-device")


class RankSamples(Struct, frozen=True):
    actor: Actor
    rank: Rank
    history: list[ThreadSample]
    """Its working thread in each sample that speaks of the present, oldest first."""
    last: ThreadSample
    """The last of them, completed from earlier ones where a tool was not run again."""

    @property
    def shares_its_process(self) -> bool:
        return self.rank.replica is not None and self.rank.id.count("/") > 1


def current_samples(samples: list[Sample]) -> list[Sample]:
    """Those that speak of the present: the last capture's, and earlier ones only if it has but one."""
    if len(samples) < 2 or samples[0].capture == samples[-1].capture is not None:
        return samples
    last = [sample for sample in samples if sample.capture == samples[-1].capture]
    if len(last) > 1:
        return last
    captured = [sample for sample in samples if sample.capture is not None]
    return captured[-_MOST_EARLIER_SAMPLES:] or last


def samples_of(actor: Actor, rank: Rank, outline: JobOutline) -> RankSamples:
    history = [_working_thread(rank, sample, outline) for sample in current_samples(rank.process.samples)]
    return RankSamples(actor, rank, history, _fullest(history) if history else ThreadSample(Sample()))


def _working_thread(rank: Rank, sample: Sample, outline: JobOutline) -> ThreadSample:
    """The replica's thread or the main one; or another, if the main one only waits and that one is in a collective."""

    def state_of(thread: ThreadSample) -> State:
        return activity_of(thread, outline.code, outline.runtime.is_lazy).state

    if rank.replica is not None:
        return thread_by_id(sample, rank.thread)
    main = _with_autograd_thread(main_thread(rank.process, sample))
    state = state_of(main)
    if state == "idle" and rank.process.role == "rank":
        return _thread_in_a_call(main, state_of) or main
    if len(sample.python) == 1 or state not in ("waiting", "unknown"):
        return main
    for others, states in _stand_ins(main, outline.runtime.is_lazy):
        first_in = {state_of(other): other for other in reversed(others)}
        if found := next((first_in[state] for state in states if state in first_in), None):
            return found
    return main


def _thread_in_a_call(main: ThreadSample, state_of: Callable[[ThreadSample], State]) -> ThreadSample | None:
    """Ray Train, and an actor with several threads, work beside a main thread that is idle."""
    others = [thread for thread in python_threads(main.sample) if thread.python is not main.python]
    busy = [thread for thread in others if runs_a_call(thread.frames)]
    with_users_code = [thread for thread in busy if user_indexes(thread.frames)]
    waiting = (thread for thread in (*busy, *other_user_threads(main)) if state_of(thread) in _WORTH_FOLLOWING)
    return next((_with_autograd_thread(thread) for thread in (*waiting, *with_users_code, *busy)), None)


def _with_autograd_thread(main: ThreadSample) -> ThreadSample:
    """While a GPU's backward runs Python on its own thread, that thread's frames continue those of its caller."""
    call = read_python(main.frames).call
    if main.python is None or call is None or call.name != torch.BACKWARD:
        return main
    for other in python_threads(main.sample):
        if other.python and other.python is not main.python and _is_autograd_thread(other):
            shifted = {index + len(other.frames): names for index, names in main.python.locals.items()}
            whole = replace(other.python, frames=other.frames + main.frames, locals={**other.python.locals, **shifted})
            return ThreadSample(other.sample, whole, other.native, other.task)
    return main


def _is_autograd_thread(thread: ThreadSample) -> bool:
    """Python did not start it. Where the kernel's name for it is not known, that must do."""
    is_named_otherwise = thread.task and thread.task.name and torch.AUTOGRAD_THREAD_NAME not in thread.task.name
    return not started_as_thread(thread.frames) and not is_named_otherwise


def _stand_ins(main: ThreadSample, is_lazy: bool) -> list[tuple[list[ThreadSample], tuple[State, ...]]]:
    """The threads that may do the main one's work, and the states in which one is taken to."""
    sample = main.sample
    if sample.python:
        return [(other_user_threads(main), _WORTH_FOLLOWING)]
    # Only gdb saw it: first the threads that run Python, then the runtime's own.
    of_python: tuple[State, ...] = (*_WORTH_FOLLOWING, "sleeping", "waiting-for-io") if is_lazy else _WORTH_FOLLOWING
    native = [ThreadSample(sample, None, thread) for thread in sample.native]
    return [(list(python_threads(sample)), of_python), (native, _WORTH_FOLLOWING)]


def _fullest(history: list[ThreadSample]) -> ThreadSample:
    last = history[-1]
    if len(history) == 1 or (last.python and last.native):
        return last
    in_python = next((thread.python for thread in reversed(history) if thread.python), None)
    frames = in_python and in_python.frames
    alike = (thread for thread in reversed(history) if not thread.python or thread.frames == frames)
    native = next((thread.native for thread in alike if thread.native), None)
    return ThreadSample(last.sample, in_python, native, last.task)


def thread_by_id(sample: Sample, key: int | None, in_python: Thread | None = None) -> ThreadSample:
    """The thread whose tid or pthread id is `key`."""
    if key is None:
        return ThreadSample(sample, in_python)
    in_python = in_python or _find(sample.python, (key,))
    keys = (key, in_python.tid, in_python.pthread) if in_python else (key,)
    native = _find(sample.native, keys)
    task = _find(sample.state.tasks, (*keys, native.tid if native else None)) if sample.state else None
    if task and not native:
        native = _find(sample.native, (task.tid,))
    return ThreadSample(sample, in_python, native, task)


def _find(threads: Sequence[_Thread], keys: tuple[int | None, ...]) -> _Thread | None:
    for thread in threads:
        if (thread.tid and thread.tid in keys) or (thread.pthread and thread.pthread in keys):
            return thread
    return None


def main_thread(process: Process, sample: Sample) -> ThreadSample:
    pid = process.who.pid
    main = _python_main(sample, pid)
    thread = thread_by_id(sample, (main.tid or pid or main.pthread) if main else pid, main)
    if thread.native or not sample.native:
        return thread
    return ThreadSample(sample, main, _native_main(sample), thread.task)


def _python_main(sample: Sample, pid: int | None) -> Thread | None:
    for thread in sample.python:
        if thread.name == "MainThread" or (pid and thread.tid == pid):
            return thread
    return next((thread for thread in sample.python if not started_as_thread(thread.frames)), None)


def _native_main(sample: Sample) -> Thread:
    def is_main(thread: Thread) -> bool:
        return any(frame.function.startswith(python.MAIN_FUNCTIONS) for frame in thread.frames)

    return next(filter(is_main, sample.native), None) or min(sample.native, key=lambda thread: thread.tid or 0)


def python_threads(sample: Sample) -> Iterator[ThreadSample]:
    """Every thread that runs Python, also where only gdb saw it."""
    if sample.python:
        yield from (thread_by_id(sample, thread.tid or thread.pthread, thread) for thread in sample.python)
        return
    for thread in sample.native:
        if any(python.EVALUATION.match(frame.function) for frame in thread.frames):
            yield ThreadSample(sample, None, thread, thread_by_id(sample, thread.tid).task)


def other_user_threads(own: ThreadSample) -> list[ThreadSample]:
    """The threads beside `own` that run the user's code."""
    return [
        other
        for other in python_threads(own.sample)
        if other.python is not own.python and user_indexes(other.frames) and not is_background(other.frames)
    ]
