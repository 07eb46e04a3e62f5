"""The torch_xla recorder's ring, with or without its padding."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.model.common import Gap, ProcessIds, Source
from postmortem.model.findings import Finding
from postmortem.model.recorded import CoreLog, RingEntry
from postmortem.model.system import ProcessFacts
from postmortem.parsers.checked import maybe, of_type
from postmortem.parsers.collectives import integers
from postmortem.parsers.document import DocumentFormat
from postmortem.schema import ring

_MOST_DIMENSIONS = 64
_MOST_REPLICAS = 1024
_KEPT_ENTRIES = 600


def _parse(data: bytes, name: str) -> Iterator[Finding]:
    rows = list(ring.rows(data))
    facts = {key: value for _, row in rows if "n" not in row for key, value in row.items()}
    if facts.get("format") != ring.VERSION:
        yield Gap(name, "it is cut off, or of a later format", "Report with the version of postmortem that recorded.")
        return
    source, who = Source(name), ProcessIds(of_type(facts["host"], str), of_type(facts["pid"], int))
    yield ProcessFacts(
        who,
        source,
        parent=of_type(facts["parent"], int),
        started=of_type(facts["started"], float),
        versions={"torch_xla": of_type(facts["version"], str)},
    )
    numbered = sorted(((of_type(row["n"], int), line, row) for line, row in rows if "n" in row), key=lambda x: x[:2])
    entries = tuple(_entry(row, Source(name, line)) for _, line, row in numbered[-_KEPT_ENTRIES:])
    exception, ended = maybe(facts.get("exception"), str), maybe(facts.get("ended"), float)
    yield CoreLog(
        replace(who, rank=of_type(facts["ordinal"], int)),
        source,
        entries,
        world_size=of_type(facts["world_size"], int),
        replica=of_type(facts["replica"], int) % _MOST_REPLICAS,
        replicas=of_type(facts["replicas"], int),
        alive=max(of_type(facts.get("alive", 0.0), float), ended or 0.0, *(entry.time for entry in entries[-1:])),
        compiling=facts.get("compiling") is True,
        returned=ended is not None and exception is None,
        exception=exception,
        frames=tuple(map(_frame, facts.get("frames", ()))),
        ended=ended,
    )


def _entry(row: dict[str, Any], source: Source) -> RingEntry:
    kind, op, call, groups, digest = (
        of_type(row.get(key, ""), str) for key in ("kind", "op", "call", "groups", "hash")
    )
    return RingEntry(
        kind,
        op,
        of_type(row["step"], int),
        of_type(row["seq"], int),
        of_type(row["time"], float),
        source,
        done="open" not in row,
        site=_frame(row["site"]) if "site" in row else None,
        call=call,
        shapes=tuple(integers(shape, _MOST_DIMENSIONS) for shape in row.get("shapes", ())),
        groups=groups,
        hash=digest,
        compiles=of_type(row.get("compiles", 0), int),
        cpu_seconds=of_type(row.get("cpu", 0.0), float),
    )


def _frame(place: list[Any]) -> Frame:
    file, line, function = place
    return Frame(of_type(function, str), of_type(file, str), maybe(line, int))


DOCUMENT = DocumentFormat("torch_xla recorder", ring.is_ring, _parse, max_bytes=4 * ring.SIZE)
