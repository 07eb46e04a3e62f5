"""The probe's own files: the manifest, and what `/proc` said of the host and each process."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TypeVar, cast, get_args

from msgspec import Struct

from postmortem.model.common import Gap, ProcessIds, Source
from postmortem.model.findings import Finding
from postmortem.model.statements import Statement, StatementKind
from postmortem.model.system import Capture, HostFacts, ProcessFacts, ProcessState, SourceLines, Status, Task
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.interning import intern_values
from postmortem.parsers.json_text import decoded
from postmortem.schema import capture as stored
from postmortem.schema.layout import FORMAT_VERSION
from postmortem.schema.statements import StoredStatement

_KINDS = get_args(StatementKind)
_OF_THIS_FORMAT = re.compile(rb'\{\s*"postmortem": ?"\w+",\s*"format": ?%d,' % FORMAT_VERSION)
_Record = TypeVar("_Record")


class _Header(Struct):
    format: object = None


class _State(Struct):
    """`StateRecord`, with its tasks as the model has them."""

    pid: int
    time: float
    state: str
    tracer: int | None = None
    exit_status: int | None = None
    rss_bytes: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    held_locks: tuple[str, ...] = ()
    tasks: tuple[Task, ...] = ()


def _manifest(data: bytes, source: Source) -> Iterator[Finding]:
    manifest = stored.decode(stored.Manifest, data)
    yield Capture(
        host=manifest.host,
        source=source,
        started=manifest.started,
        status=_status(manifest.status),
        reason=manifest.reason,
        boot_id=manifest.boot_id,
        clock_offset=manifest.clock_offset,
        processes={int(pid): _status(status) for pid, status in manifest.processes.items()},
        whole_host=manifest.whole_host,
        boot_time=manifest.boot_time,
        address=manifest.address,
        utc_offset=manifest.utc_offset,
    )
    for gap in manifest.gaps:
        yield Gap(str(gap["what"]), str(gap["why"]), str(gap["remedy"]))
    if manifest.finished is None and manifest.status == "seen":
        yield Gap(f"The rest of the capture on {manifest.host}", "the collector did not finish", "Collect again.")


def _status(word: object) -> Status:
    """One that a later release has added means, to us, that we do not know."""
    return cast(Status, word) if word in stored.STATUSES else "not-tried"


def _host(data: bytes, source: Source) -> Iterator[Finding]:
    record = stored.decode(stored.HostRecord, data)
    yield HostFacts(record.host, source, _texts(record.facts), record.oom_kills)


def _source(data: bytes, source: Source) -> Iterator[Finding]:
    for file, lines, statements in _files_in(data):
        yield SourceLines(file, lines, source, statements)


@lru_cache(maxsize=4)
def _files_in(data: bytes) -> list[tuple[str, dict[int, str], tuple[Statement, ...]]]:
    """Most hosts give the same."""
    record = stored.decode(stored.SourceRecord, data)
    files = []
    for file, lines in record.files.items():
        statements = tuple(_statement(file, row) for row in record.statements.get(file, ()) if row["kind"] in _KINDS)
        files.append((file, {int(number): str(text) for number, text in lines.items()}, statements))
    return files


def _statement(file: str, row: StoredStatement) -> Statement:
    body, other = (range(first, last + 1) for first, last in (row.get("body", (1, 0)), row.get("other", (1, 0))))
    return Statement(
        cast(StatementKind, row["kind"]),
        file,
        str(row["function"]),
        int(row["line"]),
        test=str(row.get("test", "")),
        on_rank=bool(row["on_rank"]),
        body=body,
        other=other,
        jump=str(row.get("jump", "")),
        calls=tuple(map(str, row.get("calls", ()))),
        targets=tuple(map(str, row.get("targets", ()))),
        adds=bool(row.get("adds")),
        is_by_right=bool(row.get("is_by_right")),
    )


def _process(data: bytes, source: Source) -> Iterator[Finding]:
    record = _decode(stored.ProcessRecord, data)
    yield ProcessFacts(
        who=_with_pid(record.pid),
        source=source,
        parent=record.parent,
        command=record.command,
        started=record.started,
        inner_pid=record.inner_pid,
        environment=intern_values(record.environment),
        versions=record.versions,
    )


def _state(data: bytes, source: Source) -> Iterator[Finding]:
    record = _decode(_State, data)
    yield ProcessState(
        who=_with_pid(record.pid),
        source=source,
        state=record.state,
        time=record.time,
        tracer=record.tracer,
        rss_bytes=record.rss_bytes,
        read_bytes=record.read_bytes,
        written_bytes=record.written_bytes,
        tasks=record.tasks,
        exit_status=record.exit_status,
        held_locks=record.held_locks,
    )


@lru_cache(maxsize=64)
def _with_pid(pid: int) -> ProcessIds:
    return ProcessIds(pid=pid)


def _decode(kind: type[_Record], data: bytes) -> _Record:
    """For the files of which each process has its own."""
    if not _OF_THIS_FORMAT.match(data):
        stored.check_format(decoded(data, _Header).format)
    return decoded(data, kind)


def _texts(values: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items()}


_READERS: dict[str | None, Callable[[bytes, Source], Iterator[Finding]]] = {
    stored.Manifest.KIND: _manifest,
    stored.HostRecord.KIND: _host,
    stored.SourceRecord.KIND: _source,
    stored.ProcessRecord.KIND: _process,
    stored.StateRecord.KIND: _state,
}

DOCUMENT = DocumentFormat(
    name="capture",
    recognises=lambda head: stored.kind_of(head) in _READERS,
    parse=lambda data, name: _READERS[stored.kind_of(data)](data, Source(name)),
    max_bytes=32 << 20,
)
