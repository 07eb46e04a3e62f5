"""A library cut down to what gdb needs for a given set of addresses: their unwind records and their symbols.

gdb reads it in a millisecond, and unwinds and names those addresses just as it would with the library.
"""

from __future__ import annotations

import bisect
import itertools
import mmap
import struct
from array import array
from typing import Collection, Iterator

from postmortem.probe import elf
from postmortem.probe.native import elfwrite
from postmortem.probe.native.elfwrite import SHF_ALLOC, SHF_EXECINSTR, NewSection

_PT_GNU_EH_FRAME = 0x6474E550
_SORTED_TABLE = b"\x03\x3b"
"""In `.eh_frame_hdr`: a 32-bit count, then pairs of 32-bit offsets from the header."""
_SYMBOLS_A_CHUNK = 1 << 15
_TEXT, _STRINGS = 1, 4
_STT_SECTION, _STT_FILE = 3, 4


def make(library: elf.Elf, addresses: Collection[int]) -> list[bytes]:
    """The addresses are as linked. Raises `ValueError` or `struct.error` for a library that is garbled."""
    code = [segment for segment in library.segments if segment.type == elf.PT_LOAD and segment.flags & 1]
    start, end = code[0].address, code[-1].address + code[-1].memory_size
    # A return address may lie just past its function, where that ends in a call.
    wanted = sorted({address - back for address in addresses for back in (0, 1)})
    symbols, strings, first_global = _symbol_table(library, wanted)
    return elfwrite.library(
        [
            NewSection(".text", elf.SHT_NOBITS, b"", SHF_ALLOC | SHF_EXECINSTR, start, end - start),
            NewSection(".eh_frame", elfwrite.SHT_PROGBITS, _unwind_records(library, wanted, end), SHF_ALLOC, end),
            NewSection(".symtab", elfwrite.SHT_SYMTAB, symbols, link=_STRINGS, info=first_global),
            NewSection(".strtab", elfwrite.SHT_STRTAB, strings),
        ]
    )


def _unwind_records(library: elf.Elf, wanted: list[int], new_address: int) -> bytes:
    """Each function's record (FDE), after the common one (CIE) that it points back to."""
    records = bytearray()
    common_at: dict[int, int] = {}
    for function, address in _find_records(library, wanted):
        record = _read_record(library, address)
        common = address + 4 - struct.unpack_from("<I", record, 4)[0]
        if common not in common_at:
            common_at[common] = len(records)
            records += _read_record(library, common)
        struct.pack_into("<I", record, 4, len(records) + 4 - common_at[common])
        # The function's address is stored relative to the place where it is stored, in 64 bits or 32.
        for width in ("<q", "<i"):
            if struct.unpack_from(width, record, 8)[0] == function - (address + 8):
                struct.pack_into(width, record, 8, function - (new_address + len(records) + 8))
                break
        records += record
    return bytes(records) + bytes(4)


def _find_records(library: elf.Elf, wanted: list[int]) -> list[tuple[int, int]]:
    """The addresses of each function that holds a wanted address, and of its record."""
    index = next((segment for segment in library.segments if segment.type == _PT_GNU_EH_FRAME), None)
    if index is None or library.read(index.address + 2, 2) != _SORTED_TABLE:
        raise ValueError("it has no index of its unwind records")
    (count,) = struct.unpack("<I", library.read(index.address + 8, 4))
    table = memoryview(library.data)[index.offset + 12 : index.offset + 12 + 8 * count].cast("i")
    rows = {bisect.bisect(table[::2], address - index.address) - 1 for address in wanted} - {-1}
    return [(index.address + table[2 * row], index.address + table[2 * row + 1]) for row in sorted(rows)]


def _read_record(library: elf.Elf, address: int) -> bytearray:
    (length,) = struct.unpack("<I", library.read(address, 4))
    return bytearray(library.read(address, 4 + min(length, 1 << 24)))


def _symbol_table(library: elf.Elf, wanted: list[int]) -> tuple[bytes, bytes, int]:
    """The new symbols and their strings, and the index of the first that is not local."""
    kinds = ((".symtab", ".strtab"), (".dynsym", ".dynstr"))
    names = next((names for names in kinds if all(name in library.sections for name in names)), None)
    if names is None:
        return bytes(elf.SYMBOL.size), b"\0", 1
    table, texts = (library.sections[name] for name in names)
    rows = [
        row
        for row in _nearest_symbols(library, table, wanted)
        if row[3] and row[1] & 15 not in (_STT_SECTION, _STT_FILE)
    ]
    # Among the symbols of one address, gdb chooses by the order of their strings.
    strings, moved = bytearray(1), {}
    for name_at in sorted({row[0] for row in rows}):
        moved[name_at] = len(strings)
        strings += library.string(texts.offset + name_at).encode() + b"\0"
    symbols = b"".join(elf.SYMBOL.pack(moved[row[0]], row[1], row[2], _TEXT, row[4], row[5]) for row in rows)
    library.data.madvise(mmap.MADV_DONTNEED)
    return bytes(elf.SYMBOL.size) + symbols, bytes(strings), 1 + sum(row[1] >> 4 == 0 for row in rows)


def _nearest_symbols(library: elf.Elf, table: elf.Section, wanted: list[int]) -> list[tuple[int, ...]]:
    """All the symbols at the nearest address at or before each wanted one, and at the address before that."""
    places = (table.offset + index * elf.SYMBOL.size for index in _nearby_symbols(library, table, wanted))
    rows = [elf.SYMBOL.unpack_from(library.data, place) for place in places]
    nearest = _last_up_to(sorted({row[4] for row in rows}), wanted, 2) - {0}
    return [row for row in rows if row[4] in nearest]


def _nearby_symbols(library: elf.Elf, table: elf.Section, wanted: list[int]) -> Iterator[int]:
    """The indexes of those in the last three blocks of addresses, up to each wanted one's, that have any symbols."""
    blocks = array("I")
    step, end = _SYMBOLS_A_CHUNK * elf.SYMBOL.size, table.offset + table.size
    for start in range(table.offset, end, step):
        # Bits 16 to 47 of each symbol's address.
        blocks += array("I", library.data[start + 10 : min(start + step, end) - 10])[::6]
    library.data.madvise(mmap.MADV_DONTNEED)
    nearby = _last_up_to(sorted(set(blocks)), {address >> 16 for address in wanted}, 3)
    return itertools.compress(itertools.count(), map(nearby.__contains__, blocks))


def _last_up_to(ordered: list[int], limits: Collection[int], count: int) -> set[int]:
    ends = (bisect.bisect(ordered, limit) for limit in limits)
    return {value for end in ends for value in ordered[max(0, end - count) : end]}
