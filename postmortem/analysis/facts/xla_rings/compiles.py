"""Which core compiled, and at which line."""

from collections.abc import Iterator, Sequence

from postmortem.analysis.facts.xla_rings.core_ring import STEPS_AHEAD, CoreRing
from postmortem.model.facts import Basis, Quantity, Recompiles, RingValue
from postmortem.model.recorded import CoreLog, RingEntry

_OWN_SHARE_OF_CPU = 0.3
_RECENT_PASSES, _LEAST_PASSES, _LEAST_COMPILES = 10, 5, 3


def _own_compiles(cores: Sequence[CoreRing], since_step: int = 0) -> dict[CoreRing, list[RingEntry]]:
    """The calls in which each core compiled. The count is its process's, so among threads the CPU time tells whose."""
    compiled = {core: [e for e in core.log.entries if e.compiles and e.step >= since_step] for core in cores}
    dearest: dict[tuple[object, int], float] = {}
    for core, entries in compiled.items():
        for entry in entries:
            for step in range(entry.step - STEPS_AHEAD, entry.step + STEPS_AHEAD + 1):
                key = core.log.who.host_and_pid, step
                dearest[key] = max(dearest.get(key, 0.0), entry.cpu_seconds)

    def is_own(log: CoreLog, entry: RingEntry) -> bool:
        return log.replicas == 1 or entry.cpu_seconds >= _OWN_SHARE_OF_CPU * dearest[log.who.host_and_pid, entry.step]

    return {core: [entry for entry in entries if is_own(core.log, entry)] for core, entries in compiled.items()}


def recompiles(cores: Sequence[CoreRing]) -> Iterator[Recompiles]:
    """For each core, the dearest line that still compiles on most passes."""
    for core, own in _own_compiles(cores).items():
        lines = filter(None, (_recompiles_at(core, site, set(own)) for site in dict.fromkeys(e.site for e in own)))
        if dearest := max(lines, key=lambda fact: sum(entry.cpu_seconds for entry in fact.entries), default=None):
            yield dearest


def _recompiles_at(core: CoreRing, site: object, own: set[RingEntry]) -> Recompiles | None:
    log = core.log
    passes = [entry for entry in log.entries if (entry.site, entry.kind, entry.done) == (site, "graph", True)]
    passes = passes[-_RECENT_PASSES:]
    compiled = tuple(entry for entry in passes if entry in own)
    if len(passes) < _LEAST_PASSES or len(compiled) < max(_LEAST_COMPILES, len(passes) / 2):
        return None
    is_current = not own.isdisjoint(passes[-3:]) and passes[-1].step >= log.step - 2
    is_spread = len({(entry.step, entry.seq) for entry in compiled}) > 2 or log.step == log.seq == 0
    if not (is_current and is_spread):
        return None
    return Recompiles(
        core.actor, Basis(compiled[-1].source), compiled, len(passes), _changing_batches(log, compiled[0])
    )


def _changing_batches(log: CoreLog, since: RingEntry) -> tuple[RingEntry, ...]:
    batches = [entry for entry in log.entries if entry.kind == "batch" and entry.done and entry.step >= since.step]
    return tuple(batches[-2:]) if len({batch.shapes for batch in batches}) > 2 else ()


def lone_compiles(cores: Sequence[CoreRing], is_sampled: bool) -> Iterator[RingValue]:
    """Whether each core needed a new graph just before all stopped, where only a few did."""
    if not all(core.log.waits_for_device and not core.log.compiling for core in cores):
        return
    step = min(core.log.step for core in cores)
    compiled = {core: entries[0] for core, entries in _own_compiles(cores, step - 2).items() if entries}
    if not compiled or 2 * len(compiled) > len(cores) or any(entry.step < step - 1 for entry in compiled.values()):
        return
    for core in cores:
        entry = compiled.get(core, core.log.entries[-1])
        basis = Basis(entry.source, is_sampled=is_sampled)
        is_new = core in compiled
        yield RingValue(core.actor, basis, Quantity.NEW_GRAPH, is_new, entries=core.up_to(entry), is_routine=not is_new)
