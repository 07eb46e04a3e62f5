"""The members of a group gave one sequence number to different calls, or the cores of a pod ran different graphs."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from postmortem.analysis.explain import hangs
from postmortem.analysis.explain.disagreement import disagreement
from postmortem.analysis.graph import Graph
from postmortem.analysis.sides import sides
from postmortem.knowledge import torch
from postmortem.model.explanation import Doubt, Explanation, Group, Op, Point, Side, Strength, Support, Trouble
from postmortem.model.facts import Actor, Quantity, Reached, RingValue, Signature, Value
from postmortem.model.faults import FaultKind
from postmortem.model.progress import Collective

_Entries = Mapping[Reached, Collective]


def different_calls(graph: Graph) -> Iterator[Explanation]:
    """For each group, the first unfinished collective to which its members brought different operations or sizes."""
    for group in graph.waits.groups.values():
        for seq, entries in _unfinished_by_number(graph, group):
            split = compare_calls(graph, entries)
            if len(split) > 1:
                members, op = len(group.members) + group.unseen, Op(group=group, seq=seq)
                yield disagreement(
                    graph, split, members=members, kind=FaultKind.MISMATCH, strength=Strength.PROVEN, op=op
                )
                break


def _unfinished_by_number(graph: Graph, group: Group) -> list[tuple[int, _Entries]]:
    views = [fact for member in group.members if (fact := graph.facts.reached(member).get(group.name))]
    may_be_unfinished = any(fact.group.waiting or fact.only_launches for fact in views)
    if not may_be_unfinished or any(fact.group.counts_p2p and fact.group.recent for fact in views):
        return []
    unfinished = {entry.seq for fact in views for entry in fact.group.recent if fact.only_launches or not entry.done}
    numbered: dict[int, dict[Reached, Collective]] = defaultdict(dict)
    for fact in views:
        for entry in fact.group.recent:
            if entry.seq in unfinished and not entry.p2p:
                numbered[entry.seq][fact] = entry
    return [(seq, entries) for seq, entries in sorted(numbered.items()) if _may_be_unfinished(entries)]


def _may_be_unfinished(entries: _Entries) -> bool:
    return any(fact.only_launches or not entry.done for fact, entry in entries.items())


def compare_calls(graph: Graph, entries: _Entries) -> list[Side]:
    """By their operation, or where that is the same, by their size. One side means that no difference shows."""
    calls = {fact: _call_of(entry) for fact, entry in entries.items()}
    signatures = _signatures(set(calls.values()))
    named = ((fact, signatures[call]) for fact, call in calls.items() if call in signatures)
    return sides(graph.facts, (Value(fact.actor, fact.basis, Quantity.CALL, call) for fact, call in named))


def _call_of(entry: Collective) -> Collective:
    """Without what is its rank's own, so that most ranks' are equal."""
    return replace(entry, done=False, order=0, frames=(), step=None)


def _signatures(calls: set[Collective]) -> dict[Collective, Signature]:
    ops = {call: torch.operation(call.op) for call in calls}
    if "coalesced" in ops.values():
        return {}
    named = {call: Signature(op) for call, op in ops.items() if op not in torch.UNSPECIFIC}
    if len(set(named.values())) == 1 and all(map(_must_agree_on_size, named)):
        return _with_sizes(named) or named
    return named


def _must_agree_on_size(entry: Collective) -> bool:
    """An all-to-all that expects just as much as it sends is taken to have equal splits."""
    op = torch.operation(entry.op)
    return op in torch.SAME_SIZE or (op == torch.ALL_TO_ALL and _sent(entry) == entry.output_elements)


def _sent(entry: Collective) -> int:
    return sum(map(math.prod, entry.shapes))


def uneven_splits(graph: Graph) -> Iterator[Explanation]:
    """An all-to-all whose members send another amount, in all, than they expect. The totals do not say who is wrong."""
    for op in graph.waits.ops:
        if op.group is None or torch.operation(op.name) != torch.ALL_TO_ALL or not op.group.is_listed:
            continue
        entries = graph.waits.entries_in(op)
        if len(entries) < len(op.group.members) or any(each.output_elements is None for each in entries.values()):
            continue
        sent, expected = sum(map(_sent, entries.values())), sum(each.output_elements or 0 for each in entries.values())
        if sent != expected:
            views = tuple(graph.facts.reached(actor)[op.group.name] for actor in entries)
            yield Explanation(
                kind=FaultKind.UNEVEN_SPLITS,
                root=Trouble.DISAGREEMENT,
                strength=Strength.PROVEN,
                facts=views,
                onset=graph.first_timeout,
                victims=tuple(entries),
                place=graph.facts.doing(views[0].actor).place,
                op=op,
                count=sent,
                total=expected,
                support=(Support(Point.SENT_AND_EXPECTED, views), *hangs.standing(graph)),
                doubts=hangs.doubts(graph),
            )
            return


def _with_sizes(calls: Iterable[Collective]) -> dict[Collective, Signature]:
    """A recorder gives every input's shape and type, and a watchdog only the size of the first."""
    sized = [call for call in calls if call.elements is not None]
    if all(call.shapes for call in sized):
        with_types = all(call.dtypes for call in sized)
        return {call: _full_signature(call, with_types) for call in sized}
    return {call: Signature(torch.operation(call.op), call.elements) for call in sized}


def _full_signature(entry: Collective, with_type: bool) -> Signature:
    return Signature(torch.operation(entry.op), _sent(entry), entry.dtypes[0] if with_type else "", shapes=entry.shapes)


def ran_ahead(graph: Graph) -> Iterator[Explanation]:
    """One rank alone got through the collective that all the others are stuck in, and waits in another kind of call."""
    if not graph.facts.is_whole or graph.waits.awaited:
        return
    for op, tally in graph.waits.attendance.items():
        is_one_ahead = len(tally.finished) == 1 and len(tally.inside) == len(graph.facts.ranks) - 1 > 1
        if not is_one_ahead or tally.finished[0] in graph.waits.entries_in(op):
            continue
        own = graph.waits.oldest_op(tally.finished[0])
        if own and torch.operation(own.name) != torch.operation(op.name):
            values = [wait_of(graph, tally.finished[0], own), *(wait_of(graph, actor, op) for actor in tally.inside)]
            split = sides(graph.facts, values)
            found = disagreement(graph, split, members=len(values), kind=FaultKind.MISMATCH, strength=Strength.INFERRED)
            yield replace(found, doubts=hangs.doubts(graph, Doubt.UNCOMPARED))


def wait_of(graph: Graph, actor: Actor, op: Op) -> Value:
    """What a rank waits in, as something to disagree on."""
    reached = graph.facts.reached(actor).get(op.group.name) if op.group else None
    return Value(actor, (reached or graph.facts.doing(actor)).basis, Quantity.WAIT, op)


def different_graphs(graph: Graph) -> Iterator[Explanation]:
    """Cores that all wait for the device, after some took another way than the rest, or alone needed a new graph."""
    values = graph.facts.of(RingValue)
    split = sides(graph.facts, values)
    if len(split) < 2:
        return
    members = max(graph.job.size, len(values))
    is_recorded = values[0].quantity is Quantity.RING_STEP
    if is_recorded or members == len(values):
        strength = Strength.PROVEN if is_recorded else Strength.INFERRED
        yield disagreement(graph, split, members=members, kind=FaultKind.MISMATCH, strength=strength)
