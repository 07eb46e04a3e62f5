"""A call on a stack, and the ways to look for one."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, Tuple

from ..knowledge.framework import Mark


class Frame(NamedTuple):
    """A call, without its address or arguments, so that equal stacks compare equal."""

    function: str
    """As printed, qualified or not, but with no list of parameters; `??` where the tool had no name."""
    file: str | None = None
    """The source file, or for a native frame that has none, its library."""
    line: int | None = None
    native: bool = False


Stack = Tuple[Frame, ...]
"""Innermost frame first."""


def last_name(frame: Frame) -> str:
    """`get` for `Queue.get`: py-spy qualifies names in some versions only."""
    return frame.function.rpartition(".")[2]


@lru_cache(maxsize=1 << 14)
def index_of(stack: Stack, mark: Mark) -> int | None:
    """The innermost frame of `stack` that is `mark`."""
    for index, frame in enumerate(stack):
        if last_name(frame) == mark.function and (frame.file or "").endswith(mark.file_end):
            return index
    return None


@lru_cache(maxsize=1 << 14)
def holds(stack: Stack, *marks: Mark) -> bool:
    return any(index_of(stack, mark) is not None for mark in marks)
