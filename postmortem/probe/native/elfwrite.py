"""Writes the two kinds of ELF file that we hand to gdb: a core, and a library of sections alone."""

from __future__ import annotations

import struct
from typing import NamedTuple, Sequence

from postmortem.probe import elf
from postmortem.probe.native.machines import MACHINE

_HEADER = struct.Struct("<4sBBB9xHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_NOTE = struct.Struct("<III8s")
_THREAD_STATUS = struct.Struct(f"<32xI76x{MACHINE.registers}Q8x")
_ET_DYN, _ET_CORE = 3, 4
_PT_NOTE, _NT_PRSTATUS = 4, 1
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB = 1, 2, 3
SHF_ALLOC, SHF_EXECINSTR = 2, 4


class NewSection(NamedTuple):
    name: str
    type: int
    data: bytes = b""
    flags: int = 0
    address: int = 0
    empty_size: int = 0
    """The size of a section that has no bytes in the file."""
    link: int = 0
    info: int = 0


def _header(kind: int, segments: int, sections: int) -> bytes:
    """Either table follows the header at once, and the last section holds the names."""
    tables = (_HEADER.size * bool(segments), _HEADER.size * bool(sections))
    sizes = (_HEADER.size, _SEGMENT.size, segments, _SECTION.size, sections, max(0, sections - 1))
    return _HEADER.pack(b"\x7fELF", 2, 1, 1, kind, MACHINE.elf_number, 1, 0, *tables, 0, *sizes)


def core(threads: Sequence[Sequence[int]], memory: Sequence[tuple[int, bytes]]) -> list[bytes]:
    """The threads, given as their registers, are numbered from 1."""
    notes = b"".join(
        _NOTE.pack(5, _THREAD_STATUS.size, _NT_PRSTATUS, b"CORE")
        + _THREAD_STATUS.pack(number, *registers[: MACHINE.registers])
        for number, registers in enumerate(threads, 1)
    )
    offset = _HEADER.size + _SEGMENT.size * (1 + len(memory))
    table = [_SEGMENT.pack(_PT_NOTE, 0, offset, 0, 0, len(notes), 0, 4)]
    offset += len(notes)
    for address, data in memory:
        table.append(_SEGMENT.pack(elf.PT_LOAD, 6, offset, address, 0, len(data), len(data), 1))
        offset += len(data)
    return [_header(_ET_CORE, len(table), 0), *table, notes, *(data for _, data in memory)]


def library(sections: Sequence[NewSection]) -> list[bytes]:
    """The sections are numbered from 1."""
    names = b"".join(b"\0" + section.name.encode() for section in sections) + b"\0.shstrtab\0"
    sections = [*sections, NewSection(".shstrtab", SHT_STRTAB, names)]
    offset, name_at = _HEADER.size + _SECTION.size * (1 + len(sections)), 1
    table, bodies = [bytes(_SECTION.size)], []
    for section in sections:
        place = (section.flags, section.address, offset, len(section.data) or section.empty_size)
        row_size = elf.SYMBOL.size if section.type == SHT_SYMTAB else 0
        table.append(_SECTION.pack(name_at, section.type, *place, section.link, section.info, 1, row_size))
        bodies.append(section.data + bytes(-len(section.data) % 8))
        offset, name_at = offset + len(bodies[-1]), name_at + len(section.name) + 1
    return [_header(_ET_DYN, 0, len(table)), *table, *bodies]
