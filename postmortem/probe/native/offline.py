"""Has gdb unwind our copies of the stacks, and gives each process's back as gdb would have printed them live."""

from __future__ import annotations

import contextlib
import os
import re
import struct
from dataclasses import dataclass
from typing import Iterable, Iterator, Mapping

from postmortem.probe import limits, tools
from postmortem.probe.native import elfwrite, freeze, gdb, skeleton
from postmortem.probe.native.merged import Layout, Library, MergedProcess, find_placement, private_file
from postmortem.probe.native.snapshot import Snapshot

LEAST_BYTES = 64 << 20
"""What gdb takes with skeletons alone."""
_BYTES_FOR_DEBUG_INFO = 320 << 20
_LARGEST_WHOLE = 3 << 20
_LARGEST_WHOLE_WITH_DEBUG_INFO = 64 << 20
_DEBUG_SECTIONS = {".debug_info", ".gnu_debuglink", ".gnu_debugdata"}

_THREAD = re.compile(r"^Thread \d+ \(LWP (\d+)\):\n((?:.+\n)*)", re.MULTILINE)
_FRAME = re.compile(r"(#\d+ +)0x([0-9a-f]{16})( in .*)")
_MAIN = re.compile(r"#\d+ +(?:0x\w+ in )?main \(")
_HAS_SOURCE = re.compile(r"\) at .+:\d+$")


@dataclass
class Entry:
    """One snapshot's part in the made-up process."""

    layout: Layout
    headers: dict[int, str]
    """By each thread's number there, the line that gdb would head it with."""


class Unwinder:
    def __init__(self) -> None:
        self.merged = MergedProcess()
        self._roots: dict[str, None] = {}
        self._frames: dict[int, list[str]] = {}

    def add(self, snapshot: Snapshot, layout: Layout, names: Mapping[int, str]) -> Entry:
        headers = {}
        for position, thread in enumerate(snapshot.threads, 1):
            pthread, lwp = thread.registers[freeze.THREAD_POINTER], f"LWP {thread.tid}"
            who = f"Thread {pthread:#x} ({lwp})" if pthread else lwp
            name = "".join(char if char.isprintable() else "?" for char in names.get(thread.tid, ""))
            header = f'Thread {position} ({who} "{name}"):' if name else f"Thread {position} ({who}):"
            headers[self.merged.add_thread(layout, thread)] = header
        if not _is_same_file("/", f"/proc/{snapshot.pid}/root") and len(self._roots) < 4:
            self._roots[f"/proc/{snapshot.pid}/root/usr/lib/debug"] = None
        return Entry(layout, headers)

    def unwind(self, gdb_path: str, seconds: float) -> tools.Output:
        frugal = limits.spare_bytes() < _BYTES_FOR_DEBUG_INFO
        with contextlib.ExitStack() as open_files:
            descriptors = []

            def hand_over(chunks: Iterable[bytes]) -> str:
                descriptors.append(open_files.enter_context(private_file(chunks)).fileno())
                return f"/proc/self/fd/{descriptors[-1]}"

            folders = ":".join(["/usr/lib/debug", *self._roots])
            command = gdb.command(gdb_path, "osabi GNU/Linux", f"debug-file-directory {folders}")
            command += ["-ex", f"core-file {hand_over(elfwrite.core(self.merged.registers, self.merged.memory))}"]
            for library in self.merged.libraries.values():
                chunks = _stand_in(library, frugal)
                path = library.path if chunks is None else hand_over(chunks)
                command += ["-ex", f"add-symbol-file {path} -o {library.base:#x}"]
            output = tools.run([*command, "-ex", gdb.BACKTRACE], seconds, descriptors=descriptors)
        self._frames = {
            int(number): body.splitlines() for number, body in _THREAD.findall(gdb.stacks_only(output.stdout))
        }
        return output

    def text(self, entry: Entry) -> str:
        """Empty where gdb did not get as far as this snapshot."""
        return "".join(
            "\n".join(["", header, *_restore(self._frames[number], entry.layout), ""])
            for number, header in reversed(entry.headers.items())
            if number in self._frames
        )


def _stand_in(library: Library, frugal: bool) -> list[bytes] | None:
    """The file that gdb gets in place of the library, or None where it may read the library itself."""
    file = library.file
    largest = _LARGEST_WHOLE_WITH_DEBUG_INFO if _DEBUG_SECTIONS & file.sections.keys() else _LARGEST_WHOLE
    if frugal or len(file.data) > largest:
        try:
            return skeleton.make(file, library.addresses)
        except (ValueError, TypeError, IndexError, struct.error):
            if frugal or len(file.data) > _LARGEST_WHOLE_WITH_DEBUG_INFO:
                return elfwrite.library([])
    # gdb resolves /proc/PID/root to `/`, and would then read the host's file for a container's.
    plain_name = re.fullmatch(r"/[\w./+@-]+", library.path, re.ASCII)
    return None if plain_name and _is_same_file(library.path, file.path) else [file.data[:]]


def _is_same_file(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def _restore(frames: list[str], layout: Layout) -> Iterator[str]:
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
