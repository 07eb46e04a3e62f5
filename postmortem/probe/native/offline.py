"""Has gdb unwind our copies of the stacks, and gives each process's back as gdb would have printed them live."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import struct
import time
from dataclasses import dataclass
from typing import Iterator, Mapping, NamedTuple

from postmortem.probe import limits, tools
from postmortem.probe.native import elfwrite, gdb, machines, trimmed_library
from postmortem.probe.native.merged import CodeLayout, MappedLibrary, MergedProcess, find_placement
from postmortem.probe.native.snapshot import Snapshot
from postmortem.probe.native.waiting_gdb import WaitingGdb
from postmortem.schema.capture import TaskRecord

LEAST_BYTES = 64 << 20
"""What gdb takes with trimmed libraries alone."""
CUT_SHORT = "Backtrace stopped: the thread was not paused, so most of its registers are unknown"
BYTES_FOR_DEBUG_INFO = 320 << 20
_LARGEST_WHOLE = 3 << 20
_LARGEST_WHOLE_WITH_DEBUG_INFO = 64 << 20
_FILES_OF_AN_EARLY_GDB = 32
_MOST_ROOTS = 4
_DEBUG_FOLDER = "/usr/lib/debug"
_ON_MOST_STACKS = re.compile(r"libc[.-]|libstdc\+\+|(?:lib)?python[\d.]*")
_DEBUG_SECTIONS = {".debug_info", ".gnu_debuglink", ".gnu_debugdata"}

_PLAIN_PATH = re.compile(r"/[\w./+@-]+", re.ASCII)
_THREAD = re.compile(r"^Thread \d+ \(LWP (\d+)\):\n((?:.+\n)*)", re.MULTILINE)
_FRAME = re.compile(r"(#\d+ +)0x([0-9a-f]{16})( in .*)")
_MAIN = re.compile(r"#\d+ +(?:0x\w+ in )?main \(")
_HAS_SOURCE = re.compile(r"\) at .+:\d+$")


class MergedThread(NamedTuple):
    tid: int
    header: str
    """The line that gdb would head it with."""
    numbers: list[int]
    """Its own in the made-up process, and then those of the guesses."""
    was_paused: bool


@dataclass
class SnapshotPart:
    """One snapshot's part in the made-up process."""

    layout: CodeLayout
    threads: list[MergedThread]


class Unwinder:
    def __init__(self) -> None:
        self.merged = MergedProcess()
        self._debug_folders = dict.fromkeys([_DEBUG_FOLDER])
        self._early: WaitingGdb | None = None
        self._frames: dict[int, list[str]] = {}

    def add(self, snapshot: Snapshot, layout: CodeLayout, tasks: Mapping[int, TaskRecord]) -> SnapshotPart:
        threads = []
        for position, thread in enumerate(snapshot.threads, 1):
            task, lwp = tasks.get(thread.tid), f"LWP {thread.tid}"
            # Only on x86-64 is the thread pointer also the pthread id.
            pointer = thread.registers[machines.X86_64.thread_pointer] if machines.MACHINE is machines.X86_64 else 0
            pthread = pointer or (task and task.pthread)
            who = f"Thread {pthread:#x} ({lwp})" if pthread else lwp
            name = "".join(char if char.isprintable() else "?" for char in (task.name if task else ""))
            header = f'Thread {position} ({who} "{name}"):' if name else f"Thread {position} ({who}):"
            numbers = self.merged.add_thread(layout, thread)
            threads.append(MergedThread(thread.tid, header, numbers, was_paused=thread.held is not None))
        self._note_root(snapshot.pid)
        return SnapshotPart(layout, threads)

    def start_early(self, gdb_path: str, layout: CodeLayout) -> None:
        """Most of gdb's time goes on a few libraries that are on nearly every stack. It can read those as we sample."""
        usual = [file for _, file in layout.spans if _ON_MOST_STACKS.match(file.name)]
        placed = filter(None, (self.merged.place(layout, file) for file in usual))
        libraries = [each for each in dict.fromkeys(place.library for place in placed) if _is_read_in_place(each)]
        self._early = WaitingGdb(gdb_path, list(self._debug_folders), libraries, _FILES_OF_AN_EARLY_GDB)

    def unwind(self, gdb_path: str, seconds: float) -> tools.ToolOutput:
        deadline, frugal = time.monotonic() + seconds, limits.spare_bytes() < BYTES_FOR_DEBUG_INFO
        whole = [library for library in self.merged.libraries.values() if not frugal and _is_read_in_place(library)]
        others = [library for library in self.merged.libraries.values() if library not in whole]
        # On AArch64 gdb takes a frame whose code it cannot read for a stub, and ignores its unwind record.
        memory = self.merged.memory + (self.merged.code() if machines.MACHINE is machines.AARCH64 else [])
        folders, files = list(self._debug_folders), len(others) + 1
        started = self._early
        if started is None or frugal or started.debug_folders != folders or not started.can_take(files):
            self.close()
            started = WaitingGdb(gdb_path, folders, whole, files)
        with contextlib.closing(started):
            for library in whole:
                started.load(library)
            for library in others:
                started.load(library, _stand_in(library, frugal))
            output = started.backtrace(elfwrite.core(self.merged.registers, memory), deadline - time.monotonic())
        threads = _THREAD.findall(gdb.stacks_only(output.stdout))
        self._frames = {int(number): body.splitlines() for number, body in threads}
        return output

    def close(self) -> None:
        if self._early:
            self._early.close()

    def _note_root(self, pid: int) -> None:
        if not _is_same_file("/", f"/proc/{pid}/root") and len(self._debug_folders) <= _MOST_ROOTS:
            self._debug_folders[f"/proc/{pid}/root{_DEBUG_FOLDER}"] = None

    def text(self, entry: SnapshotPart) -> str:
        """Empty where gdb did not get as far as this snapshot."""
        threads = (thread for thread in entry.threads[::-1] if thread.numbers[0] in self._frames)
        return "".join("\n".join(("", thread.header, *self._lines(thread, entry.layout), "")) for thread in threads)

    def cut_short(self, entry: SnapshotPart) -> list[int]:
        """The threads that were not paused, and whose stacks lack their outer frames for that reason."""
        unpaused = (each for each in entry.threads if not each.was_paused and each.numbers[0] in self._frames)
        return [thread.tid for thread in unpaused if self._lines(thread, entry.layout)[-1] == CUT_SHORT]

    def _lines(self, thread: MergedThread, layout: CodeLayout) -> list[str]:
        """A guess at the frame pointer is believed only if the stack then unwinds to its very end."""
        tries = [self._frames.get(number, []) for number in thread.numbers]
        whole = next((frames for frames in tries if thread.was_paused or _is_whole(frames, layout)), None)
        if whole is not None:
            return list(_restore(whole, layout))
        sound = itertools.takewhile(lambda line: _is_a_known_frame(line, layout), tries[0])
        return [*_restore(list(sound), layout), CUT_SHORT]


