"""Python's frames in another process: those that threads stand in, and those of a traceback."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.memory.space import Unreadable

_MOST_THREADS = 4096
_MOST_FRAMES = 1024
_MOST_VARIABLES = 2000
_THREAD_NEXT = 8
_OLD_VARIABLE_NAMES = (72, 88, 80)  # up to 3.10: locals, cells and free variables, in the order of their slots
_VARIABLE_NAMES, _LINE_TABLE = 96, 136


class LiveFrame(NamedTuple):
    python: Interpreter
    address: int
    code: int

    @property
    def function(self) -> str:
        return self.python.text(self.python.space.word(self.code + self.python.layout.code_file + 8)) or ""

    @property
    def file(self) -> str:
        return self.python.text(self.python.space.word(self.code + self.python.layout.code_file)) or ""

    def variable(self, name: str) -> int:
        return self.variables().get(name, 0)

    def variables(self) -> dict[str, int]:
        """Those that are bound. The top level of the script has its globals."""
        python, space = self.python, self.python.space
        if self.function == "<module>":
            script = python.items(python.module_dict(python.module("__main__")))
            ours = python.text(python.module("__main__", "__file__")) == self.file
            return {python.text(name) or "": value for name, value in script[-_MOST_VARIABLES:] if ours}
        lists = (_VARIABLE_NAMES,) if python.layout.minor >= 11 else _OLD_VARIABLE_NAMES
        names = [name for at in lists for name in python.sequence(space.word(self.code + at))][:_MOST_VARIABLES]
        values = map(_untag, space.words(self.address + python.layout.frame_locals, len(names)))
        return {python.text(name) or "": python.uncell(value) for name, value in zip(names, values) if value}


class Stack(NamedTuple):
    pthread: int
    frames: list[LiveFrame]
    """Innermost first."""


def _untag(reference: int) -> int:
    """From 3.14 on, the low bits of a frame's references are flags."""
    return reference & ~7


def _frame(python: Interpreter, address: int) -> LiveFrame | None:
    """None for the interpreter's own shims, which run no code of Python's."""
    code = _untag(python.space.word(address + python.layout.frame_code))
    return LiveFrame(python, address, code) if python.type_name(code) == "code" else None


def thread_stacks(python: Interpreter) -> Iterator[Stack]:
    """A thread that moves under us is left out."""
    thread = python.space.word(python.state + python.layout.threads)
    for _ in range(_MOST_THREADS):
        if not thread:
            return
        try:
            stack = _stack(python, thread)
        except Unreadable:
            stack = []
        if stack:
            yield Stack(python.space.word(thread + python.layout.pthread), stack)
        thread = python.space.word(thread + _THREAD_NEXT)


def _stack(python: Interpreter, thread: int) -> list[LiveFrame]:
    space, layout = python.space, python.layout
    address = space.word(thread + layout.current_frame)
    if layout.minor in (11, 12):
        address = space.word(address + (8 if layout.minor == 11 else 0))
    frames: list[LiveFrame | None] = []
    while address and len(frames) < _MOST_FRAMES:
        frames.append(_frame(python, address))
        address = space.word(address + layout.frame_previous)
    return [frame for frame in frames if frame and frame.function != "<interpreter trampoline>"]


def traceback_of(python: Interpreter, exception: int) -> list[tuple[LiveFrame, int | None]]:
    """Innermost first, each with its line."""
    space = python.space
    entry = space.word(exception + python.layout.exception_traceback)
    frames: list[tuple[LiveFrame, int | None]] = []
    for _ in range(_MOST_FRAMES):
        if python.type_name(entry) != "traceback":
            break
        address = space.word(entry + 24)
        frame = _frame(python, space.word(address + 24) if python.layout.minor >= 11 else address)
        line = space.number(entry + 36, 4)
        if frame:
            frames.append((frame, line if line >= 0 else _line_at(frame, space.number(entry + 32, 4))))
        entry = space.word(entry + 16)
    return frames[::-1]


def _line_at(frame: LiveFrame, offset: int) -> int | None:
    """Newer tracebacks hold just the instruction's offset; the code's table of locations gives its line."""
    space, layout = frame.python.space, frame.python.layout
    if layout.minor < 11:
        return None
    table = space.word(frame.code + _LINE_TABLE)
    data = space.read(table + 32, min(space.word(table + 16), 1 << 20))
    line = space.number(frame.code + layout.code_first_line, 4)
    for at, head in enumerate(data):
        if head & 0x80:
            form = head >> 3 & 15
            line += _signed_varint(data[at + 1 : at + 7]) if form in (13, 14) else form - 10 if form in (11, 12) else 0
            offset -= 2 * ((head & 7) + 1)
            if offset < 0:
                return None if form == 15 else line
    return None


def _signed_varint(data: bytes) -> int:
    value = 0
    for index, byte in enumerate(data):
        value |= (byte & 63) << 6 * index
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
