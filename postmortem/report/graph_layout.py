"""Lays out the wait-for graph in layers, so that the arrows run one way and end at whoever holds the rest up."""

import textwrap
from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from msgspec import Struct

from postmortem.model.diagnosis import Edge, Node
from postmortem.report.context import BLAME_ORDER

_MOST_NODES = 24
_MOST_NEIGHBOURS = 4
_MOST_EDGES = 60
_MOST_LAYERS_ACROSS = 4
_BOX_WIDTH = 232
_LANE = 14
_SPACING = 18
_MARGIN = 16
_LINE_HEIGHT = 18

Point = tuple[float, float]
Slot = str | tuple[int, int]
"""A node's id, or the lane that one edge takes through one layer."""


class Box(NamedTuple):
    node: Node
    x: float
    y: float
    width: int
    height: int
    lines: list[tuple[str, str]]
    """Each line's role and text."""


class Arrow(NamedTuple):
    edge: Edge
    path: str


class Drawing(Struct, frozen=True):
    width: int
    height: int
    boxes: list[Box]
    arrows: list[Arrow]
    left_out: int
    line_height: int = _LINE_HEIGHT


def draw(all_nodes: Sequence[Node], all_edges: Sequence[Edge], *, downwards: bool = False) -> Drawing:
    """It runs across the page if it is short enough, unless it is to fit a phone."""
    nodes, edges = _nearest_the_fault(all_nodes, all_edges)
    layer_of = _layers(list(nodes), edges)
    routes = [_route(index, edge, layer_of) for index, edge in enumerate(edges)]
    layers = _ordered(layer_of, routes)
    lines = {key: _lines(node) for key, node in nodes.items()}
    height = max(len(text) for text in lines.values()) * _LINE_HEIGHT + 20
    grid = _Grid(layers, height, across=len(layers) <= _MOST_LAYERS_ACROSS and not downwards)
    boxes = [Box(node, *grid.corner(key), _BOX_WIDTH, height, lines[key]) for key, node in nodes.items()]
    arrows = [Arrow(edge, path) for edge, path in zip(edges, grid.paths(routes, edges), strict=True)]
    arrows.sort(key=lambda arrow: arrow.edge.on_path or arrow.edge.in_cycle)
    return Drawing(*grid.size, boxes, arrows, len(all_nodes) - len(nodes))


def _nearest_the_fault(nodes: Sequence[Node], edges: Sequence[Edge]) -> tuple[dict[str, Node], list[Edge]]:
    """All of a small graph; of a large one, what is reached first from the culprits and the cycle."""
    by_id = {node.id: node for node in nodes}
    edges = [edge for edge in edges if edge.waiter != edge.awaited and edge.waiter in by_id and edge.awaited in by_id]
    edges.sort(key=lambda edge: not (edge.in_cycle or edge.on_path))
    waiters, awaited = defaultdict(list), defaultdict(list)
    for edge in edges:
        waiters[edge.awaited].append(edge.waiter)
        awaited[edge.waiter].append(edge.awaited)
    in_cycle = {edge.waiter for edge in edges if edge.in_cycle}
    kept: set[str] = set()
    for seed in sorted(nodes, key=lambda node: (min(2, BLAME_ORDER[node.blame]), node.id not in in_cycle)):
        if len(nodes) > _MOST_NODES and len(kept) > 2 * _MOST_NEIGHBOURS:
            break
        queue = deque([seed.id])
        while queue and len(kept) < _MOST_NODES:
            if (key := queue.popleft()) not in kept:
                kept.add(key)
                queue += waiters[key][:_MOST_NEIGHBOURS] + awaited[key][:_MOST_NEIGHBOURS]
    shown = [edge for edge in edges if edge.waiter in kept and edge.awaited in kept]
    return {key: node for key, node in by_id.items() if key in kept}, shown[:_MOST_EDGES]


def _layers(keys: list[str], edges: list[Edge]) -> dict[Slot, int]:
    """Each node stands before all that it waits for, but for the edges that close a cycle."""
    awaited = defaultdict(list)
    for edge in edges:
        awaited[edge.waiter].append(edge.awaited)
    distance: dict[str, int] = {}
    open_keys: set[str] = set()

    def to_the_end(key: str) -> int:
        if key not in distance:
            open_keys.add(key)
            distance[key] = max((to_the_end(other) + 1 for other in awaited[key] if other not in open_keys), default=0)
            open_keys.remove(key)
        return distance[key]

    waited_for = {edge.awaited for edge in edges}
    longest = max(to_the_end(key) for key in sorted(keys, key=lambda key: key in waited_for))
    return {key: longest - distance[key] for key in keys}


