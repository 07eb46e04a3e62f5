"""Reads one message by the tables."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from postmortem.model.clock import Stamp
from postmortem.model.common import ProcessIds
from postmortem.model.events import (
    Crash,
    DeviceFault,
    DeviceOom,
    Event,
    Finished,
    Member,
    Placement,
    Raised,
    Remark,
    Retry,
    Start,
    recast,
)
from postmortem.model.reports import (
    FailureTrait,
    Reporter,
)
from postmortem.model.signals import SIGNALS, ending
from postmortem.parsers.logs.rows import N, Row
from postmortem.parsers.logs.tables import ROWS
from postmortem.parsers.text.scanner import Span
from postmortem.parsers.text.stamps import parse_stamp

_MAX_TEXT = 1000
_READ = 2500
_MOST_NUMBERS = 1024

_SPELLED = {
    "segmentation": "SIGSEGV",
    "segfault": "SIGSEGV",
    "general": "SIGSEGV",
    "bus": "SIGBUS",
    "aborted": "SIGABRT",
    "killed": "SIGKILL",
    "terminated": "SIGTERM",
    "illegal": "SIGILL",
    "invalid": "SIGILL",
    "floating": "SIGFPE",
    "divide": "SIGFPE",
    "hangup": "SIGHUP",
    "interrupt": "SIGINT",
}
_RANGE = re.compile(rf"({N})(?:-({N}))?")
_OWN_RANK = re.compile(
    rf"(?i)^(?:[^\[\]]{{0,60}}[\[(|] ?)?(?:global[ _])?"
    rf"(?:rank|process_index|xla(?=:)|Exception in device=\w{{3}})[ :=_]{{0,2}}({N})\b(?![.,-]\d)"
)
_WATCHDOG = re.compile(
    rf"\[(?:PG (?:ID )?(?P<group>{N})[^\]]{{0,120}} )?Rank (?P<group_rank>{N})\] (?:NCCL|Process group) watchdog thread"
)

_TEXT_GROUPS = frozenset(("host", "job", "group", "op", "barrier", "program", "own_call", "peers_call"))

_BY_TRIGGER: dict[str, list[int]] = {}
for _index, _row in enumerate(ROWS):
    for _trigger in _row.triggers:
        _BY_TRIGGER.setdefault(_trigger, []).append(_index)
TRIGGERS = frozenset(_BY_TRIGGER)


class RowMatch(Struct, frozen=True):
    row: Row
    groups: dict[str, str]
    quoted: bool = False


@cache
def _pattern(index: int) -> re.Pattern[str]:
    return re.compile(ROWS[index].pattern, re.ASCII)


def read(text: str, triggers: Iterable[str] | None = None) -> RowMatch | None:
    """The row that fits `text`. `triggers` are those that it is already known to hold."""
    for row, found in _fitting(text[:_READ], TRIGGERS if triggers is None else triggers):
        return RowMatch(row, {name: value for name, value in found.groupdict().items() if value})
    return None


def named_spans(text: str, triggers: Iterable[str]) -> dict[str, Span]:
    """Where `text` has each of the groups that `read` gives."""
    for _, found in _fitting(text[:_READ], triggers):
        return {name: found.span(name) for name, value in found.groupdict().items() if value}
    return {}


def telling_spans(text: str, triggers: Iterable[str]) -> list[Span]:
    """All the places in `text` from which an event may take a value, other than its time."""
    if any(row.reporter is not Reporter.SELF for row, _ in _rows_of(tuple(triggers))):
        return [(0, len(text))]  # In a record or a launcher's line, a number may decide which row fits, as an Xid does.
    matches = [found for _, found in _fitting(text[:_READ], triggers)]
    matches += filter(None, (_OWN_RANK.match(text), _WATCHDOG.search(text, 0, 300)))
    return [
        found.span(group)
        for found in matches
        for group in range(1, found.re.groups + 1)
        if found[group] and group != found.re.groupindex.get("time")
    ]


def _fitting(text: str, triggers: Iterable[str]) -> Iterator[tuple[Row, re.Match[str]]]:
    for row, pattern in _rows_of(tuple([trigger for trigger in triggers if trigger in text])):
        if found := pattern.search(text):
            yield row, found


@lru_cache(maxsize=1024)
def _rows_of(triggers: tuple[str, ...]) -> list[tuple[Row, re.Pattern[str]]]:
    indexes = sorted({index for trigger in triggers for index in _BY_TRIGGER.get(trigger, ())})
    return [(ROWS[index], _pattern(index)) for index in indexes]


def clipped(text: str) -> str:
    """No word is cut, since half a secret would not be recognised as one."""
    return text if len(text) <= _MAX_TEXT else text[:_MAX_TEXT].rpartition(" ")[0] + " ..."


def numbers(text: str) -> tuple[int, ...]:
    """Those of a list such as `0-2, 5`."""
    spans = (range(int(low), int(high or low) + 1) for low, high in _RANGE.findall(text))
    return tuple(islice((number for span in spans for number in span), _MOST_NUMBERS))


def with_own_rank(who: ProcessIds, text: str) -> ProcessIds:
    """Takes the rank from a script's own label near the start of its line, where no prefix gave one."""
    found = _OWN_RANK.match(text) if who.rank is None else None
    return replace(who, rank=int(found[1])) if found else who


