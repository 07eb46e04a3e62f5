"""Who is at the reading end of a pipe."""

from __future__ import annotations

import os

from postmortem.probe import procfs, secrets


def readers(pipe: str) -> list[procfs.LiveProcess]:
    """`pipe` is as `/proc` spells it. A shell that only waits for its child, which has the pipe too, is left out."""
    holders = (procfs.process(pid) for pid in procfs.list_numbers("/proc") if _has_for_reading(pid, pipe))
    found = [process for process in holders if process]
    parents = {process.parent for process in found}
    return [process for process in found if process.pid not in parents]


def _has_for_reading(pid: int, pipe: str) -> bool:
    return any(
        path == pipe and access_of(pid, number) == os.O_RDONLY for number, path in procfs.open_files(pid).items()
    )


def access_of(pid: int, descriptor: int) -> int:
    return int(procfs.read_table(f"/proc/{pid}/fdinfo/{descriptor}").get("flags", "0"), 8) & os.O_ACCMODE


def describe_reader(pipe: str) -> str | None:
    """Such as `tee (pid 812)`."""
    return next((f"{secrets.scrub(process.name)} (pid {process.pid})" for process in readers(pipe)), None)
