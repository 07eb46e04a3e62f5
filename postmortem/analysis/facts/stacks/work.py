"""Whether a rank that keeps its peers waiting gets on with work that will end."""

from collections.abc import Iterator, Sequence

from postmortem.activity.blocks import Code, Header, enclosing
from postmortem.activity.classify import Activity, is_computing, is_preparing
from postmortem.activity.frames import Frame
from postmortem.activity.movement import differ
from postmortem.activity.ownership import user_frames
from postmortem.analysis.facts.stacks import motion
from postmortem.analysis.facts.stacks.thread_sample import ThreadSample
from postmortem.analysis.facts.stacks.threads import RankSamples, current_samples
from postmortem.knowledge.acts import Act
from postmortem.model.job import Process, Sample

_AT_WORK = ("running", "waiting-for-io", "waiting-for-data")
_ENOUGH_BYTES = 1 << 20
_ENOUGH_BYTES_A_SECOND = 32 << 10
"""A loop that logs its retries writes far less."""


def is_working(samples: RankSamples, activity: Activity, is_moving: bool, code: Code) -> bool:
    """As on a checkpoint, an evaluation, a data set or its imports."""
    history, own = samples.history, [thread.sample for thread in samples.history]
    if not history:
        return False
    if activity.state in ("sleeping", "waiting"):
        return _moves_data(own, with_reads=False) or _has_a_child_at_work(samples.rank.process, activity)
    if activity.state not in _AT_WORK:
        return False
    if _moves_data(own, with_reads=True):
        return True
    is_in_known_work = is_preparing(history[-1].frames) or any(is_computing(thread.frames) for thread in history)
    return is_moving and (is_in_known_work or _goes_through_items(history, code))


def _moves_data(samples: Sequence[Sample], with_reads: bool) -> bool:
    """Whether it does so to the end. A process that only waits may read the same file again and again."""
    states = [sample.state for sample in samples if sample.state]
    totals = [(state.written_bytes or 0) + (state.read_bytes or 0) * with_reads for state in states]
    if len(totals) < 2 or totals[-1] == totals[len(totals) // 2 - 1]:
        return False
    seconds = (states[-1].time or 0) - (states[0].time or 0)
    return totals[-1] - totals[0] > min(_ENOUGH_BYTES, _ENOUGH_BYTES_A_SECOND * max(1.0, seconds))


def _has_a_child_at_work(process: Process, activity: Activity) -> bool:
    """A copy, a compiler or a pool's worker, for which it waits."""
    may_wait_for_one = activity.act in (Act.CHILD_PROCESS, Act.THREAD, Act.EVENT)
    return may_wait_for_one and any(map(_is_busy, _helpers_below(process)))


def _helpers_below(process: Process) -> Iterator[Process]:
    for child in (child for child in process.children if child.role not in ("rank", "loader")):
        yield from (child, *_helpers_below(child))


def _is_busy(process: Process) -> bool:
    samples = current_samples(process.samples) if process.samples else []
    states = [sample.state for sample in samples if sample.state and sample.state.tasks]
    running = sum(any(task.state == "R" for task in state.tasks) for state in states)
    return 2 * running > len(states) > 1 or _moves_data(samples, with_reads=False)


def _goes_through_items(history: list[ThreadSample], code: Code) -> bool:
    """Whether it is on the CPU in a `for` loop that turns. A `while` loop may well never end."""
    if 2 * sum(thread.is_on_cpu for thread in history) <= len(history):
        return False
    if differ(*(motion.turns(thread, code, by_name=False) for thread in (history[0], history[-1]))):
        return True
    places = {frames[0] for thread in history if (frames := user_frames(thread.frames))}
    loops = [_innermost_loop(frame, code) for frame in places]
    return len(places) > 1 and all(loop and loop.targets for loop in loops)


def _innermost_loop(frame: Frame, code: Code) -> Header | None:
    return next((header for header in reversed(enclosing(frame, code)) if header.is_loop), None)


def is_in_a_long_call(samples: RankSamples, activity: Activity, code: Code) -> bool:
    """Whether it has used the CPU throughout in one native call, of whose end nothing outside can tell."""
    history = samples.history
    stacks = {thread.frames for thread in history}
    if activity.act is not Act.RUNNING or len(history) < 2 or len(stacks) > 1 or not history[0].frames:
        return False
    loop = _innermost_loop(history[0].frames[0], code)
    may_loop_in_python = any(thread.owns_gil for thread in history) and (not code or (loop and not loop.targets))
    return not may_loop_in_python and all(thread.task and thread.is_on_cpu for thread in history)
