"""One made-up process that holds the threads of all our snapshots, so that gdb reads each library once for the host.

Every library gets one address, and every stack another. Each word of a stack that points into code, or into that same
stack, is moved along. A word that only looks like such a pointer is moved too, and no unwinder reads it.
"""

from __future__ import annotations

import bisect
import contextlib
import hashlib
import itertools
import os
import struct
import tempfile
from array import array
from dataclasses import dataclass, field
from typing import BinaryIO, Collection, Iterable, NamedTuple

from postmortem.probe import elf, procfs, tools
from postmortem.probe.native.machines import MACHINE
from postmortem.probe.native.snapshot import ThreadCopy

_LIBRARIES, _LIBRARY_ROOM = 0x1000_0000_0000, 1 << 33
_STACKS, _STACK_ROOM = 0x2000_0000_0000, 1 << 24
_ALIGNMENT = 64
_GUESSES = 6
_CODE_BLOCK = 1024
_VDSO = "[vdso]"


@dataclass(eq=False)
class MappedLibrary:
    file: elf.Elf
    path: str
    """As its process names it."""
    base: int
    """Its load bias in the made-up process."""
    addresses: set[int] = field(default_factory=set)
    """As linked: those that some stack or register holds."""


class LoadedLibrary(NamedTuple):
    """A library in a real process."""

    library: MappedLibrary
    bias: int
    shown_as: str | None
    """What gdb would print after `from`: nothing for the program itself."""


@dataclass
class CodeLayout:
    """Where a real process has its code."""

    pid: int
    program: str
    starts: list[int]
    spans: list[tuple[int, elf.MappedFile]]
    """For each start: the end, and the file."""
    loaded_as: dict[int, str]
    """By load bias, the path that the loader was given, which is how gdb names a library."""
    placements: dict[str, LoadedLibrary | None] = field(default_factory=dict)


def read_layout(pid: int) -> CodeLayout:
    """Raises `OSError`."""
    files = elf.mapped_files(pid)
    for line in procfs.read_text(f"/proc/{pid}/maps").splitlines()[-8:]:
        if line.endswith(_VDSO):
            start, end = (int(edge, 16) for edge in line.split()[0].split("-"))
            files.append(elf.MappedFile(pid, _VDSO, ("", 0), False, [elf.Mapping(start, end, "r-xp", 0)]))
    code = sorted((span.start, span.end, file) for file in files for span in file.mappings if "x" in span.permissions)
    program = procfs.read_link(f"/proc/{pid}/exe")
    return CodeLayout(
        pid, program, [start for start, _, _ in code], [(end, file) for _, end, file in code], _loaded_as(files)
    )


def _loaded_as(files: list[elf.MappedFile]) -> dict[int, str]:
    """Walks the loader's list of libraries."""
    names: dict[int, str] = {}
    with contextlib.suppress(StopIteration, OSError, OverflowError, elf.ElfError, struct.error):
        loader = next(file for file in files if file.name.startswith("ld-") and file.executable)
        image = elf.open_mapped(loader)
        head = image.exported("_r_debug")
        with open(f"/proc/{loader.pid}/mem", "rb", buffering=0) as memory:
            at = elf.load_bias(loader, image) + head.address + 8 if head else 0
            (link,) = struct.unpack("<Q", os.pread(memory.fileno(), 8, at))
            for _ in files:
                bias, name, _, link = struct.unpack("<4Q", os.pread(memory.fileno(), 32, link))
                names[bias] = os.pread(memory.fileno(), 1024, name).partition(b"\0")[0].decode("utf-8", "replace")
    return names


def private_file(chunks: Iterable[bytes]) -> BinaryIO:
    """A file with no name, which goes when we do."""
    try:
        file: BinaryIO = os.fdopen(tools.memory_file("postmortem"), "w+b")
    except OSError:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    file.writelines(chunks)
    file.flush()
    return file


