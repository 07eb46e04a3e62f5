"""Where each shape of line from NCCL's watchdog has its writer and its numbers, and what a rank's lines add up to."""

import re
from collections.abc import Callable, Hashable
from functools import lru_cache
from operator import itemgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from postmortem.model.events import CollectiveWait
from postmortem.parsers.logs import match
from postmortem.parsers.text.scanner import Line
from postmortem.parsers.text.shapes import columns_outside

_LOGGER = "ProcessGroupNCCL.cpp"
_CAUGHT = re.compile(r"\[[^\]]{0,200}\] Watchdog caught collective operation timeout")
_RANK = re.compile(r"(?: *what\(\): +)?\[[^\]]{0,200}?Rank (\d{1,9})\] ")
_OWN_PREFIX = re.compile(r"\[rank\d{1,9}\]:$")


class Told(Struct, frozen=True, cache_hash=True):
    """What one rank's lines have told so far. Ranks whose lines are alike share one."""

    seq: int | None = None
    op: str | None = None
    numel: int | None = None
    numel_out: int | None = None
    millis: int | None = None
    group: str | None = None
    enqueued: int | None = None
    completed: int | None = None
    restated_in: tuple[int, ...] = ()


class WatchdogShape(Struct, eq=False):
    model: CollectiveWait
    """What the last line of this shape to be parsed has given."""
    is_timeout: bool
    """Whether it begins a rank's report."""
    is_uncaught: bool
    """Whether it is C++'s `what():`, which lacks torch's prefix, and belongs to the line above it."""
    rank: slice
    writer_of: Callable[[bytes], Hashable]
    """Gives the prefixes and the rank."""
    launcher_of: Callable[[bytes], Hashable]
    """The same without torch's own prefix."""
    names: tuple[str, ...]
    values_of: Callable[[bytes], tuple[bytes, ...]]

    def added_to(self, told: Told, data: bytes) -> Told | None:
        """None unless the line `data` agrees with `told`, and adds to it only under the same sequence number."""
        return _added(told, self.names, self.values_of(data), None if self.is_timeout else self.model.source.line)


def is_watchdogs(line: Line) -> bool:
    return line.fields.get("place", "").startswith(_LOGGER) and "repeated" not in line.fields


def is_uncaught(line: Line) -> bool:
    return line.text.lstrip().startswith("what():")


def is_timeout(line: Line) -> bool:
    return bool(_CAUGHT.match(line.text))


def shape_of(line: Line, event: CollectiveWait) -> WatchdogShape | None:
    """None where the line names no rank, or tells something for which `Told` has no place."""
    rank, spans = _RANK.match(line.text), match.named_spans(line.text, line.triggers)
    is_placed = spans.pop("group_rank", None) is not None
    if not (rank and line.raw.isascii()) or not spans.keys() <= set(Told.__struct_fields__):
        return None
    if is_timeout(line) and not (is_placed and "seq" in spans):
        return None
    start = len(line.raw) - len(line.text)
    own_rank, *values = (slice(start + first, start + last) for first, last in (rank.span(1), *spans.values()))
    prefixes = line.raw[: start if is_uncaught(line) else line.raw.rfind("[", 0, line.raw.index(_LOGGER))]
    writer_of, launcher_of = (
        itemgetter(*columns_outside((), text, line), own_rank) for text in (prefixes, _OWN_PREFIX.sub("", prefixes))
    )
    # With two empty columns more, the getter gives a tuple however few the values are.
    values_of = itemgetter(*values, slice(0), slice(0))
    return WatchdogShape(
        event, is_timeout(line), is_uncaught(line), own_rank, writer_of, launcher_of, tuple(spans), values_of
    )


@lru_cache(maxsize=1 << 12)
def _added(told: Told, names: tuple[str, ...], values: tuple[bytes, ...], model: int | None) -> Told | None:
    try:
        stated = match.typed({name: value.decode() for name, value in zip(names, values, strict=False)})
    except ValueError:  # A letter, where the model has a digit.
        return None
    news: dict[str, Any] = {name: value for name, value in stated.items() if getattr(told, name) != value}
    if news and ("seq" not in stated or any(getattr(told, name) is not None for name in news)):
        return None
    is_new_line = model is not None and model not in told.restated_in
    return replace(told, **news, restated_in=(*told.restated_in, model) if is_new_line else told.restated_in)
