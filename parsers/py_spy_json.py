"""`py-spy dump --json`: a list of threads. A file may hold several such lists, and the last may be cut off."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from postmortem.model.common import Gap, Source, Who
from postmortem.model.findings import Finding
from postmortem.model.stacks import Stack, StackDump, Thread
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.dumps import MAX_FRAMES
from postmortem.parsers.interning import Memo, intern_stack
from postmortem.parsers.py_spy import spied_frame

_START = re.compile(rb'\s*\[\s*\{\s*"(?:pid|thread_id|active|frames)"\s*:')
_BETWEEN_THREADS = re.compile(r"[\s,\[\]]*")

_stacks: Memo[tuple[Any, ...], Stack] = Memo(200_000)


def _recognises(head: bytes) -> bool:
    return bool(_START.match(head)) and (b'"owns_gil"' in head or b'"short_filename"' in head)


def _parse(data: bytes, name: str) -> Iterator[Finding]:
    text = data.decode(errors="replace")
    decoder = json.JSONDecoder(strict=False)
    entries: list[tuple[Any, Source]] = []
    start, end, line = 0, 0, 1
    while (between := _BETWEEN_THREADS.match(text, end)) and between.end() < len(text):
        if "[" in between[0]:
            yield from dumps_of(entries)
            entries = []
        line += text.count("\n", start, between.end())
        start = between.end()
        try:
            entry, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            yield Gap(f"The threads in {name} from line {line} on", "the file is cut off or damaged", "Collect again.")
            break
        entries.append((entry, Source(name, line)))
    yield from dumps_of(entries)


def dumps_of(entries: Iterable[tuple[Any, Source]]) -> Iterable[StackDump]:
    """The dumps in one of py-spy's lists, with their threads in the order of its text."""
    dumps: dict[int | None, StackDump] = {}
    for entry, source in entries:
        pid = _typed(entry.get("pid"), int) or None
        dumps.setdefault(pid, StackDump(Who(pid=pid), [], source, "py-spy")).threads.append(_thread(entry, source))
    for dump in dumps.values():
        dump.threads.reverse()
    return dumps.values()


def _thread(entry: dict[str, Any], source: Source) -> Thread:
    frames = (entry.get("frames") or [])[:MAX_FRAMES]
    return Thread(
        "python",
        _stack(frames),
        source,
        tid=_typed(entry.get("os_thread_id"), int),
        pthread=_typed(entry.get("thread_id"), int),
        name=_typed(entry.get("thread_name"), str),
        active=_typed(entry.get("active"), bool),
        owns_gil=_typed(entry.get("owns_gil"), bool),
        locals={index: _locals(frame["locals"]) for index, frame in enumerate(frames) if frame.get("locals")},
    )


def _stack(frames: list[dict[str, Any]]) -> Stack:
    key = tuple([(frame["name"], frame["filename"], frame.get("line"), frame.get("module")) for frame in frames])
    stack = _stacks.get(key)
    if stack is None:
        parsed = (
            spied_frame(_typed(name, str) or "??", _typed(file, str) or "", _typed(line, int), native=bool(module))
            for name, file, line, module in key
        )
        stack = _stacks.keep(key, intern_stack(parsed), len(key) + 1)
    return stack


def _locals(entries: list[dict[str, Any]]) -> dict[str, str]:
    """A local whose value was not read, or was withheld, keeps its place, with py-spy's `?` for a value."""
    ordered = sorted(entries, key=lambda local: not local.get("arg"))
    return {sys.intern(local["name"]): _typed(local.get("repr"), str) or "?" for local in ordered}


def _typed(value: Any, kind: type) -> Any:
    if type(value) is not kind:
        return None
    return value.encode(errors="replace").decode() if isinstance(value, str) and not value.isascii() else value


DOCUMENT = DocumentFormat("py-spy's JSON", _recognises, _parse, max_bytes=64 << 20)