def _route(index: int, edge: Edge, layer_of: dict[Slot, int]) -> list[Slot]:
    """The slots that an edge passes, from its earlier layer to its later. Adds its lanes to `layer_of`."""
    first, last = sorted((edge.waiter, edge.awaited), key=layer_of.__getitem__)
    lanes = [(index, layer) for layer in range(layer_of[first] + 1, layer_of[last])]
    layer_of.update({lane: lane[1] for lane in lanes})
    return [first, *lanes, last]


def _ordered(layer_of: dict[Slot, int], routes: list[list[Slot]]) -> list[list[Slot]]:
    """Each slot near the mean of its neighbours, which leaves few crossings."""
    layers = [[slot for slot in layer_of if layer_of[slot] == n] for n in range(max(layer_of.values()) + 1)]
    linked = defaultdict(list)
    for one, other in (pair for route in routes for pair in pairwise(route)):
        linked[one].append(other)
        linked[other].append(one)
    for sweep in (layers[::-1], layers, layers[::-1], layers):
        for fixed, free in pairwise(sweep):
            means = {
                slot: fmean([fixed.index(other) for other in linked[slot] if other in fixed] or [len(fixed)])
                for slot in free
            }
            free.sort(key=means.__getitem__)
    return layers


def _lines(node: Node) -> list[tuple[str, str]]:
    def wrapped(role: str, text: str, width: int) -> list[tuple[str, str]]:
        return [(role, line) for line in textwrap.wrap(text[:300], width, max_lines=2, placeholder="...")]

    kind = "" if node.kind in ("ranks", node.label) else node.kind
    tag = node.blame if node.blame in ("culprit", "suspect") else kind
    return (
        wrapped("kind", tag, 30)
        + (wrapped("label", node.label, 25) or [("label", "")])
        + wrapped("detail", node.detail, 32)
    )


class _Grid:
    """Positions, worked out along the arrows and beside them, then turned to run across the page or down it."""

    def __init__(self, layers: list[list[Slot]], box_height: int, *, across: bool) -> None:
        self._across = across
        self._length, self._breadth = (_BOX_WIDTH, box_height) if across else (box_height, _BOX_WIDTH)
        gap = (56 if len(layers) == _MOST_LAYERS_ACROSS else 120) if across else 40
        breadths = [sum(self._breadth_of(slot) + _SPACING for slot in layer) - _SPACING for layer in layers]
        self._starts: dict[Slot, Point] = {}
        for index, layer in enumerate(layers):
            beside = _MARGIN + (max(breadths) - breadths[index]) / 2
            for slot in layer:
                self._starts[slot] = _MARGIN + index * (self._length + gap), beside
                beside += self._breadth_of(slot) + _SPACING
        far = self._turned(len(layers) * (self._length + gap) - gap + 2 * _MARGIN, max(breadths) + 2 * _MARGIN)
        self.size = round(far[0]), round(far[1])

    def corner(self, slot: Slot) -> Point:
        return self._turned(*self._starts[slot])

    def paths(self, routes: list[list[Slot]], edges: list[Edge]) -> list[str]:
        leaving = self._ports([(route[0], route[1]) for route in routes])
        arriving = self._ports([(route[-1], route[-2]) for route in routes])
        paths = []
        for route, edge, leaves, arrives in zip(routes, edges, leaving, arriving, strict=True):
            points = [(self._starts[route[0]][0] + self._length + 2, leaves)]
            for lane in route[1:-1]:
                along, beside = self._starts[lane]
                points += [(along, beside + _LANE / 2), (along + self._length, beside + _LANE / 2)]
            points.append((self._starts[route[-1]][0] - 2, arrives))
            paths.append(self._curve(points if route[0] == edge.waiter else points[::-1]))
        return paths

    def _ports(self, ends: list[tuple[Slot, Slot]]) -> list[float]:
        """For each (node, next slot), where on the node's side the edge touches, so that no two touch at one point."""
        ports = []
        for index, (node, _) in enumerate(ends):
            sharing = sorted((self._starts[end[1]][1], n) for n, end in enumerate(ends) if end[0] == node)
            share = ([n for _, n in sharing].index(index) + 1) / (len(sharing) + 1)
            ports.append(self._starts[node][1] + self._breadth * share)
        return ports

    def _curve(self, points: list[Point]) -> str:
        def at(along: float, beside: float) -> str:
            return "{:.0f} {:.0f}".format(*self._turned(along, beside))

        # The curve ends early, so that the arrowhead sits on a straight piece.
        end = points[-1]
        points = [*points[:-1], (end[0] + (10 if points[0][0] > end[0] else -10), end[1])]
        path = f"M{at(*points[0])}"
        for start, stop in pairwise(points):
            middle = (start[0] + stop[0]) / 2
            path += f"C{at(middle, start[1])} {at(middle, stop[1])} {at(*stop)}"
        return f"{path}L{at(*end)}"

    def _breadth_of(self, slot: Slot) -> int:
        return self._breadth if isinstance(slot, str) else _LANE

    def _turned(self, along: float, beside: float) -> Point:
        return (along, beside) if self._across else (beside, along)
