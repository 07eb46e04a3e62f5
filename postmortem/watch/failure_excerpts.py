"""The stretches of a job's output that tell of a failure. They are kept when the rest of the middle is not."""

from __future__ import annotations

import mmap
import re
import struct
from collections import Counter
from typing import Iterator

_BYTES_BEFORE, _BYTES_AFTER = 32 << 10, 32 << 10
_ROOM = 4 << 20
_MOST_ALIKE = 8
_WORDS = (
    *(b"Error", b"Exception", b"Fatal ", b"Segmentation fault", b"terminate called", b"Check failed", b"NCCL WARN"),
    *(b"Watchdog caught", b"out of memory", b"Killed", b"core dumped", b"failed (exitcode"),
)
_NUMBER = re.compile(rb"\d+")
_USED = struct.Struct("Q")
_PIECE = struct.Struct("QQ")
"""Where in the output it starts, and its length."""


class FailureExcerpts:
    """They are held in memory that a forked child shares. A message that repeats is kept only a few times."""

    def __init__(self) -> None:
        self.fed = 0
        self._memory = mmap.mmap(-1, _ROOM)
        self._recent = b""
        self._kept_until = self._wanted_until = 0
        self._seen: Counter[bytes] = Counter()

    def feed(self, chunk: bytes) -> None:
        """The output, in its order."""
        window, start, old = self._recent + chunk, self.fed - len(self._recent), len(self._recent)
        self.fed += len(chunk)
        self._keep(window, start, self._kept_until)
        for at in sorted(self._new_failures(window, old)):
            self._wanted_until = start + at + _BYTES_AFTER
            self._keep(window, start, start + at - _BYTES_BEFORE)
        self._recent = window[-_BYTES_BEFORE:]

    def pieces(self) -> Iterator[tuple[int, bytes]]:
        at, used = _USED.size, _USED.unpack_from(self._memory)[0]
        while at < used:
            start, length = _PIECE.unpack_from(self._memory, at)
            at += _PIECE.size + length
            yield start, self._memory[at - length : at]

    def _new_failures(self, window: bytes, old: int) -> Iterator[int]:
        if _USED.unpack_from(self._memory)[0] + _BYTES_AFTER > _ROOM:
            return
        for word in _WORDS:
            at = window.find(word, max(0, old - len(word) + 1))
            while at >= 0:
                end = window.find(b"\n", at) + 1 or len(window)
                message = _NUMBER.sub(b"", window[at : min(end, at + 100)])
                self._seen[message] += 1
                if self._seen[message] <= _MOST_ALIKE:
                    yield at
                at = window.find(word, end)

    def _keep(self, window: bytes, start: int, wanted_from: int) -> None:
        first, last = max(wanted_from, self._kept_until, start), min(self._wanted_until, self.fed)
        used = _USED.unpack_from(self._memory)[0] or _USED.size
        data = window[first - start : max(first, last) - start]
        if data and used + _PIECE.size + len(data) <= _ROOM:
            self._memory[used : used + _PIECE.size + len(data)] = _PIECE.pack(first, len(data)) + data
            _USED.pack_into(self._memory, 0, used + _PIECE.size + len(data))
            self._kept_until = last
