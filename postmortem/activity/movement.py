"""Whether a thread has moved from one sample to the next."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, Tuple, TypeVar

from ..knowledge import FRAMEWORKS
from .classify import known_call
from .frames import Frame, Stack
from .ownership import is_standard_library, user_indexes

STEP_COUNTERS = tuple(name for framework in FRAMEWORKS for name in framework.step_counters)
COMPILE_COUNTERS = tuple(name for framework in FRAMEWORKS for name in framework.compile_counters)

Variable = Tuple[str, str]
"""A function, and a name in it."""

_WHOLE_NUMBER = re.compile(r"-?\d{1,18}")
_COUNTER_NAME = re.compile(r"(?:\w+_)?(?:epoch|step|iter|iteration|it|batch_idx|batch_index|batch_nb)s?(?:_\w+)?")
_Key = TypeVar("_Key")


class WorkPosition(NamedTuple):
    """Where a thread stands in the job's work."""

    frames: Stack
    numbers: Mapping[Variable, int]
    """The whole numbers among its variables. Others, such as the time that it has waited, change in a hang too."""
    shared_numbers: Mapping[Variable, int]
    """The script's globals that count no loop. Another thread may be the one that changes them."""
    is_awake: bool
    """Whether it runs, or sleeps for a set time, so that it may have changed those globals itself."""


@lru_cache(maxsize=1 << 14)
def working_indexes(stack: Stack) -> tuple[int, ...]:
    """Where the frames are that show progress, innermost first.

    Left out are the standard library's, and a library's within a call that waits: their polling loops turn in a job
    that is hung.
    """
    users = user_indexes(stack)
    outermost_wait = max((index for index, frame in enumerate(stack) if known_call(frame)), default=-1)
    return tuple(
        index
        for index, frame in enumerate(stack)
        if index in users or (index > outermost_wait and not frame.native and not is_standard_library(frame.file))
    )


def whole_numbers(values: Mapping[str, str | None]) -> Mapping[str, int]:
    """Of a frame's variables, given as they print."""
    return _whole_numbers(tuple(values.items()))


@lru_cache(maxsize=1024)
def _whole_numbers(values: tuple[tuple[str, str | None], ...]) -> dict[str, int]:
    return {name: int(text) for name, text in values if text and _WHOLE_NUMBER.fullmatch(text)}


def loop_counters(numbers: Collection[str], targets: Iterable[str]) -> tuple[str, ...]:
    """The names among `numbers` that count a loop's turns, outermost first.

    `targets` are the variables of the `for` loops that the source shows. Where it does not, the name tells.
    """
    return _loop_counters(tuple(numbers), tuple(targets))


@lru_cache(maxsize=1024)
def _loop_counters(names: tuple[str, ...], targets: tuple[str, ...]) -> tuple[str, ...]:
    by_name = sorted(filter(_COUNTER_NAME.fullmatch, names), key=lambda name: "epoch" not in name)
    return tuple(name for name in dict.fromkeys((*targets, *by_name)) if name in names)


def position_of(
    stack: Stack,
    numbers_in: Callable[[int], Mapping[str, int]],
    loop_targets: Callable[[Frame], Iterable[str]],
    is_awake: bool,
) -> WorkPosition:
    """`numbers_in` gives the whole numbers of the frame at an index; for the script's own frame, its globals."""
    indexes = working_indexes(stack)
    numbers: dict[Variable, int] = {}
    shared: dict[Variable, int] = {}
    for index in indexes:
        frame, values = stack[index], numbers_in(index)
        own = loop_counters(values, loop_targets(frame)) if frame.function == "<module>" else values
        for name, value in values.items():
            (numbers if name in own else shared)[frame.function, name] = value
    return WorkPosition(tuple(stack[index] for index in indexes), numbers, shared, is_awake)


def differ(before: Mapping[_Key, object], after: Mapping[_Key, object]) -> bool:
    """Whether two readings of counters differ. A counter that only one of them has says nothing."""
    return any(before[key] != after[key] for key in before.keys() & after.keys())


def has_counted(before: WorkPosition, after: WorkPosition) -> bool:
    return differ(before.numbers, after.numbers) or (
        after.is_awake and differ(before.shared_numbers, after.shared_numbers)
    )


def has_moved(before: WorkPosition, after: WorkPosition) -> bool:
    """A sample that lacks the stack says nothing."""
    is_elsewhere = bool(before.frames and after.frames) and before.frames != after.frames
    return is_elsewhere or has_counted(before, after)
