"""Runs `postmortem report` as a user does, and measures it."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple


class Measured(NamedTuple):
    seconds: float
    peak_bytes: int
    """Of its biggest process."""
    verdict: dict[str, Any]


def report_on(path: Path) -> Measured:
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        command = [sys.executable, "-m", "postmortem", "report", str(path), "--format", "json"]
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        # Only the start is read: a child's peak is never below that of this process.
        head = output.read(8 << 20).decode(errors="ignore").partition('"verdict":')[2]
        return Measured(seconds, usage.ru_maxrss << 10, json.JSONDecoder().raw_decode(head.lstrip())[0])
