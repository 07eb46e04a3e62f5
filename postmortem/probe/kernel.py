"""The lines of the kernel's record that bear on a job, each with its date."""

from __future__ import annotations

import os
import re
import time
from datetime import datetime, timezone
from typing import Iterator

from postmortem.probe import secrets
from postmortem.probe.folder import Folder

FILE = "kernel.log"
_MOST_LINES = 2000
_HARDWARE = r"NVRM|amdgpu|accel\d|gasket|vfio.*(?:error|fail)|Hardware Error|EDAC.*[UC]E |AER:|Link (?:is )?[Dd]own"
_STORAGE = r"blocked for more than|not responding|I/O error|LustreError"
_DEATHS = r"[Oo]ut of memory|oom[-_]kill|oom_reaper|Killed process|memory: usage|segfault at|traps: "
_OF_A_HANG = re.compile(f"{_HARDWARE}|{_STORAGE}")
_OF_A_DEATH = re.compile(f"{_HARDWARE}|{_STORAGE}|{_DEATHS}")


def copy_record(folder: Folder, since: float, with_deaths: bool) -> None:
    """In the form of `journalctl -k -o short-iso-precise`."""
    wanted = _OF_A_DEATH if with_deaths else _OF_A_HANG
    try:
        lines = [
            f"{datetime.fromtimestamp(moment, timezone.utc).isoformat(timespec='microseconds')} "
            f"{folder.manifest.host} kernel: {secrets.scrub(text)}\n"
            for moment, text in _messages()
            if moment >= since and wanted.search(text)
        ]
    except OSError as error:
        if with_deaths:
            remedy = "On the host, run `sudo dmesg -T > dmesg.txt`, and pass that file to `postmortem report` too."
            folder.add_gap("The kernel's record", f"/dev/kmsg cannot be read: {error.strerror}", remedy)
        return
    if lines:
        folder.write(FILE, "".join(lines[-_MOST_LINES:]).encode("utf-8", "replace"))


def _messages() -> Iterator[tuple[float, str]]:
    """Reading this device takes nothing away from its other readers."""
    booted = time.time() - time.monotonic()
    device = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
    try:
        while True:
            try:
                record = os.read(device, 8192).decode("utf-8", "replace")
            except BrokenPipeError:  # the oldest were overwritten as we read
                continue
            except BlockingIOError:
                return
            head, found, text = record.partition(";")
            if not found:
                return
            yield booted + int(head.split(",")[2]) / 1e6, text.partition("\n")[0]
    finally:
        os.close(device)
