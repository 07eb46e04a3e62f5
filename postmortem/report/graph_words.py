"""The wait-for graph as sentences, along the path to the fault."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from postmortem.model.diagnosis import Edge, Node


class LinkInWords(NamedTuple):
    text: str
    claim: int | None


def links_in_words(nodes: Sequence[Node], edges: Sequence[Edge]) -> list[LinkInWords]:
    """The path first. Whoever is furthest from its end leads, so that each link goes on from one before it."""
    by_id = {node.id: node for node in nodes}
    edges = [edge for edge in edges if edge.waiter in by_id and edge.awaited in by_id]
    distance = _distances_to_the_end(edges)
    ordered = sorted(edges, key=lambda edge: (not (edge.on_path or edge.in_cycle), -distance[edge.waiter]))
    return [_in_words(by_id[edge.waiter], by_id[edge.awaited], edge) for edge in ordered]


def _distances_to_the_end(edges: list[Edge]) -> dict[str, int]:
    """By the longest way. A cycle is cut where it closes."""
    awaited = defaultdict(list)
    for edge in edges:
        awaited[edge.waiter].append(edge.awaited)
    distance: dict[str, int] = {}
    waited_for = {edge.awaited for edge in edges}
    pending = [(key, False) for key in sorted(awaited, key=lambda key: key not in waited_for)]
    while pending:
        key, is_returning = pending.pop()
        if is_returning:
            distance[key] = 1 + max((distance[other] for other in awaited[key]), default=0)
        elif key not in distance:
            distance[key] = 0
            pending += [(key, True), *((other, False) for other in awaited[key])]
    return distance


def _in_words(waiter: Node, awaited: Node, edge: Edge) -> LinkInWords:
    relation = "lacks" if waiter.kind == "collective" else "held by" if waiter.kind == "lock" else "waiting for"
    if awaited.kind == "collective":
        relation = "waiting in"
    is_end = awaited.kind != "ranks" or awaited.blame == "culprit"
    text = f"{_name(waiter, waiter.kind == 'collective')}: {relation} {_name(awaited, is_end)}"
    return LinkInWords(text + " (in the cycle)" * edge.in_cycle, waiter.claim)


def _name(node: Node, with_detail: bool) -> str:
    return f"{node.label} ({node.detail})" if with_detail and node.detail else node.label
