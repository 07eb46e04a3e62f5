"""The frames of a suspended coroutine and of all that it awaits, on CPython 3.10 to 3.14."""

from __future__ import annotations

from postmortem.probe.memory.frames import LiveFrame, frame_at, untag
from postmortem.probe.memory.interpreter import Interpreter

OLDEST_MINOR = 10
_WITH_A_FRAME = ("coroutine", "generator", "async_generator")
_WRAPPERS = ("coroutine", "generator", "anext_awaitable")
"""Parts of the names of the types that only pass a wait on, such as Cython's coroutines and `async_generator_asend`."""
_INLINE_FRAME = {11: 80, 12: 72, 13: 72, 14: 72}
_DEEPEST = 200
_MOST_OPERANDS = 64


def is_awaitable(python: Interpreter, obj: int) -> bool:
    return any(part in python.type_name(obj) for part in _WRAPPERS)


def stack_of(python: Interpreter, coroutine: int) -> list[LiveFrame]:
    """Innermost first. A coroutine keeps what it awaits on top of its operands."""
    frames = []
    for _ in range(_DEEPEST):
        if not is_awaitable(python, coroutine):
            break
        frame = frame_of(python, coroutine)
        if frame:
            frames.append(frame)
        held = operands(frame)[-1:] if frame else python.fields(coroutine)
        coroutine = next((each for each in held if is_awaitable(python, each)), 0)
    return frames[::-1]


def frame_of(python: Interpreter, coroutine: int) -> LiveFrame | None:
    """None for a wrapper, and for a coroutine that has ended."""
    if python.type_name(coroutine) not in _WITH_A_FRAME:
        return None
    minor = python.layout.minor
    address = python.space.word(coroutine + 16) if minor == 10 else coroutine + _INLINE_FRAME[minor]
    has_code = address and python.is_object(untag(python.space.word(address + python.layout.frame_code)))
    return frame_at(python, address) if has_code else None


def operands(frame: LiveFrame) -> list[int]:
    """What a suspended frame holds above its variables, the top last. The top of a running one is not kept."""
    python, space, minor = frame.python, frame.python.space, frame.python.layout.minor
    if minor == 10:
        start = space.word(frame.address + 64)
        end = start + 8 * space.number(frame.address + 80, 4)
    else:
        variables = frame.address + python.layout.frame_locals
        start = variables + 8 * len(frame.variable_names())
        end = space.word(frame.address + 64) if minor >= 14 else variables + 8 * space.number(frame.address + 64, 4)
    count = (end - start) // 8
    words = map(untag, space.words(start, count)) if 0 < count <= _MOST_OPERANDS else ()
    return list(filter(python.is_object, words))