def _is_whole(frames: list[str], layout: CodeLayout) -> bool:
    end = next((index for index, line in enumerate(frames) if _MAIN.match(line)), len(frames))
    return len(frames) > 1 and all(_is_a_known_frame(line, layout) for line in frames[:end])


def _is_a_known_frame(line: str, layout: CodeLayout) -> bool:
    """An inlined call has no address."""
    found = _FRAME.fullmatch(line)
    return find_placement(layout, int(found[2], 16)) is not None if found else line.startswith("#")


def _is_large(library: MappedLibrary) -> bool:
    has_debug_info = _DEBUG_SECTIONS & library.file.sections.keys()
    return len(library.file.data) > (_LARGEST_WHOLE_WITH_DEBUG_INFO if has_debug_info else _LARGEST_WHOLE)


def _is_read_in_place(library: MappedLibrary) -> bool:
    return not _is_large(library) and _is_at_its_path(library)


def _is_at_its_path(library: MappedLibrary) -> bool:
    """Others need a copy: gdb resolves /proc/PID/root to `/`, and would read the host's file for a container's."""
    return bool(_PLAIN_PATH.fullmatch(library.path)) and _is_same_file(library.path, library.file.path)


def _stand_in(library: MappedLibrary, frugal: bool) -> list[bytes]:
    """The file that gdb gets in place of the library: its trimmed form, or a copy."""
    if frugal or _is_large(library):
        with contextlib.suppress(ValueError, TypeError, IndexError, struct.error):
            return trimmed_library.make(library.file, library.addresses)
    largest = _LARGEST_WHOLE if frugal else _LARGEST_WHOLE_WITH_DEBUG_INFO
    return [library.file.data[:]] if len(library.file.data) <= largest else elfwrite.library([])


def _is_same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def _restore(frames: list[str], layout: CodeLayout) -> Iterator[str]:
    """The frames with their real addresses and libraries, and as in a live gdb, none beyond `main`."""
    for line in frames:
        found = _FRAME.fullmatch(line)
        place = find_placement(layout, int(found[2], 16)) if found else None
        if found and place:
            origin = f" from {place.shown_as}" if place.shown_as and not _HAS_SOURCE.search(line) else ""
            yield f"{found[1]}{int(found[2], 16) - place.library.base + place.bias:#018x}{found[3]}{origin}"
        else:
            yield line
        if _MAIN.match(line):
            return