def signal_named(text: str) -> str | None:
    if text.isdecimal():
        return SIGNALS.get(int(text))
    return text if text.startswith("SIG") else _SPELLED.get(re.split("[ -]", text.lower())[0])


def understood(bare: Event, found: RowMatch) -> Iterator[Event]:
    """`bare`, which has only a line's text, writer and time, as the events that the line tells."""
    row, groups = found.row, {**_watchdogs_place(bare.text, found.row), **found.groups}
    tasks = numbers(groups.pop("tasks")) if "tasks" in groups else ()
    values = _time_fields(bare, parse_stamp(groups.pop("time"))) if "time" in groups else {}
    values |= row.implied | typed(groups)
    if row.event is Crash and not values.get("signal"):
        values["signal"] = "SIGABRT"
    who = _about_whom(bare, row)
    if named := _take(values, ProcessIds.__struct_fields__):
        who = replace(who, **named)
    if row.reporter is not Reporter.SELF:
        values["launcher_pid"] = bare.who.pid
    stated = _take(values, Placement.__struct_fields__)
    event = recast(
        bare,
        row.event,
        who=who,
        placement=replace(bare.placement, **stated) if stated else bare.placement,
        reporter=row.reporter,
        generic=row.generic,
        quoted=bare.quoted or found.quoted,
        **{"signal": None} | values,
    )
    if not tasks:
        yield event
    for task in tasks:
        yield replace(event, who=replace(who, task=task))


def _take(values: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: values.pop(name) for name in names if name in values}


def _watchdogs_place(text: str, row: Row) -> dict[str, str]:
    """NCCL's watchdog puts its group and rank before an error that it relays."""
    found = _WATCHDOG.search(text, 0, 300) if row.event in (Raised, DeviceOom, DeviceFault) else None
    return {name: value for name, value in found.groupdict().items() if value} if found else {}


def _time_fields(bare: Event, stamp: Stamp | None) -> dict[str, Any]:
    """A stamp within the message is the writer's own, so one before the line was a collector's."""
    if stamp is None:
        return {}
    collected = bare.collected or (bare.stamp.seconds if bare.stamp and bare.stamped else None)
    return {"stamp": stamp, "stamped": True, "collected": collected}


def typed(groups: dict[str, str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, text in groups.items():
        if name == "code":
            values["signal"], values["status"] = ending(int(text))
        elif name == "signal":
            values["signal"] = signal_named(text)
        elif name == "missing":
            values["missing"] = numbers(text)
        elif name.startswith("version_"):
            values["versions"] = ((name.removeprefix("version_"), text),)
        else:
            values[name] = text if name in _TEXT_GROUPS else int(text)
    return values


def _about_whom(bare: Event, row: Row) -> ProcessIds:
    """As far as the line's prefix tells. A launcher's line is not about its writer."""
    who = bare.who
    if row.reporter is not Reporter.SELF:
        # Slurm's own notices carry the label of a host's first task, whichever they are about.
        runs_in_task = row.reporter.is_agent or row.reporter is Reporter.SHELL
        return ProcessIds(host=who.host, node=who.node, task=who.task if runs_in_task else None)
    if row.event is Finished or bare.text.startswith("Exception in device="):
        return with_own_rank(who, bare.text)
    return who


def of_exception(bare: Raised, triggers: Iterable[str] | None = None) -> Event:
    """The event that an exception is, by its message."""
    event: Event = bare
    found = read(bare.text, triggers)
    if found and found.row.event not in (Member, Finished, Remark, Retry, Start) and not found.row.reporter.is_host:
        known = next(understood(bare, found))
        # A failed check that was raised, and did not abort, is an exception like any other.
        event = bare if known.variety is FailureTrait.CHECK_FAILED else known
    return replace(event, text=clipped(event.text))
