"""Has gdb unwind our copies of the stacks, and gives each process's back as gdb would have printed them live."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import struct
import time
from dataclasses import dataclass
from typing import BinaryIO, Iterator, Mapping, NamedTuple

from postmortem.probe import limits, tools
from postmortem.probe.native import elfwrite, gdb, machines, trimmed_library
from postmortem.probe.native.merged import CodeLayout, MappedLibrary, MergedProcess, find_placement, private_file
from postmortem.probe.native.snapshot import Snapshot
from postmortem.schema.capture import TaskRecord

LEAST_BYTES = 64 << 20
"""What gdb takes with trimmed libraries alone."""
CUT_SHORT = "Backtrace stopped: the thread was not paused, so most of its registers are unknown"
_BYTES_FOR_DEBUG_INFO = 320 << 20
_LARGEST_WHOLE = 3 << 20
_LARGEST_WHOLE_WITH_DEBUG_INFO = 64 << 20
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
        self._roots: dict[str, None] = {}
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
        if not _is_same_file("/", f"/proc/{snapshot.pid}/root") and len(self._roots) < 4:
            self._roots[f"/proc/{snapshot.pid}/root/usr/lib/debug"] = None
        return SnapshotPart(layout, threads)

    def unwind(self, gdb_path: str, seconds: float) -> tools.ToolOutput:
        deadline, frugal = time.monotonic() + seconds, limits.spare_bytes() < _BYTES_FOR_DEBUG_INFO
        libraries = list(self.merged.libraries.values())
        # On AArch64 gdb takes a frame whose code it cannot read for a stub, and ignores its unwind record.
        memory = self.merged.memory + (self.merged.code() if machines.MACHINE is machines.AARCH64 else [])
        with contextlib.ExitStack() as stack:
            core = stack.enter_context(private_file(elfwrite.core(self.merged.registers, memory)))
            stand_ins = {
                library: stack.enter_context(private_file([]))
                for library in libraries
                if frugal or _is_large(library) or not _is_at_its_path(library)
            }
            folders = ":".join(["/usr/lib/debug", *self._roots])
            settings = ("prompt", "editing off", "osabi GNU/Linux", f"debug-file-directory {folders}")
            command = gdb.command(gdb_path, *settings, batch=False)
            # gdb reads the whole libraries while we make the trimmed libraries.
            for library in libraries:
                command += ["-ex", _load(library, library.path)] if library not in stand_ins else []
            child = tools.start(command, descriptors=[file.fileno() for file in (core, *stand_ins.values())])
            stack.callback(tools.end, child)
            for library, file in stand_ins.items():
                file.writelines(_stand_in(library, frugal))
                file.flush()
            steps = [_load(library, _path_of(file)) for library, file in stand_ins.items()]
            steps += [f"core-file {_path_of(core)}", gdb.BACKTRACE, "quit\n"]
            output = tools.finish(child, deadline - time.monotonic(), "\n".join(steps).encode())
        threads = _THREAD.findall(gdb.stacks_only(output.stdout))
        self._frames = {int(number): body.splitlines() for number, body in threads}
        return output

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


def _load(library: MappedLibrary, path: str) -> str:
    return f"add-symbol-file {path} -o {library.base:#x}"


def _path_of(file: BinaryIO) -> str:
    return f"/proc/self/fd/{file.fileno()}"


def _is_large(library: MappedLibrary) -> bool:
    has_debug_info = _DEBUG_SECTIONS & library.file.sections.keys()
    return len(library.file.data) > (_LARGEST_WHOLE_WITH_DEBUG_INFO if has_debug_info else _LARGEST_WHOLE)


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
