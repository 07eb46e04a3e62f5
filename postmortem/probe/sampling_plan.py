"""How long a job is worth sampling, by whether it moves."""

from __future__ import annotations

import enum
import random
from typing import Iterator, Sequence

from postmortem.activity.movement import WorkPosition, differ, has_moved
from postmortem.activity.ownership import is_standard_library, is_users_file, user_indexes
from postmortem.probe import runtimes
from postmortem.probe.process_sample import ProcessSample
from postmortem.probe.procfs import LiveProcess
from postmortem.probe.pyspy import Thread, stack_of
from postmortem.schema.capture import StateRecord

_BUSY_SHARE_OF_A_CPU = 0.1
_BUSY_BYTES_A_SECOND = 64 << 10

_FEWEST_SAMPLES = 3
_SAMPLES_OF_A_MOVING_JOB = 12
_STEPS_OF_A_MOVING_JOB = 3
_SECONDS_WHILE_RESTLESS = 10.0
_SECONDS_AT_MOST = 25.0


class Movement(enum.IntEnum):
    STILL = 0
    BUSY = 1
    """It uses a CPU or moves data, in the same place: it spins, compiles or computes, or its event loop turns."""
    ADVANCED = 2
    """A counter, a stack or a loop variable has changed."""


def compare(before: ProcessSample, after: ProcessSample) -> Movement:
    if before.state is None or after.state is None or runtimes.is_launcher(after.process):
        return Movement.STILL
    if _movers(before, after):
        return Movement.ADVANCED
    is_busy = _is_busy(before.state, after.state) or before.readings != after.readings
    return Movement.BUSY if is_busy else Movement.STILL


def _movers(before: ProcessSample, after: ProcessSample) -> int:
    """How many of the threads that run the user's code have advanced."""
    earlier, later = _positions(before), _positions(after)
    if differ(before.counters, after.counters):
        return max(1, len(later))
    return sum(has_moved(earlier[thread], later[thread]) for thread in earlier.keys() & later.keys())


def _working_threads(look: ProcessSample) -> Iterator[Thread]:
    return (thread for thread in look.threads or () if user_indexes(stack_of(thread)))


def _positions(look: ProcessSample) -> dict[int, WorkPosition]:
    return {thread["thread_id"]: look.position_of(thread, lambda _: ()) for thread in _working_threads(look)}


def _is_busy(before: StateRecord, after: StateRecord) -> bool:
    seconds = max(after.time - before.time, 0.1)
    used = {task.tid: task.cpu_seconds for task in before.tasks}
    cpu = sum(task.cpu_seconds - used.get(task.tid, 0.0) for task in after.tasks)
    traffic = [(state.read_bytes or 0) + (state.written_bytes or 0) for state in (before, after)]
    return cpu > _BUSY_SHARE_OF_A_CPU * seconds or traffic[1] - traffic[0] > _BUSY_BYTES_A_SECOND * seconds


def _timers(look: ProcessSample) -> Iterator[float]:
    """The seconds left in each sleep of a working thread, and in each timed wait that the user's code asked for."""
    for thread in _working_threads(look):
        task = look.task_of(thread)
        caller = next((frame.file for frame in stack_of(thread) if not is_standard_library(frame.file)), None)
        if task and task.state == "S" and task.timeout is not None and (task.sleeping or is_users_file(caller)):
            yield task.timeout


class SamplingPlan:
    """Decides, sample by sample, whether one more could change the verdict.

    A job in which nothing stirs gets three samples. One that is restless in place (a spin, a compile, a retry loop)
    gets ten seconds to show a step, and a sleep that ends soon is waited out. One that takes steps is watched for
    three of them, so that a straggler shows.
    """

    def __init__(self) -> None:
        self._last: dict[LiveProcess, ProcessSample] = {}
        self._samples = 0
        self._steps = 0
        self._until = 0.0

    def wants_more(self, looks: Sequence[ProcessSample], elapsed: float) -> bool:
        looks = [look for look in looks if not runtimes.is_launcher(look.process)]
        pairs = [(self._last[look.process], look) for look in looks if look.process in self._last]
        self._last = {look.process: look for look in looks}
        self._samples += 1
        workers = sum(len(_positions(look)) for look in looks)
        # One thread that counts its retries while the others wait is not a step of the job.
        if sum(_movers(*pair) for pair in pairs) >= (2 if workers > 1 else 1):
            self._steps += 1
            self._until = _SECONDS_AT_MOST
        elif any(compare(*pair) for pair in pairs):
            self._until = max(self._until, _SECONDS_WHILE_RESTLESS)
        if self._samples <= _FEWEST_SAMPLES:
            self._wait_out([left for look in looks for left in _timers(look)], elapsed)
        if self._steps >= _STEPS_OF_A_MOVING_JOB and self._samples >= _SAMPLES_OF_A_MOVING_JOB:
            return False
        return self._samples < _FEWEST_SAMPLES or elapsed < self._until

    def interval(self) -> float:
        """Uneven while the job moves, so that the samples do not fall in step with it."""
        if not self._steps:
            return 1.0
        return random.SystemRandom().uniform(0.25, 0.55) * (1 if self._samples < _SAMPLES_OF_A_MOVING_JOB else 2.5)

    def _wait_out(self, timers: list[float], elapsed: float) -> None:
        for left in timers:
            if elapsed + left < _SECONDS_AT_MOST:
                # Short naps may add up to a long step.
                self._until = max(self._until, elapsed + left + 1, _SECONDS_WHILE_RESTLESS / 2)
