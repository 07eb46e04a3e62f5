"""Collecting from many hosts at once, and asking in advance what they allow."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from postmortem.api.collect import Check, Options, check_options
from postmortem.fleet.errors import FleetError, WrongCall
from postmortem.fleet.hostlist import fold
from postmortem.fleet.pod import OnProgress, Pod, Progress
from postmortem.model.common import Gap
from postmortem.model.errors import PostmortemError, UsageError

if TYPE_CHECKING:
    from postmortem.fleet.visit import Outcome

__all__ = ["Host", "OnProgress", "Pod", "Progress", "Visited", "collect_pod", "examine_pod", "fold"]


@dataclass(frozen=True, slots=True)
class Host:
    name: str
    """As it was asked for."""
    failure: Gap | None
    """Why it was not seen, or not to the end."""
    folder: Path | None
    processes: int
    samples: int
    files: int
    """Logs and cores."""
    gaps: tuple[Gap, ...]
    checks: tuple[Check, ...]
    bytes_sent: int
    bytes_received: int


@dataclass(frozen=True, slots=True)
class Visited:
    hosts: tuple[Host, ...]
    parallel: int
    """How many were connected at once. Where that is not all, they were sampled in waves."""


def collect_pod(pod: Pod, options: Options, on_progress: OnProgress | None = None) -> Visited:
    """Writes a capture of each host into the dump folder. A host that fails raises nothing: see its `failure`."""
    check_options(options)
    return _visit(pod, options, on_progress)


def examine_pod(pod: Pod, on_progress: OnProgress | None = None) -> Visited:
    """Runs `doctor`'s checks on each host."""
    return _visit(pod, None, on_progress)


def _visit(pod: Pod, options: Options | None, on_progress: OnProgress | None) -> Visited:
    # Every `collect` imports this module for its flags, and most are for one host.
    from postmortem.fleet.tour import tour

    with _errors_for_the_user():
        toured = tour(pod, options, on_progress)
    return Visited(tuple(map(_host, toured.outcomes)), toured.parallel)


def _host(outcome: "Outcome") -> Host:
    trouble = outcome.trouble
    return Host(
        name=outcome.address,
        failure=Gap(f"Host {outcome.address}", trouble.why, trouble.remedy) if trouble else None,
        folder=Path(outcome.folder) if outcome.folder else None,
        processes=outcome.processes,
        samples=outcome.samples,
        files=outcome.files,
        gaps=tuple(Gap(**gap) for gap in outcome.gaps),
        checks=tuple(outcome.checks),
        bytes_sent=outcome.bytes_sent,
        bytes_received=outcome.bytes_received,
    )


@contextlib.contextmanager
def _errors_for_the_user() -> Iterator[None]:
    try:
        yield
    except FleetError as error:
        raise (UsageError if isinstance(error, WrongCall) else PostmortemError)(str(error)) from error
