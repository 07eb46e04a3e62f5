"""The wait-for graph as a reader wants it: what is alike folded into one node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Literal, NamedTuple

import networkx as nx
from msgspec.structs import replace

from postmortem.analysis.graph import Graph
from postmortem.analysis.views.link_claims import claim_on, claim_on_blocker
from postmortem.model.diagnosis import Blame, Claim, Edge, Node
from postmortem.model.explanation import Op
from postmortem.model.facts import Actor, BlockerKind
from postmortem.wording.activities import blocker_detail, blocker_label
from postmortem.wording.case import Case
from postmortem.wording.english import sentence
from postmortem.wording.labels import shared_doing
from postmortem.wording.names import name_actors
from postmortem.wording.operations import groups_title, op_label, op_name

_Vertex = Actor | Op
_Arrow = tuple[str, str]
_MOST_NODES = 24
_MOST_CLAIMS = 2 * _MOST_NODES
_NODE_KINDS: dict[BlockerKind, Literal["worker", "file"]] = {
    BlockerKind.LOADER: "worker",
    BlockerKind.THREAD: "worker",
    BlockerKind.DEAD_PRODUCER: "worker",
    BlockerKind.PIPE_READER: "worker",
    BlockerKind.FILE: "file",
}


class FoldedGraph(NamedTuple):
    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    evidence: tuple[Claim, ...]
    """The verdict's, and then a claim for each node that had none."""


def folded_graph(graph: Graph, case: Case, blame: dict[Actor, Blame], evidence: tuple[Claim, ...]) -> FoldedGraph:
    if not blame or (case.explanation.kind.outcome == "crash" and not graph.was_seen_alive):
        return FoldedGraph((), (), evidence)
    kinds = _fold(graph, [vertex for vertex in graph.waits.graph if _is_shown(graph, vertex, blame)], blame)
    ids: dict[_Vertex, str] = {}
    for index, kind in enumerate(kinds):
        ids.update(dict.fromkeys(kind, f"n{index}"))
    nodes = [(_node(graph, ids[kind[0]], kind, blame), claim_on(graph, case, kind)) for kind in kinds]
    folded: nx.DiGraph[str] = nx.DiGraph()
    folded.add_nodes_from(node.id for node, _ in nodes)
    arrows = [(ids[a], ids[b]) for a, targets in graph.waits.targets.items() if a in ids for b in targets if b in ids]
    folded.add_edges_from(dict.fromkeys(arrows))
    in_cycle = {(ids[a], ids[b]) for a, b in graph.waits.edges_on_cycles}
    for actors in ([vertex for vertex in kind if isinstance(vertex, Actor)] for kind in kinds):
        if blocker := _blocker_node(graph, actors, f"b{ids[actors[0]]}") if actors else None:
            nodes.append((blocker, claim_on_blocker(case, graph.facts.doing(actors[0]))))
            folded.add_edge(ids[actors[0]], blocker.id)
            in_cycle.update(_link_to_holder(graph, actors[0], blocker.id, ids, folded))
    claims = (claim for _, claim in nodes[:_MOST_CLAIMS] if claim and folded.number_of_edges())
    numbers = {claim: number for number, claim in enumerate(dict.fromkeys((*evidence, *claims)), 1)}
    linked = [replace(node, claim=numbers.get(claim) if claim else None) for node, claim in nodes]
    return FoldedGraph(tuple(linked), _edges(folded, linked, in_cycle), tuple(numbers))


def _is_shown(graph: Graph, vertex: _Vertex, blame: dict[Actor, Blame]) -> bool:
    if isinstance(vertex, Actor) and vertex in blame and graph.facts.doing(vertex).is_seen:
        return True
    is_aside = isinstance(vertex, Actor) and vertex.rank is None and bool(vertex.title)
    return bool(graph.waits.graph.degree[vertex]) and not is_aside


def _blocker_node(graph: Graph, actors: list[Actor], name: str) -> Node | None:
    """None unless each of them waits on such a thing."""
    blocker = graph.facts.doing(actors[0]).on
    others = (graph.facts.doing(actor).on for actor in actors)
    if blocker is None or not all(other and blocker_label(other) == blocker_label(blocker) for other in others):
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

    def kinds_by(likenesses: Iterable[Hashable]) -> list[list[_Vertex]]:
        kinds: dict[Hashable, list[_Vertex]] = defaultdict(list)
        for vertex, likeness in zip(vertices, likenesses, strict=True):
            kinds[likeness].append(vertex)
        return list(kinds.values())

    likenesses = [_likeness(graph, vertex, blame) for vertex in vertices]
    kinds = kinds_by(likenesses)
    if len(kinds) > _MOST_NODES:
        kinds = kinds_by(necessary for necessary, _ in likenesses)
    successors = graph.waits.targets
    while True:
        index = {vertex: number for number, kind in enumerate(kinds) for vertex in kind}
        finer = kinds_by([(index[vertex], frozenset(map(index.get, successors[vertex]))) for vertex in vertices])
        if len(finer) == len(kinds) or len(finer) > _MOST_NODES:
            return kinds
        kinds = finer


def _likeness(graph: Graph, vertex: _Vertex, blame: dict[Actor, Blame]) -> tuple[Hashable, Hashable]:
    """What must be the same within one node, and what should be where there is room."""
    if isinstance(vertex, Op):
        lacks_a_culprit = any(blame.get(member) == "culprit" for member in graph.waits.lacked_by(vertex))
        return (vertex.name, vertex.phase, vertex.group and vertex.group.description, lacks_a_culprit), vertex.seq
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
    detail = shared_doing(map(graph.facts.doing, actors))
    return Node(name, "ranks", label, detail, blame.get(actors[0], "none"), tuple(actor.id for actor in actors))


def _op_node(name: str, ops: list[Op]) -> Node:
    first, labels = ops[0], set(map(op_label, ops))
    groups = list(dict.fromkeys(op.group for op in ops if op.group))
    return Node(name, "collective", labels.pop() if len(labels) == 1 else op_name(first), groups_title(groups))
