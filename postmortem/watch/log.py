"""The start and the end of what a job has printed, and from its middle what tells of a failure."""

from __future__ import annotations

import contextlib
import mmap
import os
import stat
import struct
import threading
from typing import Iterable, NamedTuple

from postmortem.watch.failure_excerpts import FailureExcerpts

HEAD_BYTES = 256 << 10
TAIL_BYTES = 2 << 20
_COUNT = struct.Struct("Q")
CUT = "[postmortem left out "
_BLOCK = 1 << 20
_MOST_SEARCHED_AT_ONCE = 1 << 30


class _File(NamedTuple):
    descriptor: int
    start: int
    failures: FailureExcerpts


class JobOutput:
    """What passes through us is kept in memory, which a forked child shares. A file is read where it lies."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _COUNT.size + HEAD_BYTES + TAIL_BYTES)
        self._lock = threading.Lock()
        self._files: dict[tuple[int, int], _File] = {}
        self._failures = FailureExcerpts()

    def append(self, chunk: bytes) -> None:
        with self._lock:
            self._failures.feed(chunk)
            count = self._count()
            while chunk:
                start = _offset(count)
                part = chunk[: len(self._memory) - start]
                self._memory[start : start + len(part)] = part
                count, chunk = count + len(part), chunk[len(part) :]
            _COUNT.pack_into(self._memory, 0, count)

    def follow(self, path: str, from_start: bool) -> bool:
        """Takes in a regular file that the job writes to. False for anything else."""
        try:
            status = os.stat(path)
            if stat.S_ISREG(status.st_mode) and (status.st_dev, status.st_ino) not in self._files:
                file = os.open(path, os.O_RDONLY)
                self._files[status.st_dev, status.st_ino] = _File(
                    file, 0 if from_start else status.st_size, FailureExcerpts()
                )
        except OSError:
            return False
        return stat.S_ISREG(status.st_mode)

    def size(self) -> int:
        return self._count() + sum(os.fstat(file).st_size - start for file, start, _ in self._files.values())

    def texts(self) -> list[str]:
        """One for each source that has anything."""
        count = self._count()
        head, tail = self._memory[_COUNT.size : _offset(HEAD_BYTES)], self._memory[_offset(HEAD_BYTES) :]
        turn = _offset(count) - _offset(HEAD_BYTES)
        tail = tail[turn:] + tail[:turn] if count >= HEAD_BYTES + TAIL_BYTES else tail[: max(0, turn)]
        texts = [_joined([(0, head[:count]), *self._failures.pieces(), (count - len(tail), tail)])]
        for file in self._files.values():
            with contextlib.suppress(OSError):
                texts.append(_joined(_pieces_of(file)))
        return [text for text in texts if text.strip()]

    def _count(self) -> int:
        return int(_COUNT.unpack_from(self._memory)[0])


def _offset(count: int) -> int:
    return _COUNT.size + (count if count < HEAD_BYTES else HEAD_BYTES + (count - HEAD_BYTES) % TAIL_BYTES)


def _pieces_of(file: _File) -> list[tuple[int, bytes]]:
    """Only what has been written since the last time is searched for failures."""
    descriptor, start, failures = file
    end = os.fstat(descriptor).st_size
    if end < start + failures.fed:  # it was rotated
        start, failures = 0, FailureExcerpts()
    for at in range(start + failures.fed, min(end, start + failures.fed + _MOST_SEARCHED_AT_ONCE), _BLOCK):
        failures.feed(os.pread(descriptor, min(_BLOCK, end - at), at))
    later = max(start + HEAD_BYTES, end - TAIL_BYTES)
    head, tail = os.pread(descriptor, HEAD_BYTES, start), os.pread(descriptor, TAIL_BYTES, later)
    return [(0, head), *failures.pieces(), (later - start, tail)]


def _joined(pieces: Iterable[tuple[int, bytes]]) -> str:
    """Each piece has its place in the output.

    Where a part is left out, so are the lines that were cut, as half of a secret would not be recognised.
    """
    text, end = bytearray(), 0
    for start, data in sorted(piece for piece in pieces if piece[1]):
        if start > end:
            whole = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
            partial = len(data.splitlines(keepends=True)[0])
            text[whole:] = f"{CUT}{start + partial - end + len(text) - whole} bytes here]\n".encode()
            end = start + partial
        text += data[end - start :]
        end = max(end, start + len(data))
    return text.replace(b"\0", b"").decode("utf-8", "replace")
