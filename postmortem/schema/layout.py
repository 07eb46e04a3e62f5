"""Where files stand in a dump folder.

    dumps/
      w0-20250102T030405Z-1a2b/      one capture: one host, one call
        manifest.json
        pid-4312/                    what does not change in a process
          sample-0/                  one look at it: each tool's output

The layout alone says which process and sample a file is of, so a capture whose manifest was lost still reads.
"""

from __future__ import annotations

import functools
import os
import re
import time
from typing import NamedTuple

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

_CAPTURE = re.compile(r"(?P<host>[^/]+)-(?P<stamp>\d{8}T\d{6}Z)-[0-9a-f]{4}")
_PLACE = re.compile(
    rf"(?P<capture>(?:.*/)?{_CAPTURE.pattern})/(?:pid-(?P<pid>\d{{1,10}})/(?:sample-(?P<sample>\d{{1,9}})/)?)?",
    re.DOTALL,
)


class Place(NamedTuple):
    """What a file's path says of it."""

    capture: str
    host: str
    stamp: str
    pid: int | None
    sample: int | None


def capture_name(host: str, started: float) -> str:
    """A folder name that no other capture has, on this host or another."""
    safe_host = re.sub(r"[^\w.-]", "_", host, flags=re.ASCII).lstrip(".-")[:100] or "host"
    return f"{safe_host}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime(started))}-{os.urandom(2).hex()}"


def process_folder(pid: int) -> str:
    return f"pid-{pid}"


def sample_folder(pid: int, sample: int) -> str:
    return f"{process_folder(pid)}/sample-{sample}"


def is_capture_name(name: str) -> bool:
    return bool(_CAPTURE.fullmatch(name))


def locate(path: str) -> Place | None:
    """The capture, process and sample that a `/`-separated path belongs to, if it lies in a capture."""
    return _place_of(path[: path.rfind("/") + 1])


@functools.lru_cache(maxsize=16)
def _place_of(folder: str) -> Place | None:
    found = _PLACE.match(folder)
    if not found:
        return None
    capture, host, stamp, pid, sample = found.groups()
    return Place(capture, host, stamp, int(pid) if pid else None, int(sample) if sample else None)
