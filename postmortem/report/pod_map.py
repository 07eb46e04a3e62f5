"""Lays out the hosts and their ranks: as labelled cells while they are few, and as a field of marks beyond."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from msgspec import Struct

from postmortem.knowledge.acts import State
from postmortem.model.diagnosis import RankView
from postmortem.report import wording
from postmortem.report.context import BLAME_ORDER, ReportContext

_MOST_LABELLED = 128
_MOST_CALLED_OUT = 6
_MOST_CELLS_A_HOST = 16
_MOST_RINGS = 24
_MARKS_A_PATH = 32
"""A browser takes minutes to fill one path of thousands of curves."""
_WIDTH = 1120
_MARGIN = 24

# Each state's family, which has a colour and a shape, and the word that fits in its cell.
LOOKS: dict[State, tuple[str, str]] = {
    "in-collective": ("peers", "collective"),
    "waiting-for-device": ("peers", "at a sync"),
    "waiting-for-data": ("blocked", "loading"),
    "waiting-for-io": ("blocked", "in I/O"),
    "waiting-for-lock": ("blocked", "on a lock"),
    "waiting": ("blocked", "waiting"),
    "sleeping": ("blocked", "sleeping"),
    "idle": ("ended", "idle"),
    "compiling": ("working", "compiling"),
    "running": ("working", "running"),
    "starting": ("working", "starting"),
    "exiting": ("ended", "exiting"),
    "finished": ("ended", "finished"),
    "failed": ("dead", "failed"),
    "stopped": ("dead", "stopped"),
    "gone": ("dead", "gone"),
    "unknown": ("unknown", "unknown"),
}
# In a cell 10 units wide, as moves from its corner. No two families differ by colour alone.
SHAPES = {
    "peers": "m1 1h8v8h-8z",
    "blocked": "m5 0l5 9h-10z",
    "working": "m1 5a4 4 0 0 0 8 0a4 4 0 0 0-8 0",
    "ended": "m1 4h8v3h-8z",
    "dead": "m1 1l8 8m0-8l-8 8",
    "unknown": "m4 4h3v3h-3z",
    "suspect": "m5 0l5 5l-5 5l-5-5z",
    "culprit": "m5-2l7 7l-7 7l-7-7z",
}
_CELL = 10


class HostTile(NamedTuple):
    name: str
    ranks: list[RankView]
    more: int = 0
    at_fault: bool = False


class Highlight(NamedTuple):
    x: float
    y: float
    blame: str
    label: str
    leftwards: bool


class Field(Struct, frozen=True):
    """One mark a rank. `paths` are in cells' units, to be drawn at `scale`; all else is in pixels."""

    width: int
    height: int
    scale: float
    paths: list[tuple[str, str]]
    rings: list[Highlight]
    per_block: int
    places: dict[str, tuple[int, int]]
    """The corner of each rank's cell, by its id."""
    margin: int = _MARGIN


class PodMap(Struct, frozen=True):
    hosts: list[HostTile]
    """Those drawn with labels: all of them, or beside a field, those that hold the blame."""
    more_blamed_hosts: int
    field: Field | None
    legend: list[tuple[str, str, int]]
    """A family or a blame, its words, and how many ranks have it."""


def look(rank: RankView) -> str:
    return rank.blame if rank.blame in ("culprit", "suspect") else LOOKS[rank.state][0]


def hosts_of(context: ReportContext) -> list[HostTile]:
    """In the order of their ranks, or where those have no numbers, of their names."""
    by_host = defaultdict(list)
    for rank in sorted(context.diagnosis.ranks, key=_number):
        by_host[rank.host or ""].append(rank)
    names = sorted(by_host, key=lambda name: (not name, _number(by_host[name][0]), wording.natural_order(name)))
    at_fault = set(context.diagnosis.verdict.hosts)
    return [HostTile(name, by_host[name], at_fault=name in at_fault) for name in names]


def pod_map(context: ReportContext, hosts: list[HostTile]) -> PodMap:
    ranks = context.diagnosis.ranks
    if len(ranks) <= _MOST_LABELLED:
        return PodMap(hosts, 0, None, _legend(ranks))
    blamed = sorted((host for host in hosts if host.at_fault or _worst(host.ranks) < 2), key=lambda h: _worst(h.ranks))
    called_out = [_shortened(host) for host in blamed[:_MOST_CALLED_OUT]]
    return PodMap(called_out, len(blamed) - len(called_out), _field(context, hosts), _legend(ranks))


