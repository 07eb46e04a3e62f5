"""Reads the part of a thread's stack that is in use. The helper loads it, so of ours it imports only `machines`."""

from __future__ import annotations

import bisect
import os
import struct
from typing import List, Tuple

from postmortem.probe.native.machines import MACHINE

Pieces = List[Tuple[int, bytes]]

_RED_ZONE = 128
_MOST_STACK_BYTES = 2 << 20
_LARGEST_ALTERNATE_STACK = 64 << 20


class StackMemory:
    def __init__(self, pid: int) -> None:
        self._file = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        with open(f"/proc/{pid}/maps", "rb") as maps:
            self._ends = [int(line[line.index(b"-") + 1 : line.index(b" ")], 16) for line in maps]

    def close(self) -> None:
        os.close(self._file)

    def read(self, pointer: int, thread_pointer: int) -> Pieces:
        start, data = self._read_from(pointer, thread_pointer)
        interrupted = _interrupted_stack(start, data)
        return [(start, data)] + ([self._read_from(interrupted, thread_pointer)] if interrupted else [])

    def _read_from(self, pointer: int, thread_pointer: int) -> tuple[int, bytes]:
        index = bisect.bisect(self._ends, pointer)
        end = self._ends[index] if index < len(self._ends) else pointer
        # glibc keeps its record of a thread at the top of the thread's stack.
        end = min(thread_pointer if pointer < thread_pointer < end else end, pointer + _MOST_STACK_BYTES)
        for start in ((pointer - _RED_ZONE) & ~7, pointer & ~7):
            try:
                return start, os.pread(self._file, end - start, start)
            except (OSError, OverflowError):
                continue
        return pointer, b""


def _interrupted_stack(start: int, data: bytes) -> int | None:
    """For a thread in a signal handler on an alternate stack: where its own stack stands."""
    at = data.find(MACHINE.signal_mark)
    while at >= 0:
        frame = at - MACHINE.signal_mark_at
        if frame >= 0 and at % 8 == 0:
            base, _, size = struct.unpack_from("<3Q", data, frame)
            (pointer,) = struct.unpack_from("<Q", data, frame + MACHINE.signal_sp_at)
            is_on_it = base <= start + _RED_ZONE < start + at < base + size < base + _LARGEST_ALTERNATE_STACK
            if is_on_it and not 0 <= pointer - base < size:
                return int(pointer)
        at = data.find(MACHINE.signal_mark, at + 1)
    return None
