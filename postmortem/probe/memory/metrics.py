"""torch_xla's metrics and counters: the report that a job cannot print once it hangs."""

from __future__ import annotations

import re

from postmortem.probe.memory import cpp
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.memory.ring import CPU_LIBRARY
from postmortem.probe.memory.space import Space, require

_ARENAS = (
    (r"_XLAC\.", "_ZZN9torch_xla7runtime7metrics12MetricsArena3GetEvE5arena"),
    (CPU_LIBRARY, "_ZZN5torch4lazy12MetricsArena3GetEvE5arena"),
)
_SAMPLE_COUNT = cpp.MUTEX + 32
"""In a metric: after its lock and the function that prints it."""
_NAME = re.compile(r"[ -~]{1,200}")
_MOST = 8192


def xla_metrics(python: Interpreter) -> dict[str, int]:
    """A counter's value and a metric's count of samples, by name, where they are not zero."""
    space = python.space
    values: dict[str, int] = {}
    for pattern, symbol in _ARENAS if python.module("_XLAC") else ():
        library = space.library(pattern)
        pointer = library.address(symbol) if library else None
        require(pointer, "this build of torch_xla does not name its metrics")
        arena = space.word(pointer or 0)
        if arena:
            values.update(_table(space, arena + cpp.MUTEX, _SAMPLE_COUNT))
            values.update(_table(space, arena + cpp.MUTEX + cpp.TREE, 0))
    return {name: value for name, value in sorted(values.items()) if value}


def _table(space: Space, table: int, offset: int) -> dict[str, int]:
    values = {
        cpp.string(space, pair): space.number(space.word(cpp.after_string(space, pair)) + offset)
        for pair in cpp.tree_items(space, table, _MOST)
    }
    sane = all(_NAME.fullmatch(name) and abs(value) < 1 << 44 for name, value in values.items())
    require(sane, "the metrics are not laid out as we know them")
    return values
