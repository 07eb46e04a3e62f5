"""One object for equal frames and equal stacks, so that memory grows with the stacks that differ."""

import sys
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache
from typing import Any, Generic, TypeVar

from postmortem.activity.frames import Frame, Stack

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Memo(dict[Key, Value], Generic[Key, Value]):
    """A cache that starts afresh when it is full, so that input in which nothing repeats cannot make it grow."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self._capacity = capacity
        self._used = 0

    def keep(self, key: Key, value: Value, size: int = 1) -> Value:
        self._used += size
        if self._used > self._capacity:
            self.clear()
            self._used = size
        self[key] = value
        return value


class _SharedStack(tuple[Frame, ...]):
    """It is a key of many caches, and so keeps its hash. From a worker's pickle it arrives as the shared one."""

    _hash: int

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return _stack_of_rows, (tuple(map(tuple, self)),)


_frames: Memo[Frame, Frame] = Memo(8 << 20)
_stacks: Memo[Stack, Stack] = Memo(16 << 20)


def intern_values(table: Mapping[str, str]) -> dict[str, str]:
    """For an environment, most of which is the same in every process."""
    return dict(zip(table, map(sys.intern, table.values()), strict=True))


def frame_bytes(frame: Frame) -> int:
    """About how much memory a frame takes that shares nothing."""
    return 200 + len(frame.function) + len(frame.file or "")


@lru_cache(maxsize=256)
def stack_bytes(stack: Stack) -> int:
    return sum(map(frame_bytes, stack))


def intern_frame(frame: Frame) -> Frame:
    return _frames.get(frame) or _frames.keep(frame, frame, frame_bytes(frame))


def intern_stack(frames: Iterable[Frame]) -> Stack:
    stack = tuple(frames)
    known = _stacks.get(stack)
    if known is not None:
        return known
    shared = _SharedStack(map(intern_frame, stack))
    shared._hash = hash(stack)
    return _stacks.keep(shared, shared, 300 + stack_bytes(shared))


def _stack_of_rows(rows: tuple[Any, ...]) -> Stack:
    """A plain tuple equals the frame with the same values."""
    return _stacks.get(rows) or intern_stack(map(Frame._make, rows))
