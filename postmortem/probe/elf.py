"""64-bit little-endian ELF files, and where a process has mapped them."""

from __future__ import annotations

import mmap
import os
import struct
import threading
from functools import lru_cache
from typing import Iterator, NamedTuple

PT_LOAD = 1
SHT_NOBITS = 8
EM_X86_64 = 62
EM_AARCH64 = 183

SYMBOL = struct.Struct("<IBBHQQ")
"""Name's offset, info, other, section, address, size."""
_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_CHUNK = 1 << 20
_DELETED = " (deleted)"


class ElfError(ValueError):
    """The file is not an ELF file that we can read."""


class Section(NamedTuple):
    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


class Symbol(NamedTuple):
    address: int
    """As linked: add the load bias."""
    size: int


class Elf:
    """One open file. Threads may share it. Raises `OSError` or `ElfError`."""

    def __init__(self, path: str) -> None:
        self.path = path
        with open(path, "rb") as file:
            if file.read(6) != b"\x7fELF\x02\x01":
                raise ElfError(f"{path} is not a 64-bit little-endian ELF file")
            self.data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._symbols: dict[str, Symbol | None] = {}
        self._lock = threading.Lock()
        try:
            header = _HEADER.unpack_from(self.data)
            self.machine: int = header[2]
            self.segments = self._read_segments(header[5], header[10])
            self.sections = self._read_sections(header[6], header[12], header[13])
        except (struct.error, IndexError, OverflowError) as error:
            raise ElfError(f"{path} is cut off or garbled") from error

    def _read_segments(self, start: int, count: int) -> list[Segment]:
        rows = (_SEGMENT.unpack_from(self.data, start + index * _SEGMENT.size) for index in range(count))
        return [Segment(row[0], row[1], row[2], row[3], row[5], row[6]) for row in rows]

    def _read_sections(self, start: int, count: int, names: int) -> dict[str, Section]:
        rows = [_SECTION.unpack_from(self.data, start + index * _SECTION.size) for index in range(count)]
        sections = (Section(self.string(rows[names][4] + row[0]), *row[1:7]) for row in rows)
        return {section.name: section for section in sections}

    def string(self, offset: int) -> str:
        """The C string at an offset in the file."""
        return self.data[offset : self.data.find(b"\0", offset)].decode("utf-8", "replace")

    def read(self, address: int, size: int) -> bytes:
        """The file's bytes at an address as linked; fewer where its segment ends, none where it has none."""
        for segment in self.segments:
            into = address - segment.address
            if segment.type == PT_LOAD and 0 <= into < segment.file_size:
                return self.data[segment.offset + into : segment.offset + min(into + size, segment.file_size)]
        return b""

    def symbol(self, name: str) -> Symbol | None:
        """The definition of a mangled name, exported or not."""
        with self._lock:
            if name not in self._symbols:
                self._symbols[name] = self.exported(name) or self._search(".symtab", ".strtab", name)
            return self._symbols[name]

    def exported(self, name: str) -> Symbol | None:
        """The definition of a name in `.dynsym` alone. A miss costs next to nothing."""
        if not {".gnu.hash", ".dynsym", ".dynstr"} <= self.sections.keys():
            return self._search(".dynsym", ".dynstr", name)
        try:
            for index in self._hash_chain(name):
                at, _, _, section, address, size = SYMBOL.unpack_from(
                    self.data, self.sections[".dynsym"].offset + index * SYMBOL.size
                )
                if section and self.string(self.sections[".dynstr"].offset + at) == name:
                    return Symbol(address, size)
        except (struct.error, ZeroDivisionError, OverflowError):
            pass
        return None

    def _hash_chain(self, name: str) -> Iterator[int]:
        """The indexes in `.dynsym` of the symbols whose hash is that of `name`."""
        code = 5381
        for byte in name.encode():
            code = (code * 33 + byte) & 0xFFFFFFFF
        table = self.sections[".gnu.hash"].offset
        bucket_count, first, bloom_words = struct.unpack_from("<III", self.data, table)
        buckets = table + 16 + 8 * bloom_words
        (index,) = struct.unpack_from("<I", self.data, buckets + 4 * (code % bucket_count))
        while index >= first and index:
            (link,) = struct.unpack_from("<I", self.data, buckets + 4 * (bucket_count + index - first))
            if link | 1 == code | 1:
                yield index
            if link & 1:
                return
            index += 1

    def _search(self, symbols: str, strings: str, name: str) -> Symbol | None:
        """Finds the name among the strings, then its offset among the symbols: two scans that run in C."""
        table, names = self.sections.get(symbols), self.sections.get(strings)
        if table is None or names is None:
            return None
        for at in self.find(names, name.encode() + b"\0"):
            for row in self.find(table, struct.pack("<I", at & 0xFFFFFFFF)):
                if row % SYMBOL.size == 0 and table.offset + row + SYMBOL.size <= len(self.data):
                    _, _, _, section, address, size = SYMBOL.unpack_from(self.data, table.offset + row)
                    if section:
                        return Symbol(address, size)
        return None

    def find(self, section: Section, needle: bytes) -> Iterator[int]:
        """Each offset within a section at which `needle` stands. What was scanned does not stay resident."""
        end = min(section.offset + section.size, len(self.data))
        for start in range(section.offset, end, _CHUNK):
            chunk = self.data[start : min(start + _CHUNK + len(needle) - 1, end)]
            self.data.madvise(mmap.MADV_DONTNEED, start - start % mmap.PAGESIZE, len(chunk))
            found = chunk.find(needle)
            while found >= 0:
                yield start - section.offset + found
                found = chunk.find(needle, found + 1)


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int


