"""Copies of processes' stacks. They hold secrets, so they stay in memory."""

from __future__ import annotations

import io
import marshal
import time
from dataclasses import dataclass
from typing import Iterator, NamedTuple, Sequence

from postmortem.probe import tools
from postmortem.probe.native import blocked_calls, freeze, machines, stack_memory

_BATCH = 16
_IMPORTS = (machines.__name__, blocked_calls.__name__, stack_memory.__name__)


class ThreadCopy(NamedTuple):
    tid: int
    registers: tuple[int, ...]
    pieces: stack_memory.Pieces
    held: float | None
    """For how many seconds it was paused. None: it was not, and most of its registers are unknown."""


@dataclass
class Snapshot:
    pid: int
    threads: list[ThreadCopy]
    error: int = 0
    """Why the kernel refused."""
    missed: Sequence[int] = ()
    """The threads that went from one call to the next, and could never be paused safely."""
    failure: tools.ToolOutput | None = None
    """How the helper ended, where it did so with this process in hand."""


def is_supported() -> bool:
    return machines.IS_KNOWN


def take(pids: Sequence[int], deadline: float) -> Iterator[Snapshot]:
    """One snapshot a pid, in their order."""
    waiting = list(pids)
    while waiting:
        batch = waiting[:_BATCH]
        output = _run_helper(batch, min(deadline - time.monotonic(), freeze.SECONDS_A_PROCESS * len(batch)))
        snapshots = list(_read(output.stdout))
        if len(snapshots) < len(batch):
            snapshots.append(Snapshot(batch[len(snapshots)], [], failure=output))
        del waiting[: len(snapshots)]
        yield from snapshots


def _run_helper(pids: list[int], seconds: float) -> tools.ToolOutput:
    if seconds <= 0:
        return tools.ToolOutput(None, b"", "")
    try:
        return tools.finish(tools.start_helper(freeze.__name__, list(map(str, pids)), _IMPORTS), seconds)
    except OSError as error:
        return tools.ToolOutput(127, b"", str(error))


def _read(printed: bytes) -> Iterator[Snapshot]:
    stream = io.BytesIO(printed)
    while True:
        try:
            pid, error, copies, missed = marshal.load(stream)
        except (EOFError, ValueError, TypeError):
            return
        threads = [ThreadCopy(tid, tuple(raw), pieces, held) for tid, raw, pieces, held in copies]
        yield Snapshot(pid, threads, error, missed)
