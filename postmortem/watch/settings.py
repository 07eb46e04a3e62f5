"""What a caller asks of `run` or `watch`, and how it is called back."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, field
from typing import Callable, Sequence

KILLED = 124
"""The exit code after `--kill` has ended a job."""


@dataclass
class Settings:
    output: str = "dumps"
    stall: float = 480.0
    """Short enough that the capture comes before NCCL's own timeout, of 600 s, ends the job."""
    kill: bool = False
    on_failure: str | None = None
    native: str = "gdb"
    keep_log: bool = True
    logs: list[str] = field(default_factory=list)


@dataclass
class Alert:
    """The verdict on some captures."""

    outcome: str
    cause: str
    summary: str
    publish: Callable[[str], str | None]
    """Prints the verdict and writes the report into a folder. Returns the report's path, if it could be written."""
    action: str = "investigate"
    hosts: Sequence[str] = ()


Judge = Callable[[Sequence[str]], Alert]
"""Given the folders of one job's captures."""


class CannotStart(Exception):
    """The job was not started. The message names the cause and the remedy."""

    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def say(message: str) -> None:
    """Tells the user. Nothing comes of it if nobody listens."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in message)
    with contextlib.suppress(OSError):
        os.write(2, f"postmortem: {text}\n".encode())