class MergedProcess:
    def __init__(self) -> None:
        self.libraries: dict[tuple[str, int], MappedLibrary] = {}
        self.registers: list[list[int]] = []
        """Of each thread."""
        self.memory: list[tuple[int, bytes]] = []
        self.stack_bytes = 0
        self._numbers: dict[bytes, list[int]] = {}

    def add_thread(self, layout: CodeLayout, thread: ThreadCopy) -> list[int]:
        """Returns its number, from 1; and for one that was not paused, a number for each guess at its frame pointer.

        Threads with the same pointers in the same places share their numbers.
        """
        stacks = [(start, array("Q", data[: len(data) & ~7])) for start, data in thread.pieces]
        words = sorted(set(thread.registers).union(*(stack for _, stack in stacks)))
        in_code = self._move_code_pointers(layout, words)
        pc = thread.registers[MACHINE.pc]
        pointers = {pc: pc, **in_code, **_move_stack_pointers(stacks, words, 0)}
        shape = hashlib.blake2b()
        for part in (thread.registers, *(stack for _, stack in stacks)):
            shape.update(array("Q", map(pointers.get, part, itertools.repeat(0))))
        if shape.digest() not in self._numbers:
            guesses = _likely_frames(*stacks[0], thread.registers[MACHINE.sp], in_code) if thread.held is None else []
            moved = {**in_code, **_move_stack_pointers(stacks, sorted([*words, *guesses]), len(self.memory))}
            for start, stack in stacks:
                self.memory.append((_home(start, len(self.memory)), array("Q", map(moved.get, stack, stack)).tobytes()))
                self.stack_bytes += 8 * len(stack)
            first = len(self.registers) + 1
            for frame in (thread.registers[MACHINE.frame_pointer], *guesses):
                self.registers.append([moved.get(word, word) for word in thread.registers])
                self.registers[-1][MACHINE.frame_pointer] = moved.get(frame, frame)
            self._numbers[shape.digest()] = list(range(first, len(self.registers) + 1))
        return self._numbers[shape.digest()]

    def code(self) -> list[tuple[int, bytes]]:
        """The instructions around each address that a stack or a register holds."""
        return [
            (library.base + start, data)
            for library in self.libraries.values()
            for start in sorted({(each + step) & -_CODE_BLOCK for each in library.addresses for step in (-8, 8)})
            if (data := library.file.read(start, _CODE_BLOCK))
        ]

    def _move_code_pointers(self, layout: CodeLayout, words: list[int]) -> dict[int, int]:
        signed = {word: word & MACHINE.address_mask for word in words[bisect.bisect(words, MACHINE.address_mask) :]}
        plain = sorted({*words, *signed.values()}) if signed else words
        moved = {}
        for word in _between(plain, layout.starts[0], layout.spans[-1][0]) if layout.starts else ():
            end, file = layout.spans[bisect.bisect(layout.starts, word) - 1]
            placement = self.place(layout, file) if word < end else None
            if placement:
                placement.library.addresses.add(word - placement.bias)
                moved[word] = word - placement.bias + placement.library.base
        return {**moved, **{word: moved[address] for word, address in signed.items() if address in moved}}

    def place(self, layout: CodeLayout, file: elf.MappedFile) -> LoadedLibrary | None:
        if file.path not in layout.placements:
            try:
                if file.key not in self.libraries:
                    base = _LIBRARIES + len(self.libraries) * _LIBRARY_ROOM
                    self.libraries[file.key] = MappedLibrary(_open(file), file.path, base)
                library = self.libraries[file.key]
                unnamed = file.path == _VDSO or layout.program in (file.path, f"{file.path} (deleted)")
                bias = elf.load_bias(file, library.file)
                shown_as = None if unnamed else layout.loaded_as.get(bias) or file.path
                layout.placements[file.path] = LoadedLibrary(library, bias, shown_as)
            except (OSError, elf.ElfError):
                layout.placements[file.path] = None
        return layout.placements[file.path]


def _likely_frames(start: int, stack: array[int], sp: int, in_code: Collection[int]) -> list[int]:
    """Where a frame pointer may point: just below a return address, and by preference at a pointer further up."""
    end, first = start + 8 * len(stack), max(0, (sp - start) // 8)
    below_code = [index for index in range(first, len(stack) - 1) if stack[index + 1] in in_code]
    chained = [index for index in below_code if start + 8 * index < stack[index] < end]
    return [start + 8 * index for index in dict.fromkeys(chained[:_GUESSES] + below_code[:_GUESSES])]


def find_placement(layout: CodeLayout, address: int) -> LoadedLibrary | None:
    """Which library of a real process an address of the made-up one belongs to."""
    placements = filter(None, layout.placements.values())
    return next((place for place in placements if 0 <= address - place.library.base < _LIBRARY_ROOM), None)


def _home(start: int, slot: int) -> int:
    return _STACKS + slot * _STACK_ROOM + start % _ALIGNMENT


def _move_stack_pointers(stacks: list[tuple[int, array[int]]], words: list[int], first_slot: int) -> dict[int, int]:
    return {
        word: word - start + _home(start, slot)
        for slot, (start, stack) in enumerate(stacks, first_slot)
        for word in _between(words, start, start + 8 * len(stack) + 1)
    }


def _between(words: list[int], start: int, end: int) -> list[int]:
    return words[bisect.bisect_left(words, start) : bisect.bisect_left(words, end)]


def _open(file: elf.MappedFile) -> elf.Elf:
    if file.path != _VDSO:
        return elf.open_mapped(file)
    span = file.mappings[0]
    with private_file([procfs.read_memory(file.pid, span.start, span.end - span.start)]) as copy:
        return elf.Elf(f"/proc/self/fd/{copy.fileno()}")
