"""A process's address space. It changes as we read it, so every length and walk is bounded."""

from __future__ import annotations

import bisect
import os
import re
import struct

from postmortem.probe.elf import Elf, ElfError, MappedFile, load_bias, mapped_files, open_mapped

_PAGE = 4096
_MOST_PAGES = 8192
_END = 1 << 56


class Unreadable(Exception):
    """Memory does not hold what we expected there. The message says what, for a gap."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Unreadable(otherwise)


class Library:
    """A library or program, where one process has loaded it."""

    def __init__(self, file: MappedFile) -> None:
        self.elf: Elf = open_mapped(file)
        self.bias = load_bias(file, self.elf)

    def exported(self, name: str) -> int | None:
        symbol = self.elf.exported(name)
        return self.bias + symbol.address if symbol else None

    def section(self, name: str) -> int | None:
        found = self.elf.sections.get(name)
        return self.bias + found.address if found else None

    def address(self, name: str) -> int | None:
        """Of any symbol. The first search for one that is not exported scans the library's names."""
        symbol = self.elf.symbol(name)
        return self.bias + symbol.address if symbol else None


class Space:
    """One reading. A page is fetched once, so a reading agrees with itself until `forget`."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.files = mapped_files(pid)
        # A stray pointer must not make us touch an accelerator's registers.
        self._devices = sorted(
            (mapping.start, mapping.end)
            for file in self.files
            if file.path.startswith(("/dev/", "/sys/")) and not file.path.startswith(("/dev/shm/", "/dev/zero"))
            for mapping in file.mappings
        )
        self._libraries: dict[str, Library | None] = {}
        self._pages: dict[int, bytes] = {}
        self._fd = os.open(f"/proc/{pid}/mem", os.O_RDONLY)

    def close(self) -> None:
        os.close(self._fd)

    def forget(self) -> None:
        self._pages.clear()

    def library(self, pattern: str) -> Library | None:
        """The loaded library whose file name starts with a match."""
        if pattern not in self._libraries:
            files = (file for file in self.files if re.match(pattern, file.name) and file.executable)
            self._libraries[pattern] = next(map(Library, files), None)
        return self._libraries[pattern]

    def program(self) -> Library | None:
        path = os.readlink(f"/proc/{self.pid}/exe")
        for file in self.files:
            if path in (file.path, file.path + " (deleted)"):
                try:
                    return Library(file)
                except ElfError:
                    break
        return None

    def fetch(self, address: int, size: int) -> bytes:
        """The bytes as they are now, in one call."""
        require(_PAGE <= address < _END and 0 <= size <= _PAGE * _MOST_PAGES, "a pointer or a length is out of range")
        below = bisect.bisect_left(self._devices, (address + size, 0))
        require(not below or self._devices[below - 1][1] <= address, "a pointer leads into a device's memory")
        try:
            data = os.pread(self._fd, size, address)
        except OSError as error:
            raise Unreadable("a pointer leads to no memory") from error
        require(len(data) == size, "the memory ended, or the process did")
        return data

    def read(self, address: int, size: int) -> bytes:
        into = address % _PAGE
        if not 0 <= size <= _PAGE:
            return self.fetch(address, size)
        page = self._pages.get(address - into)
        if page is None:
            if len(self._pages) >= _MOST_PAGES:
                self.forget()
            page = self._pages[address - into] = self.fetch(address - into, _PAGE)
        if into + size <= _PAGE:
            return page[into : into + size]
        return page[into:] + self.read(address - into + _PAGE, into + size - _PAGE)

    def number(self, address: int, size: int = 8) -> int:
        """Signed."""
        return int.from_bytes(self.read(address, size), "little", signed=True)

    def word(self, address: int) -> int:
        into = address % _PAGE
        page = self._pages.get(address - into)
        data = page[into : into + 8] if page and into <= _PAGE - 8 else self.read(address, 8)
        return int.from_bytes(data, "little")

    def words(self, address: int, count: int) -> tuple[int, ...]:
        require(count >= 0, "a length is negative")
        data = self.read(address, 8 * count) if count else b""
        return struct.unpack(f"<{count}Q", data)

    def c_string(self, address: int, most: int = 256) -> str:
        """Cut off at `most` bytes."""
        data = b""
        while len(data) < most and b"\0" not in data:
            at = address + len(data)
            data += self.read(at, min(most - len(data), _PAGE - at % _PAGE))
        return data.partition(b"\0")[0].decode("utf-8", "replace")
