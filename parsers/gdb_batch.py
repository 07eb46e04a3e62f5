"""A short cut for a file that holds one run of `gdb -batch`, or the probe's `gdb.txt`, and nothing else.

It gives what the scanner of gdb's output would, in a fifth of the time.
"""

import re

from postmortem.model.common import ProcessIds, Source
from postmortem.model.stacks import StackDump, Thread
from postmortem.parsers import gdb_frames
from postmortem.parsers.stack_dumps import main_thread_in
from postmortem.schema.index import NATIVE_THREAD

_THREAD = re.compile(NATIVE_THREAD.encode())
_ATTACHING = re.compile(
    rb"(?:(?:\[New LWP \d+\]|\[Thread debugging using libthread_db enabled\]|Using host libthread_db library \S+"
    rb"|0x[0-9a-f]{16} in .*|\d+\t[^ \n]+: No such file or directory\.)\n)*"
)
_DETACHING = re.compile(rb"(?:\[Inferior 1 \(process (\d{1,10})\) detached\]\n)?")
_NEED_CLEANING = (b"\r", b"\x1b", b"\0")


def may_be_one(head: bytes) -> bool:
    return head.startswith((b"\nThread ", b"[New LWP "))


def _has_entities(data: bytes) -> bool:
    return b";" in data and (b"&lt;" in data or b"&amp;" in data)


def dump_in(data: bytes, name: str) -> StackDump | None:
    """None if it holds anything more."""
    if not data.isascii() or any(sign in data for sign in _NEED_CLEANING) or _has_entities(data):
        return None
    position = _ATTACHING.match(data).end()  # type: ignore[union-attr]
    line, threads = data.count(b"\n", 0, position) + 2, dict[int, Thread]()
    while found := _THREAD.match(data, position):
        number, pthread, tid, thread_name, frames = found.groups()
        if threads and int(number) >= next(reversed(threads)):
            return None  # gdb counts down, so this is another process.
        ids = int(tid), int(pthread, 16) if pthread else None, None if thread_name is None else thread_name.decode()
        threads[int(number)] = Thread("native", gdb_frames.parse_block(frames), Source(name, line), *ids)
        position, line = found.end(), line + found[0].count(b"\n")
    end = _DETACHING.fullmatch(data, position)
    if not (threads and end):
        return None
    listed = list(threads.values())
    main = main_thread_in(listed) or threads.get(1)
    pid = int(end[1]) if end[1] else main.tid if main else None
    return StackDump(ProcessIds(pid=pid), listed, Source(name, 1) if data.startswith(b"[") else listed[0].source, "gdb")
