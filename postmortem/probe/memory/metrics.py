"""What XLA's runtimes count: torch_xla's metrics, which a job cannot print once it hangs, and JAX's launches."""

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

_LAUNCH_IDS = "_ZN3jax18PyLoadedExecutable15next_launch_id_E"
_SIZE_SHIFTS = (17, 16, 1)
"""Abseil's hash map keeps flags and a seed below its size: how many bits depends on the version."""
_MOST_SLOTS = 1 << 18
_MOST_PROGRAMS = 256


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


def jax_launches(python: Interpreter) -> dict[str, int]:
    """How often each program has run. Its fingerprint is the same in every process, and its ids count up from that."""
    library = python.space.library(r"libjax_common\.so") if python.module("jaxlib") else None
    pointer = library.address(_LAUNCH_IDS) if library else None
    if not pointer or not python.space.word(pointer):
        return {}
    counts = {key: (next_id - key) & 0xFFFFFFFF for key, next_id in _flat_map(python.space, python.space.word(pointer))}
    require(all(count < 1 << 31 for count in counts.values()), "the launch ids are not laid out as we know them")
    totals = {"Launches": sum(counts.values()), "Programs": len(counts)} if counts else {}
    each = {f"Program {key:016x}": count for key, count in sorted(counts.items())}
    return {**totals, **each} if len(each) <= _MOST_PROGRAMS else totals


def _flat_map(space: Space, table: int) -> list[tuple[int, ...]]:
    """The pairs of an Abseil map of one word to another. With room for just one, it keeps that within itself."""
    capacity, size, controls, slots = space.words(table, 4)
    require(capacity & (capacity + 1) == 0 and capacity < _MOST_SLOTS, "a map is not where we expected it")
    if capacity <= 1:
        return [(controls, slots)] if size >> _SIZE_SHIFTS[0] == 1 or size == 2 else []
    words = space.words(slots, 2 * capacity)
    pairs = [words[2 * at : 2 * at + 2] for at, control in enumerate(space.read(controls, capacity)) if control < 0x80]
    require(any(size >> shift == len(pairs) for shift in _SIZE_SHIFTS), "a map changed as we read it")
    return pairs
