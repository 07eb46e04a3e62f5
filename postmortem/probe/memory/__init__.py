"""Reads a live process through `/proc/PID/mem`: read-only, with no pause, and without ever raising."""

from __future__ import annotations


def read(pid: int, py_spy: bytes | None = None) -> dict[str, bytes]:
    """The files of one sample, by name. `py_spy` is that sample's raw `py-spy dump --json --locals`."""
    return {}


def pulse(pid: int) -> dict[str, int]:
    """The numbers that change as the process advances, by name; empty where it has none that we can read."""
    return {}
