"""The facts in a rank's variables and counters: what should agree with its peers', and what has risen."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec.structs import replace

from postmortem.activity.blocks import Code
from postmortem.activity.movement import COMPILE_COUNTERS, STEP_COUNTERS
from postmortem.analysis.facts.stacks import motion
from postmortem.analysis.facts.stacks.threads import RankSamples
from postmortem.knowledge.jax import PROGRAM_COUNTER
from postmortem.model.facts import Advanced, Basis, Compiled, Doing, Fact, InFlight, Quantity, Value


def facts(samples: RankSamples, doing: Doing, code: Code) -> Iterator[Fact]:
    for (function, name), turn in motion.turns(samples.last, code).items():
        yield Value(samples.actor, doing.basis, Quantity.TURN, turn, name, function)
    yield from _unfinished_shapes(samples, doing.basis)
    for counters in samples.last.sample.counters[:1]:
        basis = replace(doing.basis, source=counters.source)
        yield from _shapes(samples, basis)
        if any(each.metrics for thread in samples.history for each in thread.sample.counters):
            yield from _programs(samples, basis)
            yield from _compiles(samples, basis)
        if counters.queue and not samples.shares_its_process:
            yield InFlight(samples.actor, basis, counters.queue)
    if doing.is_moving and (advanced := next(changed_numbers(samples, doing.basis, code), None)):
        yield advanced


def in_flight(samples: RankSamples) -> set[int]:
    """Each count of unfinished programs that its last two samples gave."""
    queues = [each.queue for thread in samples.history[-2:] for each in thread.sample.counters if each.queue]
    if not queues or samples.shares_its_process:
        return set()
    return {queue.in_flight for queue in queues if queue.in_flight is not None}


def _unfinished_shapes(samples: RankSamples, basis: Basis) -> Iterator[Value]:
    for progress in samples.last.sample.progress:
        for group in progress.groups:
            if group.unfinished_shape is not None:
                source = replace(basis, source=progress.source)
                yield Value(samples.actor, source, Quantity.SHAPE, group.unfinished_shape, function=group.name)


def _shapes(samples: RankSamples, basis: Basis) -> Iterator[Value]:
    thread = samples.last
    keys = (thread.tid, thread.python and thread.python.pthread)
    found = (counters.shapes.get(key or 0) for counters in thread.sample.counters for key in keys)
    for variable, shape in next(filter(None, found), {}).items():
        function, _, name = variable.rpartition(".")
        yield Value(samples.actor, basis, Quantity.SHAPE, shape, name, function)


def _programs(samples: RankSamples, basis: Basis) -> Iterator[Value]:
    for name, count in motion.metrics(samples.last.sample).items():
        if name.startswith(PROGRAM_COUNTER):
            yield Value(samples.actor, basis, Quantity.LAUNCHES, count, name.removeprefix(PROGRAM_COUNTER))


def _compiles(samples: RankSamples, basis: Basis) -> Iterator[Compiled]:
    readings = (motion.metrics(thread.sample) for thread in samples.history)
    totals = [max(reading.get(name, 0) for name in COMPILE_COUNTERS) for reading in readings if reading]
    counts = tuple(after - before for before, after in pairwise(totals))
    if any(counts):
        yield Compiled(samples.actor, basis, counts)


def changed_numbers(samples: RankSamples, basis: Basis, code: Code) -> Iterator[Advanced]:
    first, last = samples.history[0], samples.history[-1]
    turns = motion.turns(first, code)
    for variable, turn in motion.turns(last, code).items():
        if turns.get(variable, turn) != turn:
            yield Advanced(samples.actor, basis, turns[variable], turn, name=variable[1])
    metrics = motion.metrics(first.sample)
    for name, count in motion.metrics(last.sample).items():
        if name in STEP_COUNTERS and metrics.get(name, count) != count:
            yield Advanced(samples.actor, basis, metrics[name], count, name=name)
    sequences = motion.sequence_numbers(first.sample)
    for key, seq in motion.sequence_numbers(last.sample).items():
        if sequences.get(key, seq) != seq:
            yield Advanced(samples.actor, basis, sequences[key], seq, group=key[1])
