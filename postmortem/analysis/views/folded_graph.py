"""The wait-for graph as a reader wants it: what is alike folded into one node."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Literal

import networkx as nx

from postmortem.analysis.graph import Graph
from postmortem.model.diagnosis import Blame, Edge, Node
from postmortem.model.explanation import Explanation, Op
from postmortem.model.facts import Actor, BlockerKind
from postmortem.wording.activities import blocker_detail, blocker_label, doing_phrase
from postmortem.wording.english import counted, sentence
from postmortem.wording.names import name_actors
from postmortem.wording.operations import group_title, op_label, op_name

_Vertex = Actor | Op
_Arrow = tuple[str, str]
_MOST_NODES = 24
_NODE_KINDS: dict[BlockerKind, Literal["worker", "file"]] = {
    BlockerKind.LOADER: "worker",
    BlockerKind.THREAD: "worker",
    BlockerKind.DEAD_PRODUCER: "worker",
    BlockerKind.PIPE_READER: "worker",
    BlockerKind.FILE: "file",
}


def folded_graph(
    graph: Graph, explanation: Explanation, blame: dict[Actor, Blame]
) -> tuple[tuple[Node, ...], tuple[Edge, ...]]:
    if not blame or (explanation.kind.outcome == "crash" and not graph.was_seen_alive):
        return (), ()
    kinds = _fold(graph, [vertex for vertex in graph.waits.graph if _is_shown(graph, vertex, blame)], blame)
    ids = {vertex: f"n{index}" for index, kind in enumerate(kinds) for vertex in kind}
    nodes = [_node(graph, ids[kind[0]], kind, blame) for kind in kinds]
    folded: nx.DiGraph[str] = nx.DiGraph()
    folded.add_nodes_from(node.id for node in nodes)
    folded.add_edges_from((ids[a], ids[b]) for a, b in graph.waits.graph.edges if a in ids and b in ids)
    in_cycle = set(_arrows_in_cycles(graph, ids))
    for actor in (kind[0] for kind in kinds if isinstance(kind[0], Actor)):
        if blocker := _blocker_node(graph, actor, f"b{ids[actor]}"):
            nodes.append(blocker)
            folded.add_edge(ids[actor], blocker.id)
            in_cycle.update(_link_to_holder(graph, actor, blocker.id, ids, folded))
    return tuple(nodes), _edges(folded, nodes, in_cycle)


def _is_shown(graph: Graph, vertex: _Vertex, blame: dict[Actor, Blame]) -> bool:
    if isinstance(vertex, Actor) and vertex in blame and graph.facts.doing(vertex).is_seen:
        return True
    is_aside = isinstance(vertex, Actor) and vertex.rank is None and bool(vertex.title)
    return bool(graph.waits.graph.degree[vertex]) and not is_aside


def _arrows_in_cycles(graph: Graph, ids: dict[_Vertex, str]) -> Iterator[_Arrow]:
    parts = nx.strongly_connected_components(graph.waits.graph)
    part_of = {vertex: index for index, part in enumerate(parts) for vertex in part}
    return ((ids[a], ids[b]) for a, b in graph.waits.graph.edges if part_of[a] == part_of[b])


def _blocker_node(graph: Graph, actor: Actor, name: str) -> Node | None:
    blocker = graph.facts.doing(actor).on
    if blocker is None:
        return None
    return Node(name, _NODE_KINDS.get(blocker.kind, "lock"), blocker_label(blocker), blocker_detail(blocker))


def _link_to_holder(
    graph: Graph, waiter: Actor, lock: str, ids: dict[_Vertex, str], folded: nx.DiGraph[str]
) -> list[_Arrow]:
    """Point a file lock to the rank that has it. Gives the cycle that this closes, if it does."""
    held = graph.waits.lock_holders.get(waiter)
    if held is None or held.actor not in ids:
        return []
    holder = ids[held.actor]
    folded.add_edge(lock, holder)
    if not nx.has_path(folded, holder, lock):
        return []
    return [*nx.utils.pairwise(nx.shortest_path(folded, holder, lock)), (lock, holder)]


def _edges(folded: nx.DiGraph[str], nodes: list[Node], in_cycle: set[_Arrow]) -> tuple[Edge, ...]:
    guilty = {node.id for node in nodes if node.blame == "culprit"}
    victims = [node.id for node in nodes if node.blame == "victim"]
    # A culprit that waits in something else is missing from what the others wait in.
    for culprit in [name for name in sorted(guilty) if not folded.pred[name]]:
        for op in sorted({op for victim in victims for op in folded.succ[victim]}):
            folded.remove_edges_from([(culprit, op)])
            folded.add_edge(op, culprit)
    leading = guilty.union(*(nx.ancestors(folded, name) for name in guilty))
    return tuple(Edge(a, b, b in leading or a in guilty, (a, b) in in_cycle) for a, b in folded.edges)


def _fold(graph: Graph, vertices: list[_Vertex], blame: dict[Actor, Blame]) -> list[list[_Vertex]]:
    """Start from what each vertex is, and split by what it points to for as long as the picture stays small."""

    def kinds_by(likeness: dict[_Vertex, Hashable]) -> list[list[_Vertex]]:
        kinds: dict[Hashable, list[_Vertex]] = {}
        for vertex in vertices:
            kinds.setdefault(likeness[vertex], []).append(vertex)
        return list(kinds.values())

    kinds = kinds_by({vertex: _likeness(graph, vertex, blame) for vertex in vertices})
    if len(kinds) > _MOST_NODES:
        kinds = kinds_by({vertex: _likeness(graph, vertex, blame)[0] for vertex in vertices})
    successors = graph.waits.graph.succ
    while True:
        index = {vertex: number for number, kind in enumerate(kinds) for vertex in kind}
        finer = kinds_by(
            {vertex: (index[vertex], frozenset(map(index.get, successors[vertex]))) for vertex in vertices}
        )
        if len(finer) == len(kinds) or len(finer) > _MOST_NODES:
            return kinds
        kinds = finer


def _likeness(graph: Graph, vertex: _Vertex, blame: dict[Actor, Blame]) -> tuple[Hashable, Hashable]:
    """What must be the same within one node, and what should be where there is room."""
    if isinstance(vertex, Op):
        return (vertex.name, vertex.phase, vertex.group and vertex.group.description), vertex.seq
    doing = graph.facts.doing(vertex)
    activity = None if doing.activity.state == "starting" else doing.activity
    blocker = doing.on and (doing.on.kind, doing.on.path, doing.on.holder and doing.on.holder.pid)
    kind = blame.get(vertex), doing.activity.state, bool(vertex.title)
    return kind, (activity, doing.pending and doing.pending[1].seq, blocker, vertex.title)


def _node(graph: Graph, name: str, kind: list[_Vertex], blame: dict[Actor, Blame]) -> Node:
    actors = [vertex for vertex in kind if isinstance(vertex, Actor)]
    if not actors:
        return _op_node(name, [vertex for vertex in kind if isinstance(vertex, Op)])
    label = sentence(name_actors(actors, graph.job.runtime.noun))
    detail = doing_phrase(graph.facts.doing(actors[0]))
    return Node(name, "ranks", label, detail, blame.get(actors[0], "none"), tuple(actor.id for actor in actors))


def _op_node(name: str, ops: list[Op]) -> Node:
    first, groups, labels = ops[0], {op.group for op in ops}, set(map(op_label, ops))
    detail = group_title(first.group) if first.group else ""
    if len(groups) > 1:
        detail = counted(len(groups), "group") + (f" ({first.group.description})" if first.group else "")
    return Node(name, "collective", labels.pop() if len(labels) == 1 else op_name(first), detail)
