"""Whether a rank has moved from one sample to the next."""

from itertools import pairwise

from postmortem.analysis.frames import user_frames, user_indexes
from postmortem.analysis.looks import Look
from postmortem.analysis.position import turns
from postmortem.analysis.source import Code
from postmortem.model.job import Sample

# Movement counts as current unless the stillness since has lasted this long, and for most of the time that we looked.
_STILL_SECONDS = 2.0
_STILL_SHARE = 0.7
_BUSY_SHARE = 0.1


def window(samples: list[Sample]) -> list[Sample]:
    """The samples that speak of the present: the last capture's, and an earlier one only if it has but one."""
    if not samples:
        return samples
    last = [sample for sample in samples if sample.capture == samples[-1].capture]
    if len(last) > 1:
        return last
    captured = [sample for sample in samples if sample.capture is not None]
    return captured[-12:] or last


def span(looks: list[Look]) -> float | None:
    times = [look.sample.time for look in looks if look.sample.time]
    return times[-1] - times[0] if len(times) > 1 else None


def sequence_numbers(sample: Sample) -> dict[tuple[str, str], int]:
    return {
        (progress.origin, group.name): max(group.entered or 0, *(entry.order for entry in group.recent[-1:]), 0)
        for progress in sample.progress
        for group in progress.groups
    }


def metrics(sample: Sample) -> dict[str, int]:
    return {name: value for counters in sample.counters for name, value in counters.metrics.items()}


def _differ(before: object, after: object) -> bool:
    """Whether two readings differ. One that failed says nothing."""
    if isinstance(before, dict) and isinstance(after, dict):
        return any(after[key] != value for key, value in before.items() if key in after)
    return bool(before) and bool(after) and before != after


def entered_more(before: Look, after: Look, group: str | None = None) -> bool:
    """Whether it has entered another collective: in `group`, or in any."""
    earlier = {key: value for key, value in sequence_numbers(before.sample).items() if group in (None, key[1])}
    return _differ(earlier, sequence_numbers(after.sample))


def turned(before: Look, after: Look, code: Code) -> bool:
    return _differ(turns(before, code), turns(after, code))


def _values(look: Look) -> dict[tuple[str, str], str]:
    values = look.python.locals if look.python else {}
    return {
        (look.frames[index].function, name): value
        for index in user_indexes(look.frames)
        for name, value in values.get(index, {}).items()
    }


def counted_on(before: Look, after: Look, code: Code) -> bool:
    return entered_more(before, after) or turned(before, after, code)


def stepped(before: Look, after: Look, code: Code, own_metrics: bool) -> bool:
    """Whether any number or line shows that the thread has gone on."""
    return (
        counted_on(before, after, code)
        or _differ(user_frames(before.frames), user_frames(after.frames))
        or _differ(_values(before), _values(after))
        or (own_metrics and _differ(metrics(before.sample), metrics(after.sample)))
    )


def is_current(looks: list[Look], changes: list[bool]) -> bool:
    """Whether the last of `changes`, one for each pair of looks, is recent enough to say that it still moves."""
    if not any(changes):
        return False
    last = max(index for index, changed in enumerate(changes) if changed) + 1
    still, whole = span(looks[last:]) or 0.0, span(looks) or 0.0
    return still < _STILL_SECONDS or still < _STILL_SHARE * whole


def works_between_waits(looks: list[Look]) -> bool:
    """Whether a thread that is seen asleep also uses the CPU, as one does that goes round a short loop."""
    tasks = [look.task for look in looks if look.task]
    seconds = span(looks)
    if not seconds or len(tasks) < 2 or all(task.state == "R" for task in tasks):
        return False
    gains = [after.cpu_seconds - before.cpu_seconds for before, after in pairwise(tasks)]
    return sum(gains) > _BUSY_SHARE * seconds and gains[-1] > 0


def bytes_moved(looks: list[Look]) -> int:
    """What its process has read and written while we looked."""
    totals = [(state.read_bytes or 0) + (state.written_bytes or 0) for look in looks if (state := look.sample.state)]
    return totals[-1] - totals[0] if totals else 0