def _number(rank: RankView) -> float:
    return math.inf if rank.number is None else rank.number


def _worst(ranks: list[RankView]) -> int:
    return min(BLAME_ORDER[rank.blame] for rank in ranks)


def _shortened(host: HostTile) -> HostTile:
    kept = sorted(host.ranks, key=lambda rank: BLAME_ORDER[rank.blame])[:_MOST_CELLS_A_HOST]
    return host._replace(ranks=sorted(kept, key=_number), more=len(host.ranks) - len(kept))


def _legend(ranks: tuple[RankView, ...]) -> list[tuple[str, str, int]]:
    counts = Counter((look(rank), rank.state) for rank in ranks)
    order = list(reversed(SHAPES))
    return [
        (family, f"{family}, " * (family in BLAME_ORDER) + wording.state_name(state), count)
        for (family, state), count in sorted(counts.items(), key=lambda item: order.index(item[0][0]))
    ]


def _field(context: ReportContext, hosts: list[HostTile]) -> Field:
    sizes: Counter[int] = Counter()
    for host in hosts:
        sizes[len(host.ranks)] += len(host.ranks)
    usual = sizes.most_common(1)[0][0]
    per_block = usual if usual <= _MOST_CELLS_A_HOST else 8
    rows = 1 if per_block < 4 else 2
    columns = math.ceil(per_block / rows)
    gap = 0 if per_block == 1 else _CELL // 2 + 1
    block_width, block_height = columns * _CELL + gap, rows * _CELL + gap
    blocks = [host.ranks[i : i + per_block] for host in hosts for i in range(0, len(host.ranks), per_block)]
    inner_width = _WIDTH - 2 * _MARGIN
    wanted_scale = min(1.8, math.sqrt(inner_width * 420 / (len(blocks) * block_width * block_height)))
    across = max(1, int(inner_width / wanted_scale / block_width))
    scale = inner_width / (across * block_width - gap)

    marks = defaultdict(list)
    blamed, places = [], {}
    for index, block in enumerate(blocks):
        for cell, rank in enumerate(block):
            x = index % across * block_width + cell % columns * _CELL
            y = index // across * block_height + cell // columns * _CELL
            family, places[rank.id] = look(rank), (x, y)
            marks[family].append(f"M{x} {y}{SHAPES[family]}")
            if family in BLAME_ORDER:
                blamed.append((rank, _MARGIN + (x + _CELL / 2) * scale, _MARGIN + (y + _CELL / 2) * scale))
    height = round((math.ceil(len(blocks) / across) * block_height - gap) * scale) + 2 * _MARGIN
    paths = [
        (family, "".join(marks[family][start : start + _MARKS_A_PATH]))
        for family in SHAPES
        for start in range(0, len(marks[family]), _MARKS_A_PATH)
    ]
    return Field(_WIDTH, height, round(scale, 4), paths, _rings(context, blamed), per_block, places)


def _rings(context: ReportContext, blamed: list[tuple[RankView, float, float]]) -> list[Highlight]:
    """One ring around each knot of blamed ranks, labelled where no other label is near."""
    knots: list[tuple[float, float, list[RankView]]] = []
    for rank, x, y in sorted(blamed, key=lambda item: BLAME_ORDER[item[0].blame]):
        near = next((knot for knot in knots if math.dist(knot[:2], (x, y)) < 40), None)
        if near is None:
            knots.append((x, y, [rank]))
        elif near[2][0].blame == rank.blame:
            near[2].append(rank)
        if len(knots) > _MOST_RINGS:
            # So many that they show without help, unless it is only the suspects that are many.
            knots = [knot for knot in knots if knot[2][0].blame != rank.blame]
            break
    rings: list[Highlight] = []
    for x, y, ranks in knots:
        crowded = any(ring.label and abs(ring.y - y) < 34 and abs(ring.x - x) < 600 for ring in rings)
        label = "" if crowded else wording.clip(f"{ranks[0].blame}: {context.name(ranks, 2)}", 48)
        rings.append(Highlight(round(x, 1), round(y, 1), ranks[0].blame, label, x > _WIDTH / 2))
    return rings
