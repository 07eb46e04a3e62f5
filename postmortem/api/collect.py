"""Collecting on this host, and asking in advance what it allows."""

import math
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from postmortem.model.common import Gap
from postmortem.model.errors import PostmortemError, UsageError
from postmortem.probe.capture import capture
from postmortem.probe.doctor import Check, examine
from postmortem.probe.options import NATIVE_WAYS, OnProgress, Options, ProbeError

__all__ = ["Check", "Collected", "OnProgress", "Options", "check_options", "collect", "collect_here", "doctor"]

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, slots=True)
class Collected:
    folder: Path
    """The capture, within the dump folder."""
    processes: int
    samples: int
    files: int
    """The logs and dump files that were copied."""
    gaps: tuple[Gap, ...]


def collect(
    output: PathLike = "dumps",
    *,
    pid_all: bool = False,
    pids: Iterable[int] = (),
    match: str | None = None,
    cores: Iterable[PathLike] = (),
    logs: Iterable[PathLike] = (),
    native: str = "gdb",
    samples: int | None = None,
    interval: float | None = None,
    timeout: float = Options.timeout,
    nccl_ras: bool = False,
    dump_pipe: bool = False,
    output_tail: bool = True,
    on_progress: OnProgress | None = None,
) -> Collected:
    """Writes a capture of this host into the dump folder `output`, as `postmortem collect` does."""
    options = Options(
        output=os.fspath(output),
        pid_all=pid_all,
        pids=list(pids),
        match=match,
        cores=[os.fspath(path) for path in cores],
        logs=[os.fspath(path) for path in logs],
        native=native,
        samples=samples,
        interval=interval,
        timeout=timeout,
        nccl_ras=nccl_ras,
        dump_pipe=dump_pipe,
        output_tail=output_tail,
    )
    return collect_here(options, on_progress)


def collect_here(options: Options, on_progress: OnProgress | None = None) -> Collected:
    check_options(options)
    _require_linux()
    try:
        result = capture(options, on_progress)
    except ProbeError as error:
        raise PostmortemError(str(error)) from error
    gaps = tuple(Gap(**gap) for gap in result.gaps)
    return Collected(Path(result.folder), result.processes, result.samples, result.files, gaps)


def doctor() -> list[Check]:
    _require_linux()
    return examine()


def _require_linux() -> None:
    if not sys.platform.startswith("linux"):
        raise PostmortemError("Collecting needs Linux. Run it on the job's host, or reach that host with --hosts.")


def check_options(options: Options) -> None:
    """Raises `UsageError` for a wrong call."""
    ways = options.pid_all + bool(options.pids) + (options.match is not None)
    mistakes = (
        (ways > 1, "Pass only one of --pid-all, --pid and --match."),
        (
            not (ways or options.cores or options.logs or options.after_death),
            "Say what to collect: --pid-all, --pid PID or --match REGEX; after the job has died, --core or --logs.",
        ),
        (ways and options.cores, "--core is for a job that has died. Pass it without --pid-all, --pid and --match."),
        (any(pid <= 0 for pid in options.pids), "--pid takes positive numbers."),
        (options.match == "", "--match is empty, and would choose every process. Pass a part of the job's command."),
        (options.native not in NATIVE_WAYS, "--native is gdb, attach or none."),
        (options.samples is not None and options.samples < 1, "--samples is 1 or more."),
        (not 0 <= (options.interval or 0) < math.inf, "--interval is a number of seconds, 0 or more."),
        (not 0 < options.timeout <= 1e6, "--timeout is a number of seconds, above 0 and at most a million."),
        (not options.output, "-o is empty. Pass a folder."),
    )
    for wrong, message in mistakes:
        if wrong:
            raise UsageError(message)
    try:
        re.compile(options.match or "")
    except re.error as error:
        raise UsageError(f"--match is not a regular expression: {error}.") from error
