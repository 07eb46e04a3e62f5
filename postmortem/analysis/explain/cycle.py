"""Ranks that wait for each other, in different groups or in sends and receives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import networkx as nx

from postmortem.analysis.explain.disagreement import disagreement
from postmortem.analysis.explain.mismatch import wait_of
from postmortem.analysis.graph import Graph
from postmortem.analysis.graph.waits import Lacks
from postmortem.analysis.sides import sides
from postmortem.model.explanation import Explanation, Op, Strength
from postmortem.model.facts import Actor, Reached
from postmortem.model.faults import FaultKind

_Node = Actor | Op
_Edges = set[tuple[_Node, _Node]]


def wait_cycle(graph: Graph) -> Iterator[Explanation]:
    unsure: _Edges = {
        (op, member)
        for op in graph.waits.ops
        for member, lacks in graph.waits.lacked_by(op).items()
        if lacks is Lacks.UNKNOWN
    }
    for cycle in _cycles(graph, unsure):
        if explanation := _explain(graph, cycle, unsure):
            yield explanation
            return


def _cycles(graph: Graph, unsure: _Edges) -> Iterator[set[_Node]]:
    """The surest first: along edges that numbers prove, and through each rank's oldest operation."""
    waits = graph.waits
    if not waits.edges_on_cycles:
        return
    oldest = {actor: waits.oldest_op(actor) for actor in waits.waiting}
    later: _Edges = {(actor, op) for actor, first in oldest.items() for op in waits.ops_of(actor) if op is not first}
    unordered: _Edges = {edge for edge in later if isinstance(edge[0], Actor) and oldest[edge[0]] is None}
    # A rank whose own wait we cannot follow is at fault either way, if it is on a cycle and the rest wait for it.
    blind = {edge for edge in unsure if not _is_lone_guess(graph, *edge)}
    for hidden in (unsure | later, unsure | unordered, blind | later):
        view: nx.DiGraph[_Node] = nx.DiGraph([edge for edge in waits.graph.edges if edge not in hidden])
        yield from (part for part in nx.strongly_connected_components(view) if len(part) > 1)


def _is_lone_guess(graph: Graph, op: _Node, member: _Node) -> bool:
    """Whether one rank alone waits in an operation, for a member whose whole record shows nothing of it."""
    if graph.waits.graph.in_degree[op] > 1 or not isinstance(member, Actor):
        return False
    return any(fact.is_whole_record for fact in graph.facts.reached(member).values())


def _explain(graph: Graph, cycle: set[_Node], unsure: _Edges) -> Explanation | None:
    waits = {actor: op for actor in graph.waits.waiting if actor in cycle and (op := graph.waits.oldest_op(actor))}
    ops = set(waits.values())
    if len(ops) > 2 and any(op in cycle and member in cycle for op, member in unsure):
        return None
    if any(op not in cycle and graph.waits.lacked_by(op) for op in ops):
        return None  # One of them is held up from outside, and the rest follows from that.
    voters = _with_a_choice(waits)
    split = sides(graph.facts, (wait_of(graph, actor, waits[actor]) for actor in voters))
    if len(split) < 2:
        return None
    unknown = {member for op, member in unsure if op in cycle} - cycle
    members = len(voters) + len(unknown)
    return disagreement(graph, split, members=members, kind=FaultKind.DIFFERENT_ORDER, strength=Strength.SEEN)


def _with_a_choice(waits: dict[Actor, Op]) -> list[Actor]:
    """A rank that is in only one of the groups could not have taken them in another order, and so has no vote."""
    groups = {op.group for op in waits.values()}
    if len(groups) < 2 or any(op.peer or op.group is None or not op.group.is_listed for op in waits.values()):
        return list(waits)
    memberships = Counter(member for group in groups if group for member in group.members)
    return [actor for actor in waits if memberships[actor] > 1]


def lone_waiter(graph: Graph) -> Iterator[Explanation]:
    """All but one rank wait in one collective for that one, which waits alone in another group.

    If that group has three members or more, most of them took the other way.
    """
    waits = graph.waits
    if not graph.facts.is_whole or waits.awaited or len(waits.ops) != 2:
        return
    own, common = sorted(waits.ops, key=lambda op: len(waits.waiters(op)))
    lone = waits.waiters(own)
    if len(lone) != 1 or list(waits.lacked_by(common)) != lone:
        return
    pending = [fact for fact in graph.facts.reached(lone[0]).values() if fact.group.waiting and not fact.only_launches]
    if len(pending) == 1 and _fewest_members(own, pending[0]) > 2:
        values = [wait_of(graph, lone[0], own), *(wait_of(graph, actor, common) for actor in waits.waiters(common))]
        split = sides(graph.facts, values)
        yield disagreement(
            graph, split, members=len(values), kind=FaultKind.DIFFERENT_ORDER, strength=Strength.INFERRED
        )


def _fewest_members(op: Op, view: Reached) -> int:
    listed = len(op.group.members) if op.group and op.group.is_listed else 0
    return max(listed, view.size or 0, (view.place or 0) + 1)
