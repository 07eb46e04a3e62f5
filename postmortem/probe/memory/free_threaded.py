"""The stacks of free-threaded Python 3.13, which py-spy cannot read. Its objects have another head than those that
`objects.py` knows, so no variable is read.
"""

from __future__ import annotations

from typing import Any, Iterator

from postmortem.probe.memory import layouts, lines
from postmortem.probe.memory.space import Space, Unreadable

_MINOR = 13
# Where the table at the start of `_PyRuntime` has each offset.
_VERSION, _THREADS, _NEXT, _CURRENT_FRAME, _PTHREAD = 8, 72, 168, 184, 192
_PREVIOUS, _CODE, _INSTRUCTION, _OWNER = 232, 240, 248, 264
_FILE, _QUALIFIED_NAME, _LINE_TABLE, _FIRST_LINE, _BYTECODE = 280, 296, 304, 312, 344
_OWNED_BY_C = 3
_LENGTH, _TEXT_STATE, _BYTES, _ASCII_TEXT, _OTHER_TEXT = 32, 48, 48, 56, 72
_IS_ASCII = 1 << 6
_ENCODINGS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_MOST = 4096


class FreeThreaded:
    def __init__(self, space: Space, runtime: int) -> None:
        self._space, self._runtime = space, runtime

    def is_readable(self) -> bool:
        has_table = self._space.read(self._runtime, 8) == layouts.DEBUG_COOKIE
        is_free = has_table and self._offset(layouts.DEBUG_FREE_THREADED)
        return bool(is_free) and self._offset(_VERSION) >> 16 & 0xFF == _MINOR

    def stacks(self) -> Iterator[tuple[int, list[dict[str, Any]]]]:
        """Each thread's pthread id and frames. One that moves under us is left out."""
        interpreter = self._member(self._runtime, layouts.DEBUG_INTERPRETERS)
        for thread in self._chain(self._member(interpreter, _THREADS), _NEXT):
            try:
                frames = self._chain(self._member(thread, _CURRENT_FRAME), _PREVIOUS)
                rows = [self._row(frame) for frame in frames if self._owner(frame) != _OWNED_BY_C]
            except Unreadable:
                continue
            yield self._member(thread, _PTHREAD), rows

    def _offset(self, at: int) -> int:
        return self._space.word(self._runtime + at)

    def _member(self, struct: int, at: int) -> int:
        return self._space.word(struct + self._offset(at))

    def _owner(self, frame: int) -> int:
        return self._space.number(frame + self._offset(_OWNER), 1)

    def _chain(self, first: int, link: int) -> Iterator[int]:
        for _ in range(_MOST):
            if not first:
                return
            yield first
            first = self._member(first, link)

    def _row(self, frame: int) -> dict[str, Any]:
        space, code = self._space, self._member(frame, _CODE)
        table = self._member(code, _LINE_TABLE)
        line = lines.line_at(
            space.read(table + _BYTES, min(space.word(table + _LENGTH), 1 << 20)),
            space.number(code + self._offset(_FIRST_LINE), 4),
            max(0, self._member(frame, _INSTRUCTION) - code - self._offset(_BYTECODE)),
            _MINOR,
        )
        name, file = (self._text(self._member(code, at)) for at in (_QUALIFIED_NAME, _FILE))
        return {"name": name, "filename": file, "line": line or 0}

    def _text(self, obj: int) -> str:
        state, length = self._space.number(obj + _TEXT_STATE, 1), min(self._space.word(obj + _LENGTH), _MOST)
        width, start = state >> 2 & 7, _ASCII_TEXT if state & _IS_ASCII else _OTHER_TEXT
        return self._space.read(obj + start, length * width).decode(_ENCODINGS.get(width, "latin-1"), "replace")
