"""What a Ray cluster has and what waits to be scheduled, as its head last logged that. Ray itself is not asked."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from typing import Sequence

from postmortem.probe import memory, procfs, secrets
from postmortem.probe.folder import Folder
from postmortem.schema.capture import RAY_STATUS, ProcessRecord

_TAIL_BYTES = 256 << 10
_OLDEST_SECONDS = 60
_STATUS = re.compile(r"^=+ Autoscaler status: .*\n(?:(?!\d{4}-).*\n)*", re.MULTILINE)


def copy_status(folder: Folder, records: Sequence[ProcessRecord]) -> None:
    for record in (record for record in records if "ray" in record.versions):
        if logs := memory.read_ray_logs_folder(record.pid):
            for status in _statuses(procfs.path_through(f"/proc/{record.pid}", f"{logs}/monitor.log"))[-1:]:
                folder.write(RAY_STATUS, secrets.scrub(status).encode())
            return


def _statuses(path: str) -> list[str]:
    """None on any other node than the head, and none where the log is stale."""
    with suppress(OSError):
        if os.path.isfile(path) and time.time() - os.path.getmtime(path) < _OLDEST_SECONDS:
            with open(path, "rb") as log:
                log.seek(max(0, os.path.getsize(path) - _TAIL_BYTES))
                return _STATUS.findall(log.read(_TAIL_BYTES).decode(errors="replace"))
    return []
