"""How much memory there is, on the host and in a cgroup."""

from __future__ import annotations

import os
from typing import Iterator

from postmortem.probe import procfs

_NO_LIMIT = 1 << 60
# Each figure's file in cgroup v2, and in v1.
_FILES = {
    "limit_bytes": ("memory.max", "memory.limit_in_bytes"),
    "used_bytes": ("memory.current", "memory.usage_in_bytes"),
    "peak_bytes": ("memory.peak", "memory.max_usage_in_bytes"),
}


def cgroup_folders(pid: int) -> Iterator[str]:
    """The memory cgroup of a process, then each one above it that we can see."""
    rows = [line.split(":", 2) for line in procfs.read_text(f"/proc/{pid}/cgroup").splitlines()]
    first = [("/sys/fs/cgroup/memory", row[2]) for row in rows if "memory" in row[1].split(",")]
    second = [("/sys/fs/cgroup", row[2]) for row in rows if not row[1]]
    for root, path in (first or second)[:1]:
        # In a container the path may be the host's, with the container's own cgroup mounted as the root.
        parts = [part for part in path.split("/") if part not in ("", "..")]
        folders = (os.path.join(root, *parts[:count]) for count in range(len(parts), -1, -1))
        yield from filter(os.path.isdir, folders)


def read_cgroup(folder: str) -> dict[str, int]:
    """Of `limit_bytes`, `used_bytes`, `peak_bytes`, `cache_bytes` and `oom_kills`, those that it has."""
    texts = {name: "".join(procfs.read_text(f"{folder}/{file}") for file in files) for name, files in _FILES.items()}
    figures = {name: int(text) for name, text in texts.items() if text.strip().isdigit() and int(text) < _NO_LIMIT}
    stat = procfs.read_table(f"{folder}/memory.stat", " ")
    prefix = "total_" if "total_inactive_file" in stat else ""
    figures["cache_bytes"] = procfs.amount(stat, f"{prefix}inactive_file") or 0
    for file in ("memory.events", "memory.oom_control"):
        kills = procfs.amount(procfs.read_table(f"{folder}/{file}", " "), "oom_kill")
        if kills is not None:
            figures["oom_kills"] = kills
    return figures


def cgroup_memory(pid: int) -> dict[str, int]:
    """The figures of the cgroup that leaves the process the least room, or of its own where none has a limit."""
    groups = [read_cgroup(folder) for folder in cgroup_folders(pid)]
    return min(groups, key=_room, default={})


def _room(figures: dict[str, int]) -> int:
    if "limit_bytes" not in figures:
        return _NO_LIMIT
    return figures["limit_bytes"] - figures.get("used_bytes", 0) + figures["cache_bytes"]


def spare_bytes() -> int:
    """What our tools may take: half of what is free, on the host and in the cgroup that we are charged to."""
    available = procfs.amount(procfs.read_table("/proc/meminfo"), "MemAvailable")
    return max(0, min(_NO_LIMIT if available is None else available, _room(cgroup_memory(os.getpid()))) // 2)


def workers(bytes_each: int, per_cpu: int = 1) -> int:
    """How many tools of this size may run at once; at least one."""
    return max(1, min(len(os.sched_getaffinity(0)) * per_cpu, 16, spare_bytes() // bytes_each))


def spell_bytes(count: float) -> str:
    return f"{count / (1 << 30):.1f} GiB" if count >= 1 << 30 else f"{count / (1 << 20):.0f} MiB"
