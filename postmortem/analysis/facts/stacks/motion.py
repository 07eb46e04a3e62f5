"""Whether a rank moves, by all of its samples."""

from collections.abc import Iterator, Mapping
from itertools import pairwise

from postmortem.activity.blocks import Code, loop_targets
from postmortem.activity.classify import Activity
from postmortem.activity.movement import (
    Variable,
    WorkPosition,
    differ,
    has_counted,
    has_moved,
    loop_counters,
    position_of,
)
from postmortem.activity.ownership import user_indexes
from postmortem.analysis.facts.stacks.thread_sample import ThreadSample
from postmortem.analysis.facts.stacks.threads import RankSamples
from postmortem.model.job import Sample

# Movement counts as current unless the stillness since has lasted this long, and for most of the time that we looked.
_STILL_SECONDS = 2.0
_STILL_SHARE = 0.7
_BUSY_SHARE = 0.1
_COMPLETED, _LAUNCHED = "completed", "launched"


def span(history: list[ThreadSample]) -> float | None:
    times = [thread.sample.time for thread in history if thread.sample.time]
    return times[-1] - times[0] if len(times) > 1 else None


def sequence_numbers(sample: Sample) -> dict[tuple[str, str], int]:
    """By what they count, and the group's name. A host may have entered all that its GPU is still to finish."""
    numbers = {}
    for progress in sample.progress:
        for group in progress.groups:
            orders = (entry.order for entry in group.recent[-1:])
            numbers[progress.origin, group.name] = max(group.entered or 0, *orders, 0)
            if group.completed is not None:
                numbers[_COMPLETED, group.name] = group.completed
        for communicator in progress.communicators:
            numbers[_LAUNCHED, communicator.name] = sum(communicator.launches.values())
    return numbers


def metrics(sample: Sample) -> dict[str, int]:
    return {name: value for counters in sample.counters for name, value in counters.metrics.items()}


class FrameNumbers(Mapping[int, Mapping[str, int]]):
    """The whole numbers of a thread's frames. They are picked out when asked for, which is for few ranks."""

    def __init__(self, thread: ThreadSample) -> None:
        self._thread = thread

    def __getitem__(self, index: int) -> Mapping[str, int]:
        if 0 <= index < len(self._thread.frames) and (numbers := self._thread.numbers_in(index)):
            return numbers
        raise KeyError(index)

    def __iter__(self) -> Iterator[int]:
        return filter(self._thread.numbers_in, range(len(self._thread.frames)))

    def __len__(self) -> int:
        return sum(1 for _ in self)


def turns(thread: ThreadSample, code: Code, by_name: bool = True) -> dict[Variable, int]:
    """The counters of the user's loops that a thread is in, outermost first. Without `by_name`, only of `for` loops."""
    found = {}
    for index in reversed(user_indexes(thread.frames)):
        frame, numbers = thread.frames[index], thread.numbers_in(index)
        if not numbers:
            continue
        targets = loop_targets(frame, code)
        for name in loop_counters(numbers, targets):
            if by_name or name in targets:
                found[frame.function, name] = numbers[name]
    return found


def _position(thread: ThreadSample, code: Code) -> WorkPosition:
    is_awake = thread.is_on_cpu or bool(thread.task and thread.task.sleeping)
    return position_of(thread.frames, thread.numbers_in, lambda frame: loop_targets(frame, code), is_awake)


def is_moving(samples: RankSamples, activity: Activity, code: Code) -> bool:
    history = samples.history
    if len(history) < 2:
        return False
    if activity.state == "in-collective" and all(map(_is_unchanged, history, history[1:])):
        return False
    sequences = [sequence_numbers(thread.sample) for thread in history]
    pending = _groups_with_pending(history[-1].sample)
    if pending and activity.may_wait_for_peers and all(sequences):
        return _leaves_its_waits(history, sequences, pending, code)
    positions = [_position(thread, code) for thread in history]
    if history[-1].sample.capture is None:  # between two pastes only a number shows a step
        return differ(*sequences[-2:]) or has_counted(*positions[-2:])
    # The metrics are the process's, and so are no sign of one core among several.
    counters = [{} if samples.shares_its_process else metrics(thread.sample) for thread in history]
    changes = [
        has_moved(*positions[at : at + 2]) or differ(*sequences[at : at + 2]) or differ(*counters[at : at + 2])
        for at in range(len(history) - 1)
    ]
    if any(changes):
        return _is_current(history, changes)
    # NCCL's own polling takes a good share of a CPU.
    return activity.state != "in-collective" and _works_between_waits(history)


def _is_unchanged(before: ThreadSample, after: ThreadSample) -> bool:
    """As most ranks of a hung job are."""
    return _readings(before) == _readings(after)


def _readings(thread: ThreadSample) -> object:
    return (
        thread.python and (thread.python.frames, thread.python.locals),
        [(each.metrics, each.variables) for each in thread.sample.counters],
        [(each.groups, each.communicators) for each in thread.sample.progress],
    )


def _groups_with_pending(sample: Sample) -> set[str]:
    groups = (group for progress in sample.progress if not progress.only_launches for group in progress.groups)
    return {group.name for group in groups if group.waiting and not group.counts_p2p}


def _leaves_its_waits(
    history: list[ThreadSample], sequences: list[dict[tuple[str, str], int]], pending: set[str], code: Code
) -> bool:
    """Another thread may go on in a group of its own, as a heartbeat does, while this one stays in one collective."""

    def advances_in(group: str) -> bool:
        numbers = [{key: value for key, value in reading.items() if key[1] == group} for reading in sequences]
        return _is_current(history, [differ(*pair) for pair in pairwise(numbers)])

    counted = [_has_other_numbers(before, after, code) for before, after in pairwise(history)]
    return _is_current(history, counted) or all(map(advances_in, pending))


def _has_other_numbers(before: ThreadSample, after: ThreadSample, code: Code) -> bool:
    def values(thread: ThreadSample) -> object:
        return (
            thread.frames,
            thread.python and thread.python.locals,
            [each.variables for each in thread.sample.counters],
        )

    return values(before) != values(after) and differ(_position(before, code).numbers, _position(after, code).numbers)


def _is_current(history: list[ThreadSample], changes: list[bool]) -> bool:
    """Whether the last of `changes`, one for each pair of samples, is recent enough to say that it still moves."""
    if not any(changes):
        return False
    last = max(index for index, changed in enumerate(changes) if changed) + 1
    still, whole = span(history[last:]) or 0.0, span(history) or 0.0
    return still < _STILL_SECONDS or still < _STILL_SHARE * whole


def _works_between_waits(history: list[ThreadSample]) -> bool:
    """Whether a thread that is seen asleep also uses the CPU, as one does that goes round a short loop."""
    tasks = [thread.task for thread in history if thread.task]
    seconds = span(history)
    if not seconds or len(tasks) < 2 or all(task.state == "R" for task in tasks):
        return False
    gains = [after.cpu_seconds - before.cpu_seconds for before, after in pairwise(tasks)]
    return sum(gains) > _BUSY_SHARE * seconds and gains[-1] > 0