class MappedFile(NamedTuple):
    """A file that a process has mapped."""

    pid: int
    path: str
    """As the process names it, without ` (deleted)`."""
    key: tuple[str, int]
    """Device and inode: equal for the same file in any process."""
    deleted: bool
    mappings: list[Mapping]

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @property
    def executable(self) -> bool:
        return any("x" in mapping.permissions for mapping in self.mappings)

    def routes(self) -> list[str]:
        """The paths by which we may reach it, best first. A file that replaced a deleted one is another file."""
        first = self.mappings[0]
        routes = [f"/proc/{self.pid}/map_files/{first.start:x}-{first.end:x}"]
        if not self.deleted:
            return [f"/proc/{self.pid}/root{self.path}", *routes]
        program = f"/proc/{self.pid}/exe"
        return [program] if os.readlink(program) == self.path + _DELETED else routes

    def regular_route(self) -> str | None:
        """The best of them, unless it is no regular file: opening a device that the job has mapped could disturb it."""
        return next(filter(os.path.isfile, self.routes()), None)


def mapped_files(pid: int) -> list[MappedFile]:
    """In the order of their addresses. Raises `OSError`."""
    with open(f"/proc/{pid}/maps", "rb") as maps:
        return list(_files_in(pid, b"\n".join([line for line in maps.read().split(b"\n") if b" /" in line])))


@lru_cache(maxsize=32)
def _files_in(pid: int, maps: bytes) -> list[MappedFile]:
    """Each reading of a process asks again, and its libraries seldom change."""
    files: dict[tuple[bytes, bytes], MappedFile] = {}
    for span, permissions, offset, device, inode, raw_path in (
        line.split(None, 5) for line in maps.split(b"\n") if line
    ):
        file = files.get((inode, raw_path))
        if file is None:
            path = os.fsdecode(raw_path)
            deleted = path.endswith(_DELETED)
            path = path[: -len(_DELETED)] if deleted else path
            file = files[inode, raw_path] = MappedFile(pid, path, (device.decode(), int(inode)), deleted, [])
        start, end = span.split(b"-")
        file.mappings.append(Mapping(int(start, 16), int(end, 16), permissions.decode(), int(offset, 16)))
    return list(files.values())


_opened: dict[tuple[tuple[str, int], str], Elf] = {}
_opening = threading.Lock()


def open_mapped(file: MappedFile) -> Elf:
    """The one `Elf` of this file for the whole host, so that a symbol is looked up once. Raises as `Elf` does."""
    known = _opened.get((file.key, file.path))
    if known:
        return known
    route = file.regular_route()
    if route is None:
        raise ElfError(f"{file.path} was deleted or cannot be reached")
    elf = Elf(route)
    with _opening:
        return _opened.setdefault((file.key, file.path), elf)


def load_bias(file: MappedFile, elf: Elf) -> int:
    """What to add to an address as linked. The code's mapping decides: a library may be mapped as data too."""
    for mapping in file.mappings:
        for segment in elf.segments if "x" in mapping.permissions else ():
            into = mapping.offset - segment.offset
            if segment.type == PT_LOAD and segment.flags & 1 and -mmap.PAGESIZE < into < segment.file_size:
                return mapping.start - segment.address - into
    raise ElfError(f"{file.path} is not mapped as code")
