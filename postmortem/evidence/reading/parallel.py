"""Parses many files on all cores, where that pays and is safe."""

import fcntl
import gc
import os
import pickle
import signal
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple, NoReturn

from postmortem.evidence.reading.indexed import parse_capture
from postmortem.evidence.reading.parsing import parse_entry
from postmortem.evidence.reading.walk import InputFile
from postmortem.model.findings import ParsedFile
from postmortem.parsers import registry

MIN_WORK = 16 << 20
"""In bytes. Below it, starting workers costs more than it saves."""

_WORK_OF_A_FILE = 8 << 10
_LEAST_WORK_OF_A_BATCH = 2 << 20
_MOST_BATCHES = 256
"""What the files of a batch have in common is sent once."""
_PIPE_BYTES = 1 << 20
"""Room for a batch's findings, so that a worker goes on while the parent waits for another."""
_MOST_SHARES = 16


class _Worker(NamedTuple):
    pid: int
    results: IO[bytes]


def parse_all(entries: list[InputFile], verbatim: bool) -> Iterator[ParsedFile]:
    """In the order of `entries`, whoever parsed them. This process takes a share too, which needs no sending."""
    batches = _batches(entries)
    workers: list[_Worker] = []
    try:
        shares = _share_count(entries, len(batches))
        with suppress(OSError):
            for share in range(1, shares):
                workers.append(_start(batches[share::shares], verbatim, workers))
        for index, batch in enumerate(batches):
            share = index % shares
            done = _receive(workers[share - 1]) if 0 < share <= len(workers) else None
            yield from _parse(batch, verbatim) if done is None else done
    finally:
        for worker in workers:
            worker.results.close()
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(worker.pid, signal.SIGKILL)
                os.waitpid(worker.pid, 0)


def _parse(batch: list[InputFile], verbatim: bool) -> Iterator[ParsedFile]:
    for entry in batch:
        yield from parse_capture(entry) if entry.is_capture else parse_entry(entry, verbatim)


def _work(entry: InputFile) -> int:
    return _WORK_OF_A_FILE + (entry.size or 0)


def _batches(entries: list[InputFile]) -> list[list[InputFile]]:
    batches: list[list[InputFile]] = []
    work = enough = max(_LEAST_WORK_OF_A_BATCH, sum(map(_work, entries)) // _MOST_BATCHES)
    for entry in entries:
        if work >= enough:
            batches.append([])
            work = 0
        batches[-1].append(entry)
        work += _work(entry)
    return batches


def _share_count(entries: list[InputFile], batches: int) -> int:
    """One where a pipe is among the input, since what a failed worker took from it could not be read again."""
    if sum(map(_work, entries)) < MIN_WORK or any(entry.size is None and not entry.gap for entry in entries):
        return 1
    return min(len(os.sched_getaffinity(0)), batches, _MOST_SHARES) if _is_safe_to_fork() else 1


def _is_safe_to_fork() -> bool:
    """A child would inherit the locks of other threads, held for ever. Spawning would run a caller's script again."""
    try:
        return len(os.listdir("/proc/self/task")) == 1 and signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL
    except OSError:
        return False


def _start(batches: list[list[InputFile]], verbatim: bool, others: list[_Worker]) -> _Worker:
    registry.scanners()  # Imported once, and not by each worker.
    reading, writing = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    try:
        pid = os.fork()
        if not pid:
            _serve(batches, verbatim, writing, [reading, *(other.results.fileno() for other in others)])
    except OSError:
        os.close(reading)
        raise
    finally:
        os.close(writing)
    return _Worker(pid, os.fdopen(reading, "rb"))


def _serve(batches: list[list[InputFile]], verbatim: bool, pipe: int, inherited: list[int]) -> NoReturn:
    """With only the parent at the other end of its pipe, a worker ends at its next write if the parent has died."""
    try:
        gc.freeze()
        for descriptor in inherited:
            os.close(descriptor)
        with os.fdopen(pipe, "wb") as results:
            for batch in batches:
                results.write(pickle.dumps(list(_parse(batch, verbatim)), pickle.HIGHEST_PROTOCOL))
                results.flush()
    finally:
        os._exit(0)


def _receive(worker: _Worker) -> list[ParsedFile] | None:
    """The worker's next batch, or None if it has died."""
    try:
        batch: list[ParsedFile] = pickle.load(worker.results)
    except (EOFError, pickle.UnpicklingError):
        return None
    return batch
