"""`py-spy dump --json`: a list of threads. A file may hold several such lists, and the last may be cut off."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from postmortem.activity.frames import Stack
from postmortem.model.common import Gap, ProcessIds, Source, merged
from postmortem.model.findings import Finding
from postmortem.model.stacks import StackDump, Thread
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.headings import heading_above
from postmortem.parsers.interning import Memo, intern_stack
from postmortem.parsers.json_lists import Item, items
from postmortem.parsers.py_spy import spied_frame
from postmortem.parsers.stack_dumps import MAX_FRAMES
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner
from postmortem.schema.index import frame_rows, locals_of

_START = re.compile(rb'\s*\[\s*\{\s*"(?:pid|thread_id|active|frames)"\s*:')
_MAX_PASTED_CHARACTERS = 4 << 20

_stacks: Memo[tuple[Any, ...], Stack] = Memo(200_000)
_known_locals: Memo[tuple[Any, ...], dict[str, str]] = Memo(20_000)


def _recognises(head: bytes) -> bool:
    return bool(_START.match(head)) and (b'"owns_gil"' in head or b'"short_filename"' in head)


def _parse(data: bytes, name: str) -> Iterator[Finding]:
    threads: list[Item] = []
    for item in items(data.decode(errors="replace"), name):
        if isinstance(item, Gap):
            yield item
            continue
        if item.opens_list:
            yield from _dumps(threads)
            threads = []
        threads.append(item)
    yield from _dumps(threads)


def _dumps(threads: list[Item]) -> Iterable[StackDump]:
    """The dumps in one of py-spy's lists, with their threads in the order of its text."""
    dumps: dict[int | None, StackDump] = {}
    for entry, source, _ in threads:
        pid = _typed(entry.get("pid"), int) or None
        dumps.setdefault(pid, StackDump(ProcessIds(pid=pid), [], source, "py-spy")).threads.append(
            _thread(entry, source)
        )
    for dump in dumps.values():
        dump.threads.reverse()
    return dumps.values()


def _thread(entry: dict[str, Any], source: Source) -> Thread:
    frames = (entry.get("frames") or [])[:MAX_FRAMES]
    return Thread(
        "python",
        stack_of(frame_rows(frames)),
        source,
        tid=_typed(entry.get("os_thread_id"), int),
        pthread=_typed(entry.get("thread_id"), int),
        name=_typed(entry.get("thread_name"), str),
        active=_typed(entry.get("active"), bool),
        owns_gil=_typed(entry.get("owns_gil"), bool),
        locals={index: _locals(frame["locals"]) for index, frame in enumerate(frames) if frame.get("locals")},
    )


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


def _locals(entries: list[dict[str, Any]]) -> dict[str, str]:
    key = tuple([(local["name"], local.get("arg"), local.get("repr")) for local in entries])
    known = _known_locals.get(key)
    if known is None:
        names = {sys.intern(name): _typed(value, str) or "?" for name, value in locals_of(entries).items()}
        known = _known_locals.keep(key, names, len(key))
    return known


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
        with suppress(AttributeError, KeyError, TypeError):
            for dump in _parse("\n".join(line.text for line in lines).encode(), self.log.name):
                if isinstance(dump, StackDump):
                    dump.who, dump.source = merged(dump.who, self._who), lines[0].source
                    for thread in dump.threads:
                        thread.source = lines[(thread.source.line or 1) - 1].source
                    self.log.emit(dump)


SCANNER = PastedJsonScanner
DOCUMENT = DocumentFormat("py-spy's JSON", _recognises, _parse, max_bytes=64 << 20)
