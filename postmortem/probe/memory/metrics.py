"""torch_xla's metrics, which a job cannot print once it hangs."""

from __future__ import annotations

import re
import struct
from typing import Iterator

from postmortem.probe.memory import cpp
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.memory.ring import CPU_LIBRARY
from postmortem.probe.memory.space import Space, require

XLA_LIBRARY = r"_XLAC\."
_ARENAS = (
    (XLA_LIBRARY, "_ZZN9torch_xla7runtime7metrics12MetricsArena3GetEvE5arena"),
    (CPU_LIBRARY, "_ZZN5torch4lazy12MetricsArena3GetEvE5arena"),
)
_SAMPLE_COUNT = cpp.MUTEX + 32
"""In a metric: after its lock and the function that prints it."""
_NAME = re.compile(r"[ -~]{1,200}")
_MOST = 8192
_UNKNOWN_LAYOUT = "the metrics are not laid out as we know them"
_FINISHED = ("ExecuteTime", "ExecuteReplicatedTime")
_SAMPLE = struct.Struct("<qd")
"""Of something timed: when it ended and how long it took, in nanoseconds."""


def xla_metrics(python: Interpreter) -> dict[str, int]:
    """A counter's value and a metric's count of samples, by name, where they are not zero."""
    space = python.space
    values: dict[str, int] = {}
    for arena in _arenas(python):
        values.update({name: space.number(at + _SAMPLE_COUNT) for name, at in _table(space, arena).items()})
        values.update({name: space.number(at) for name, at in _table(space, arena + cpp.TREE).items()})
    require(all(abs(value) < 1 << 44 for value in values.values()), _UNKNOWN_LAYOUT)
    return {name: value for name, value in sorted(values.items()) if value}


def new_graphs(python: Interpreter) -> int | None:
    """How many graphs it has compiled that have never finished. None where it has compiled none at all.

    Programs finish in the order of their launches, and a host may compile many launches ahead of its device.
    """
    space = python.space
    metrics = {name: at for arena in _arenas(python) for name, at in _table(space, arena).items()}
    if "CompileTime" not in metrics:
        return None
    finished = [sample for name in _FINISHED if name in metrics for sample in _samples(space, metrics[name])]
    require(all(0 <= duration <= end for end, duration in finished), _UNKNOWN_LAYOUT)
    last_launch = max((end - int(duration) for end, duration in finished), default=0)
    return sum(end > last_launch for end, _ in _samples(space, metrics["CompileTime"]))


def _arenas(python: Interpreter) -> Iterator[int]:
    """For each: where its map of metrics stands. That of its counters follows."""
    for pattern, symbol in _ARENAS if python.module("_XLAC") else ():
        library = python.space.library(pattern)
        pointer = library.address(symbol) if library else None
        require(pointer, "this build of torch_xla does not name its metrics")
        arena = python.space.word(pointer or 0)
        if arena:
            yield arena + cpp.MUTEX


def _table(space: Space, table: int) -> dict[str, int]:
    pairs = cpp.tree_items(space, table, _MOST)
    addresses = {cpp.string(space, pair): space.word(cpp.after_string(space, pair)) for pair in pairs}
    require(all(map(_NAME.fullmatch, addresses)), _UNKNOWN_LAYOUT)
    return addresses


def _samples(space: Space, metric: int) -> list[tuple[int, float]]:
    """Those that it still holds, in no order."""
    slots = cpp.vector(space, metric + _SAMPLE_COUNT + 8, _SAMPLE.size, _MOST)
    count = min(len(slots), space.word(metric + _SAMPLE_COUNT))
    return list(_SAMPLE.iter_unpack(space.read(slots.start, count * _SAMPLE.size))) if count else []
