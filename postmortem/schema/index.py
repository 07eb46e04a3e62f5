"""`index.json`: the files of a host's processes once more, in one, with each distinct stack once.

It only makes a report on many hosts faster. It says nothing that those files do not, and is ignored if they change.
"""

from __future__ import annotations

import json
import re
from typing import Any

from postmortem.schema import capture, memory, variables
from postmortem.schema.layout import FORMAT_VERSION

FILE = "index.json"
KIND = "index"

NATIVE_THREAD = (
    r"\nThread (?P<number>\d{1,7}) \((?:Thread 0x(?P<pthread>[0-9a-f]{1,16}) \()?LWP (?P<tid>\d{1,10})(?(pthread)\))"
    r'(?: "(?P<name>.{0,64})")?\):\n(?P<frames>(?:#\d.*\n)+)(?:(?:Backtrace stopped|\(More stack frames).*\n)?'
)
"""One thread of `gdb.txt`."""

_COPIED = (capture.PROCESS, capture.STATE, memory.FILE, variables.FILE)
_NATIVE_THREAD = re.compile(NATIVE_THREAD)
_ADDRESS = re.compile(r"^(#\d+ +)0x[0-9a-f]+ in ", re.MULTILINE)
_OF_A_PYTHON_THREAD = ("pid", "thread_id", "os_thread_id", "thread_name", "active", "owns_gil")


class Index:
    def __init__(self) -> None:
        self._files: dict[str, str] = {}
        self._python_stacks: dict[tuple[tuple[Any, ...], ...], int] = {}
        self._native_stacks: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._files)

    def add(self, name: str, data: bytes) -> None:
        """Takes a file of the capture. One that is of no process, or not in its usual form, is left out."""
        self._files.pop(name, None)
        try:
            entry = self._entry(name.rpartition("/")[2], data) if name.startswith("pid-") else None
        except (ValueError, LookupError, TypeError):
            return
        if entry:
            self._files[name] = _compact({"size": len(data), **entry})

    def encode(self) -> bytes:
        """A stack a line, and a file a line."""
        python, native = (",\n".join(map(_compact, stacks)) for stacks in (self._python_stacks, self._native_stacks))
        files = ",\n".join(f"{_compact(name)}:{entry}" for name, entry in self._files.items())
        return (
            f'{{"postmortem": "{KIND}", "format": {FORMAT_VERSION},\n'
            f'"python_stacks": [\n{python}\n],\n"native_stacks": [\n{native}\n],\n"files": {{\n{files}\n}}}}\n'
        ).encode()

    def _entry(self, file: str, data: bytes) -> dict[str, Any] | None:
        if file == capture.PYTHON_STACKS:
            return {"python": self._python_threads(data)}
        if file == capture.NATIVE_STACKS:
            return {"native": self._native_threads(data.decode())}
        return {"content": json.loads(data)} if file in _COPIED else None

    def _python_threads(self, data: bytes) -> list[dict[str, Any]]:
        lines = [number for number, line in enumerate(data.split(b"\n"), 1) if line.startswith(b' {"')]
        threads = json.loads(data)
        if len(lines) != len(threads):
            raise ValueError("its threads do not begin a line each")
        return [{"line": line, **self._python_thread(thread)} for line, thread in zip(lines, threads)]

    def _python_thread(self, thread: dict[str, Any]) -> dict[str, Any]:
        frames = thread["frames"]
        return {
            **{key: thread.get(key) for key in _OF_A_PYTHON_THREAD},
            "stack": self._python_stacks.setdefault(_frame_rows(frames), len(self._python_stacks)),
            "locals": {at: locals_of(frame["locals"]) for at, frame in enumerate(frames) if frame.get("locals")},
        }

    def _native_threads(self, text: str) -> list[dict[str, Any]]:
        threads, position, line = [], 0, 1
        while position < len(text):
            found = _NATIVE_THREAD.match(text, position)
            if not found:
                raise ValueError("it holds more than threads and their frames")
            number, pthread, tid, name, frames = found.groups()
            stack = self._native_stacks.setdefault(_ADDRESS.sub(r"\1", frames), len(self._native_stacks))
            ids = {"number": int(number), "pthread": pthread and int(pthread, 16), "tid": int(tid), "name": name}
            threads.append({"line": line + 1, **ids, "stack": stack})
            position, line = found.end(), line + found[0].count("\n")
        return threads


def _frame_rows(frames: list[dict[str, Any]]) -> tuple[tuple[Any, ...], ...]:
    """Each frame's name, file, line and module, from py-spy's list."""
    return tuple([(frame["name"], frame["filename"], frame.get("line"), frame.get("module")) for frame in frames])


def locals_of(entries: list[dict[str, Any]]) -> dict[str, str]:
    """A frame's, from py-spy's list, arguments first. One whose value was not read, or was withheld, has `?`."""
    ordered = sorted(entries, key=lambda local: not local.get("arg"))
    return {local["name"]: local.get("repr") or "?" for local in ordered}


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
