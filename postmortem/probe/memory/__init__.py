"""Reads a live process through `/proc/PID/mem`: read-only, with no pause, and without ever raising."""

from __future__ import annotations

import json
import struct
from contextlib import closing, suppress
from typing import AbstractSet, Any

from postmortem.probe.elf import ElfError
from postmortem.probe.memory import stacks
from postmortem.probe.memory.reading import Reader
from postmortem.probe.memory.space import Space, Unreadable, require
from postmortem.schema.memory import FILE, VERSION, Reading


def read(pid: int) -> dict[str, bytes]:
    """The files of one sample, by name; none for a process that is not Python, or is gone."""
    reading: Reading | None = None
    try:
        with closing(Space(pid)) as space:
            reading = Reader(space).everything()
    except PermissionError:
        reading = {"postmortem_memory": VERSION, "gaps": [{"what": "its memory", "why": "permission was denied"}]}
    except OSError:
        pass
    if reading is None:
        return {}
    parts = {key: part for key, part in reading.items() if part not in ([], {}) and part is not False}
    return {FILE: json.dumps(parts, indent=1).encode() + b"\n"}


def read_variables(pid: int, names: AbstractSet[str], secrets: set[str]) -> bytes | None:
    """The file, where its frames hold anything of the job's own."""
    with suppress(OSError), closing(Space(pid)) as space:
        stored = Reader(space).read_variables(names, secrets)
        if stored and stored["frames"]:
            return json.dumps(stored, indent=1).encode() + b"\n"
    return None


def read_stacks(pid: int) -> list[dict[str, Any]]:
    """Raises `Unreadable`, with the reason."""
    try:
        with closing(Space(pid)) as space:
            threads = stacks.read(space)
    except (OSError, ElfError, ValueError, struct.error) as error:
        raise Unreadable("its memory could not be read") from error
    require(threads, "no thread was running Python")
    return threads


def read_imported_files(pid: int) -> list[str]:
    with suppress(OSError), closing(Space(pid)) as space:
        return Reader(space).read_imported_files()
    return []


def read_ray_logs_folder(pid: int) -> str | None:
    with suppress(OSError), closing(Space(pid)) as space:
        return Reader(space).read_ray_logs_folder()
    return None


def read_counters(pid: int) -> dict[str, int]:
    """The numbers that change as the process advances, by name; empty where it has none that we can read."""
    try:
        with closing(Space(pid)) as space:
            return Reader(space).read_counters()
    except OSError:
        return {}
