"""`py-spy dump --json`: a list of threads. A file may hold several such lists, and the last may be cut off."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
from msgspec import Raw, Struct, convert
from msgspec.structs import asdict

from postmortem.activity.frames import Stack
from postmortem.model.common import Gap, ProcessIds, Source, merged
from postmortem.model.findings import Finding
from postmortem.model.stacks import StackDump, Thread
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.headings import heading_above
from postmortem.parsers.interning import Memo, intern_stack
from postmortem.parsers.json_lists import items
from postmortem.parsers.json_text import decoded
from postmortem.parsers.py_spy import spied_frame
from postmortem.parsers.stack_dumps import MAX_FRAMES
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner
from postmortem.schema.index import locals_of

_START = re.compile(rb'\s*\[\s*\{\s*"(?:pid|thread_id|active|frames)"\s*:')
_MAX_PASTED_CHARACTERS = 4 << 20


class _Local(Struct, frozen=True):
    name: str
    arg: Any = None
    repr: Any = None


class _Frame(Struct, frozen=True):
    name: Any
    filename: Any
    line: Any = None
    module: Any = None
    locals: tuple[_Local, ...] | None = None


class _Entry(Struct):
    """One thread. A value of the wrong type, as a hand may have left it, costs only itself."""

    pid: Any = None
    thread_id: Any = None
    os_thread_id: Any = None
    thread_name: Any = None
    active: Any = None
    owns_gil: Any = None
    frames: tuple[_Frame, ...] | None = None


_Locals = dict[int, dict[str, str]]
_Listed = list[tuple[_Entry, Source]]

_stacks: Memo[tuple[Any, ...], Stack] = Memo(200_000)
_known_frames: Memo[tuple[_Frame, ...], tuple[Stack, _Locals]] = Memo(20_000)


def _recognises(head: bytes) -> bool:
    return bool(_START.match(head)) and (b'"owns_gil"' in head or b'"short_filename"' in head)


def _parse(data: bytes, name: str) -> Iterator[Finding]:
    threads = _whole_list(data, name)
    for item in () if threads else items(data.decode(errors="replace"), name):
        if isinstance(item, Gap):
            yield item
            continue
        if item.opens_list:
            yield from _dumps(threads)
            threads = []
        threads.append((convert(item.value, _Entry), item.source))
    yield from _dumps(threads)


def _whole_list(data: bytes, name: str) -> _Listed:
    """A short cut for a file that holds one list, unharmed. Empty for any other."""
    threads: _Listed = []
    start, end, line = 0, 0, 1
    try:
        for text in map(bytes, msgspec.json.decode(data, type=list[Raw])):
            previous, start = start, data.index(b"{", end)
            line, end = line + data.count(b"\n", previous, start), start + len(text)
            threads.append((decoded(text, _Entry), Source(name, line)))
    except (ValueError, RecursionError):
        return []
    return threads


def _dumps(threads: _Listed) -> Iterable[StackDump]:
    """The dumps in one of py-spy's lists, with their threads in the order of its text."""
    dumps: dict[int | None, StackDump] = {}
    for entry, source in threads:
        pid = _typed(entry.pid, int) or None
        if pid not in dumps:
            dumps[pid] = StackDump(ProcessIds(pid=pid), [], source, "py-spy")
        dumps[pid].threads.append(_thread(entry, source))
    for dump in dumps.values():
        dump.threads.reverse()
    return dumps.values()


def _thread(entry: _Entry, source: Source) -> Thread:
    stack, variables = _stack_and_locals((entry.frames or ())[:MAX_FRAMES])
    return Thread(
        "python",
        stack,
        source,
        tid=_typed(entry.os_thread_id, int),
        pthread=_typed(entry.thread_id, int),
        name=_typed(entry.thread_name, str),
        active=_typed(entry.active, bool),
        owns_gil=_typed(entry.owns_gil, bool),
        locals=variables,
    )


def _stack_and_locals(frames: tuple[_Frame, ...]) -> tuple[Stack, _Locals]:
    known = _known_frames.get(frames)
    if known is None:
        stack = stack_of(tuple([(frame.name, frame.filename, frame.line, frame.module) for frame in frames]))
        variables = {index: _locals(frame.locals) for index, frame in enumerate(frames) if frame.locals}
        known = _known_frames.keep(frames, (stack, variables), len(frames) + 1)
    return known


def stack_of(key: tuple[tuple[Any, ...], ...]) -> Stack:
    """From each frame's name, file, line and module."""
    stack = _stacks.get(key)
    if stack is None:
        parsed = (
            spied_frame(_typed(name, str) or "??", _typed(file, str) or "", _typed(line, int), native=bool(module))
            for name, file, line, module in key
        )
        stack = _stacks.keep(key, intern_stack(parsed), len(key) + 1)
    return stack


@lru_cache(maxsize=4096)
def _locals(entries: tuple[_Local, ...]) -> dict[str, str]:
    stated = locals_of([asdict(entry) for entry in entries])
    return {sys.intern(_typed(name, str)): _typed(value, str) or "?" for name, value in stated.items()}


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        return None
    return value.encode(errors="replace").decode() if isinstance(value, str) and not value.isascii() else value


class PastedJsonScanner(Scanner):
    """The same among other text, as py-spy lays it out: one key a line."""

    triggers = ('"thread_id":',)

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._lines: list[Line] = []
        self._size = 0
        self._who = ProcessIds()
        self._last_line = 0

    def feed(self, line: Line) -> Follow | None:
        if not self._lines:
            above = list(islice(self.log.before(), 3))[::-1]
            if [each.text.strip()[:6] for each in above] != ["[", "{", '"pid":']:
                return None
            self._lines, self._who = above, merged(line.who, heading_above(self.log, above[0], self._last_line))
        elif line.stream != self._lines[0].stream:
            return None
        text = line.text.strip()
        if text.startswith(('"', "{", "}", "]")) and self._size < _MAX_PASTED_CHARACTERS:
            self._lines.append(line)
            self._size += 100 + len(text)
            self._last_line = line.number
            return Follow.STREAM
        self.finish()
        return None

    def finish(self) -> None:
        lines, self._lines, self._size = self._lines, [], 0
        # What was pasted may have been edited by hand into any shape.
        with suppress(ValueError, TypeError):
            for dump in _parse("\n".join(line.text for line in lines).encode(), self.log.name):
                if isinstance(dump, StackDump):
                    dump.who, dump.source = merged(dump.who, self._who), lines[0].source
                    for thread in dump.threads:
                        thread.source = lines[(thread.source.line or 1) - 1].source
                    self.log.emit(dump)


SCANNER = PastedJsonScanner
DOCUMENT = DocumentFormat("py-spy's JSON", _recognises, _parse, max_bytes=64 << 20)
