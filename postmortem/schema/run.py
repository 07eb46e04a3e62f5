"""What `run` and `watch` add to a capture."""

from __future__ import annotations

from dataclasses import dataclass, field

from postmortem.schema.capture import Record

RUN = "run.json"
LOG = "job.log"
HISTORY = "history.json"
FATAL_STACK = "fatal.txt"
REPORT = "report.html"
PEERS = "._runs"
"""In the dump folder: where the runs that share it tell each other how their part of the job does. No evidence."""


@dataclass
class RunRecord(Record):
    KIND = "run"

    id: str
    host: str
    started: float
    written: float = 0.0
    command: str | None = None
    still_seconds: float = 0.0
    """For how long the job had made no progress, until then or until its first failure."""
    stalled: bool = False
    signal: str | None = None
    """The signal from outside that told the job to end."""
    signalled: float | None = None
    ended: bool = False
    exit_status: int | None = None
    """Negative for a signal."""
    oom_kills: int = 0
    """In the job's cgroup, since the run began."""


@dataclass
class HistoryRecord(Record):
    """One process over time."""

    KIND = "history"

    pid: int
    memory: list[list[float]] = field(default_factory=list)
    """Seconds since the epoch, and resident bytes."""
    limit_bytes: int | None = None
    rank: int | None = None
    """As the process itself noted when it joined."""
    world_size: int | None = None
    ended: float | None = None
    exit_status: int | None = None
    """Negative for a signal. None where its parent took it before we could."""
