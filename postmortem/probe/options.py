"""What a caller asks of the probe, and what it hears back. All of it is plain data, which `asdict` makes JSON."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable, Optional

NATIVE_WAYS = ("gdb", "attach", "none")


@dataclass
class Options:
    output: str = "dumps"

    pid_all: bool = False
    pids: list[int] = field(default_factory=list)
    """Each with its descendants."""
    match: str | None = None
    cores: list[str] = field(default_factory=list)
    logs: list[str] = field(default_factory=list)

    native: str = "gdb"
    """One of `NATIVE_WAYS`."""
    samples: int | None = None
    """None: as many as it takes to tell whether the job moves."""
    interval: float | None = None
    """None: a second, and less while the job moves."""
    timeout: float = 120.0
    """For the whole capture. What has been seen by then is kept."""

    output_tail: bool = True
    """Copy the last lines of the files that the ranks' output goes to."""
    nccl_ras: bool = False
    dump_pipe: bool = False

    host: str | None = None
    """The name to record, where it is not the host's own."""
    py_spy: str | None = None
    """Its path, where it is neither beside our interpreter nor on PATH."""
    slurm_job: str | None = None
    """Look at no process but this job's."""
    after_death: bool = False
    """Gather the kernel's record and the cgroup's counters even if there is no process, core or log."""

    @property
    def wants_processes(self) -> bool:
        return self.pid_all or bool(self.pids) or self.match is not None


@dataclass
class Result:
    folder: str
    processes: int
    """How many were seen."""
    samples: int
    files: int
    """How many logs and dump files were copied."""
    gaps: list[dict[str, str]]
    """Each has `what`, `why` and `remedy`."""


OnProgress = Callable[[str, int, int], None]
"""Given what is being done, how much of it is done, and how much there is."""

Pace = Callable[[Optional[float]], bool]
"""Keeps many hosts in step. Given the interval that this one wants, or None if it has enough samples.

It blocks until the next sample is due on all hosts. False: take no more.
"""


class ProbeError(Exception):
    """Nothing was found, or nothing could be written. The message names the cause and the remedy."""


class NothingFound(ProbeError):
    """There is no such process or file on this host."""

    def __init__(self, message: str, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused
        """Whether there are programs that we may not look into."""
