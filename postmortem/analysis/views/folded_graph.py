"""The wait-for graph as a reader wants it: what is alike folded into one node."""

from collections.abc import Hashable

import networkx as nx

from postmortem.analysis.graph import Meeting
from postmortem.analysis.rules.own_stall import lock_holder
from postmortem.analysis.scene import Scene
from postmortem.analysis.subjects import Subject
from postmortem.analysis.wording import counted, sentence
from postmortem.model.diagnosis import Blame, Edge, Node

Vertex = Subject | Meeting
_MOST_NODES = 24


def folded_graph(scene: Scene, blame: dict[Subject, Blame]) -> tuple[tuple[Node, ...], tuple[Edge, ...]]:
    graph = scene.waits.graph
    if not blame:
        return (), ()
    vertices = [
        v for v in graph if (isinstance(v, Subject) and (graph.degree[v] or (v.seen and v in blame))) or graph.pred[v]
    ]
    kinds = _fold(scene, vertices, blame)
    ids = {vertex: f"n{index}" for index, kind in enumerate(kinds) for vertex in kind}
    nodes = [_node(scene, f"n{index}", kind, blame) for index, kind in enumerate(kinds)]

    folded: nx.DiGraph[str] = nx.DiGraph()
    folded.add_nodes_from(node.id for node in nodes)
    folded.add_edges_from((ids[a], ids[b]) for a, b in graph.edges if a in ids and b in ids)
    looped = {vertex: index for index, part in enumerate(nx.strongly_connected_components(graph)) for vertex in part}
    in_cycle = {(ids[a], ids[b]) for a, b in graph.edges if looped[a] == looped[b]}
    for index, kind in enumerate(kinds):
        first = kind[0]
        if isinstance(first, Subject) and first.blocker:
            name = f"b{index}"
            nodes.append(Node(name, first.blocker.kind, first.blocker.label, first.blocker.effect))
            folded.add_edge(ids[first], name)
            if (holder := lock_holder(scene, first)) in ids and holder:
                folded.add_edge(name, ids[holder])
                if nx.has_path(folded, ids[holder], name):
                    path = nx.shortest_path(folded, ids[holder], name)
                    in_cycle |= {*nx.utils.pairwise(path), (name, ids[holder])}

    guilty = {node.id for node in nodes if node.blame == "culprit"}
    _link_departed(folded, guilty, [node.id for node in nodes if node.blame == "victim"])
    leading = guilty.union(*(nx.ancestors(folded, name) for name in guilty))
    edges = (Edge(a, b, b in leading or a in guilty, (a, b) in in_cycle) for a, b in folded.edges)
    return tuple(nodes), tuple(edges)


def _link_departed(folded: "nx.DiGraph[str]", guilty: set[str], victims: list[str]) -> None:
    """A culprit that waits in something else is missing from what the others wait in."""
    for culprit in [name for name in sorted(guilty) if not folded.pred[name]]:
        for meeting in {meeting for victim in victims for meeting in folded.succ[victim]}:
            if folded.has_edge(culprit, meeting):
                folded.remove_edge(culprit, meeting)
            folded.add_edge(meeting, culprit)


def _fold(scene: Scene, vertices: list[Vertex], blame: dict[Subject, Blame]) -> list[list[Vertex]]:
    """Start from what each vertex is, and split by what it points to for as long as the picture stays small."""

    def kinds_by(colour: dict[Vertex, Hashable]) -> list[list[Vertex]]:
        kinds: dict[Hashable, list[Vertex]] = {}
        for vertex in vertices:
            kinds.setdefault(colour[vertex], []).append(vertex)
        return list(kinds.values())

    kinds = kinds_by({vertex: _colour(vertex, blame, fine=True) for vertex in vertices})
    if len(kinds) > _MOST_NODES:
        kinds = kinds_by({vertex: _colour(vertex, blame, fine=False) for vertex in vertices})
    while True:
        index = {vertex: number for number, kind in enumerate(kinds) for vertex in kind}
        successors = scene.waits.graph.succ
        finer = kinds_by({v: (index[v], frozenset(index.get(s) for s in successors[v])) for v in vertices})
        if len(finer) == len(kinds) or len(finer) > _MOST_NODES:
            return kinds
        kinds = finer


def _colour(vertex: Vertex, blame: dict[Subject, Blame], fine: bool) -> Hashable:
    if isinstance(vertex, Subject):
        blocker = vertex.blocker and vertex.blocker.label
        detail = vertex.activity.detail.partition(" of group")[0] if vertex.activity.state != "starting" else ""
        return blame.get(vertex), vertex.activity.state, (detail, blocker) if fine else None
    return _bare(vertex), vertex.group and vertex.group.description, vertex.seq if fine else None


def _bare(meeting: Meeting) -> str:
    """Its operation, without a number or a peer."""
    return meeting.op.partition(" ")[0] if meeting.p2p else meeting.op


def _node(scene: Scene, name: str, kind: list[Vertex], blame: dict[Subject, Blame]) -> Node:
    first = kind[0]
    if isinstance(first, Meeting):
        meetings = [vertex for vertex in kind if isinstance(vertex, Meeting)]
        groups = {meeting.group for meeting in meetings}
        detail = first.group.title if first.group else ""
        if len(groups) > 1:
            detail = counted(len(groups), "group") + (f" ({first.group.description})" if first.group else "")
        return Node(name, "collective", first.label if len({m.label for m in meetings}) == 1 else _bare(first), detail)
    subjects = [vertex for vertex in kind if isinstance(vertex, Subject)]
    label = sentence(scene.names(subjects))
    return Node(
        name, "ranks", label, first.activity.phrase, blame.get(first, "none"), tuple(s.rank.id for s in subjects)
    )
