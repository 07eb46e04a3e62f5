"""Reads a zip that has lost its end, and with it the directory without which `zipfile` opens nothing."""

import struct
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO

_SIGNATURE = b"PK\3\4"
_HEADER = struct.Struct("<4s4xH8xI4xHH")
_MAX_DESCRIPTOR_BYTES = 24


class _Member:
    def __init__(self, file: IO[bytes], deflated: bool, size: int) -> None:
        self._file = file
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS) if deflated else None
        self._left = size

    def read1(self, size: int) -> bytes:
        if not self._inflater:
            block = self._file.read(min(size, self._left))
            self._left -= len(block)
            return block
        while not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(4096)
            if (block := self._inflater.decompress(packed, size)) or not packed:
                return block
        return b""

    def skip(self) -> bool:
        """Go to its end, unless more of it is left than a quick look can pass."""
        for _ in range(64):
            if not self.read1(1 << 20):
                self._file.seek(-len(self._inflater.unused_data) if self._inflater else 0, 1)
                return True
        return False


def salvaged_members(file: IO[bytes]) -> Iterator[tuple[str, _Member]]:
    """Each member that starts before the cut, by its own header."""
    file.seek(0)
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        signature, method, size, name_length, extra_length = _HEADER.unpack(header)
        if signature != _SIGNATURE or method not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            return
        name = file.read(name_length).decode(errors="replace")
        file.seek(extra_length, 1)
        member = _Member(file, method == zipfile.ZIP_DEFLATED, size)
        if not name.endswith("/"):
            yield name, member
        if not member.skip():
            return
        end = file.tell()
        file.seek(end + max(file.read(_MAX_DESCRIPTOR_BYTES + len(_SIGNATURE)).find(_SIGNATURE), 0))
