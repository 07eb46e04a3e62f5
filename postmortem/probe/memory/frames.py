"""Python's frames in another process: those that threads stand in, and those of a traceback."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from postmortem.probe.memory import lines
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.memory.space import Unreadable
from postmortem.schema.memory import StoredFrame

_MOST_FRAMES = 1024
_OUTERMOST_FRAMES = 128
_DEEPEST = 200_000
_MOST_VARIABLES = 2000
_OLD_VARIABLE_NAMES = (72, 88, 80)  # up to 3.10: locals, cells and free variables, in the order of their slots
_VARIABLE_NAMES = 96
_OLD_LINE_TABLE, _LINE_TABLE = 120, 136
_OLD_INSTRUCTION = {8: (104, 1), 9: (104, 1), 10: (96, 2)}
"""Where a frame has the number of its instruction, and how many bytes that counts."""
_INSTRUCTION = 56
_BYTECODE = {11: 184, 12: 192, 13: 200, 14: 208}
_LONGEST_TABLE = 1 << 20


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

    @property
    def line(self) -> int | None:
        """Where it stands now."""
        return self.line_at(self.offset)

    @property
    def offset(self) -> int:
        """Of its instruction, in bytes."""
        space, minor = self.python.space, self.python.layout.minor
        if minor in _OLD_INSTRUCTION:
            at, size = _OLD_INSTRUCTION[minor]
            return max(0, space.number(self.address + at, 4)) * size
        return max(0, space.word(self.address + _INSTRUCTION) - self.code - _BYTECODE[minor])

    def line_at(self, offset: int) -> int | None:
        space, layout = self.python.space, self.python.layout
        table = space.word(self.code + (_LINE_TABLE if layout.minor >= 11 else _OLD_LINE_TABLE))
        data = space.read(table + 32, min(space.word(table + 16), _LONGEST_TABLE))
        return lines.line_at(data, space.number(self.code + layout.code_first_line, 4), offset, layout.minor)

    def stored(self, line: int | None) -> StoredFrame:
        return {"function": self.function, "file": self.file, "line": line}

    def variable_names(self) -> list[int]:
        lists = (_VARIABLE_NAMES,) if self.python.layout.minor >= 11 else _OLD_VARIABLE_NAMES
        return [name for at in lists for name in self.python.sequence(self.python.space.word(self.code + at))]

    def variable(self, name: str) -> int:
        return self.variables().get(name, 0)

    def variables(self) -> dict[str, int]:
        """Those that are bound. The top level of the script has its globals."""
        python, space = self.python, self.python.space
        if self.function == "<module>":
            script = python.items(python.module_dict(python.module("__main__")))
            ours = python.text(python.module("__main__", "__file__")) == self.file
            return {python.text(name) or "": value for name, value in script[-_MOST_VARIABLES:] if ours}
        names = self.variable_names()[:_MOST_VARIABLES]
        values = map(untag, space.words(self.address + python.layout.frame_locals, len(names)))
        return {python.text(name) or "": python.uncell(value) for name, value in zip(names, values) if value}


class Stack(NamedTuple):
    pthread: int
    frames: list[LiveFrame]
    """Innermost first."""
    left_out: int = 0
    """How many frames of a very deep one are missing from its middle."""


def untag(reference: int) -> int:
    """From 3.14 on, the low bits of a frame's references are flags."""
    return reference & ~7


def frame_at(python: Interpreter, address: int) -> LiveFrame | None:
    """None for the interpreter's own shims, which run no code of Python's."""
    code = untag(python.space.word(address + python.layout.frame_code))
    return LiveFrame(python, address, code) if python.type_name(code) == "code" else None


def thread_stacks(python: Interpreter) -> Iterator[Stack]:
    """A thread that moves under us is left out."""
    for thread in python.thread_states():
        try:
            stack = _stack(python, thread)
        except Unreadable:
            stack = Stack(0, [])
        if stack.frames:
            yield stack


def _stack(python: Interpreter, thread: int) -> Stack:
    space, layout = python.space, python.layout
    address = space.word(thread + layout.current_frame)
    if layout.minor in (11, 12):
        address = space.word(address + (8 if layout.minor == 11 else 0))
    addresses: dict[int, None] = {}
    while address and address not in addresses and len(addresses) < _DEEPEST:
        addresses[address] = None
        address = space.word(address + layout.frame_previous)
    kept, left_out = list(addresses), max(0, len(addresses) - _MOST_FRAMES)
    innermost = _MOST_FRAMES - _OUTERMOST_FRAMES
    del kept[innermost : innermost + left_out]
    frames = (frame_at(python, each) for each in kept)
    real = [frame for frame in frames if frame and frame.function != "<interpreter trampoline>"]
    return Stack(space.word(thread + layout.pthread), real, left_out)


def traceback_of(python: Interpreter, exception: int) -> list[tuple[LiveFrame, int | None]]:
    """Innermost first, each with its line."""
    space = python.space
    entry = space.word(exception + python.layout.exception_traceback)
    frames: list[tuple[LiveFrame, int | None]] = []
    for _ in range(_MOST_FRAMES):
        if python.type_name(entry) != "traceback":
            break
        address = space.word(entry + 24)
        frame = frame_at(python, space.word(address + 24) if python.layout.minor >= 11 else address)
        line = space.number(entry + 36, 4)
        if frame:
            frames.append((frame, line if line >= 0 else frame.line_at(space.number(entry + 32, 4))))
        entry = space.word(entry + 16)
    return frames[::-1]
