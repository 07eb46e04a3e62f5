"""Draws each process's resident memory over time."""

import bisect
import math
import time
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from postmortem.model.diagnosis import RankView
from postmortem.model.recorded import MemoryCurve
from postmortem.report import wording
from postmortem.report.context import BLAME_ORDER, ReportContext

Points = tuple[tuple[float, int], ...]

_MOST_CURVES = 24
_MOST_POINTS = 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 860, 20, 250
_LAST_SECOND = 253_402_300_799
_TIME_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


class ChartLine(NamedTuple):
    role: str
    """`culprit`, `highest`, `sum` or `other`."""
    label: str
    points: str
    end: tuple[float, float]
    label_y: float | None = None


class Chart(Struct, frozen=True):
    lines: list[ChartLine]
    sizes: list[tuple[float, str]]
    times: list[tuple[float, str]]
    limit: tuple[float, str] | None
    caption: str
    frame: tuple[int, int, int, int] = _LEFT, _RIGHT, _TOP, _BOTTOM


class _Named(NamedTuple):
    name: str
    blame: str
    peak: int
    curve: MemoryCurve


def memory_story(context: ReportContext) -> str:
    """One sentence on the process that matters most; empty where no memory was recorded."""
    curves = _ranked(context)
    return _story(curves[0]) if curves else ""


def memory_chart(context: ReportContext) -> Chart | None:
    curves = _ranked(context)
    if not curves:
        return None
    first, shown = curves[0], curves[:_MOST_CURVES]
    series = [("culprit" if first.blame == "culprit" else "highest", first.name, first.curve.points)]
    series += [("other", named.name, named.curve.points) for named in shown[1:]]
    limit = first.curve.limit_bytes
    neighbours = [named.curve.points for named in curves if named.curve.who.host == first.curve.who.host]
    if limit and len(neighbours) > 1 and max(y for _, y in _sum(neighbours)) > limit / 2:
        series.insert(1, ("sum", "sum on its host", _sum(neighbours)))
    peak = max(y for _, _, points in series for _, y in points)
    limit = limit if limit and limit <= 4 * peak else None
    axes = _Axes([x for _, _, points in series for x, _ in (points[0], points[-1])], max(peak, limit or 0))
    lines = _labelled([axes.line(*one) for one in series])
    caption = _story(first)
    if len(curves) > len(shown):
        caption += f" The {len(shown)} largest of {len(curves):,} processes are drawn."
    limit_line = (axes.y(limit), f"limit {wording.size(limit)}") if limit else None
    return Chart(lines, axes.sizes(), axes.times(), limit_line, caption)


def _ranked(context: ReportContext) -> list[_Named]:
    """Culprits first, then by peak."""
    owners: dict[object, list[RankView]] = {}
    for rank in context.diagnosis.ranks if context.diagnosis.memory_curves else ():
        owners.setdefault((rank.host, rank.pid), []).append(rank)
        owners.setdefault(rank.number, []).append(rank)
    named = []
    for curve in context.diagnosis.memory_curves:
        points = tuple(sorted(point for point in curve.points if 0 <= point[0] < _LAST_SECOND))
        if not points:
            continue
        who = curve.who
        ranks = (who.pid and owners.get((who.host, who.pid))) or (who.rank is not None and owners.get(who.rank)) or []
        name = context.name(ranks, 2) or f"pid {who.pid}" + f" on {who.host}" * bool(who.host)
        blame = min((rank.blame for rank in ranks), key=BLAME_ORDER.__getitem__, default="none")
        named.append(_Named(name, blame, max(y for _, y in points), replace(curve, points=points)))
    return sorted(named, key=lambda one: (one.blame != "culprit", -one.peak))


def _story(named: _Named) -> str:
    (start, before), (end, _) = named.curve.points[0], named.curve.points[-1]
    story = f"The memory of {named.name} started at {wording.size(before)} and peaked at {wording.size(named.peak)}"
    limit = f"; the limit is {wording.size(named.curve.limit_bytes)}" if named.curve.limit_bytes else ""
    return f"{story}, over {_duration(end - start)}{limit}."


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _sum(curves: list[Points]) -> Points:
    """Each curve counts, at its latest value, for as long as it lasts."""
    moments = sorted({x for points in curves for x, _ in points})
    moments = moments[:: -math.ceil(len(moments) / _MOST_POINTS)][::-1]

    def at(points: Points, moment: float) -> int:
        lasts = points[0][0] <= moment <= points[-1][0] + (points[-1][0] - points[-2:][0][0]) / 2
        return points[bisect.bisect_right(points, (moment, math.inf)) - 1][1] if lasts else 0

    return tuple((moment, sum(at(points, moment) for points in curves)) for moment in moments)


def _labelled(lines: list[ChartLine]) -> list[ChartLine]:
    """A label beside each line's end, most important first, as long as there is room."""
    taken: list[float] = []
    labelled = []
    for line in lines:
        heights = [line.end[1] + shift for shift in ((0,) if line.role == "other" else (0, -16, 16))]
        free = next((y for y in heights if all(abs(y - other) >= 15 for other in taken)), None)
        taken += [] if free is None else [free]
        labelled.append(line._replace(label_y=free))
    return labelled[::-1]


class _Axes:
    def __init__(self, moments: list[float], most_bytes: int) -> None:
        self._start, self._span = min(moments), max(max(moments) - min(moments), 1)
        self._step = 1 << math.ceil(math.log2(max(most_bytes, 1024) / 6))
        self._top = (most_bytes // self._step + 1) * self._step

    def x(self, moment: float) -> float:
        return round(_LEFT + (moment - self._start) / self._span * (_RIGHT - _LEFT), 1)

    def y(self, count: int) -> float:
        return round(_BOTTOM - count / self._top * (_BOTTOM - _TOP), 1)

    def line(self, role: str, name: str, points: Points) -> ChartLine:
        stride = math.ceil(len(points) / _MOST_POINTS)
        peaks = [max(points[i : i + stride], key=lambda point: point[1]) for i in range(0, len(points), stride)]
        drawn = [(self.x(x), self.y(y)) for x, y in (points[0], *peaks, points[-1])]
        label = f"{wording.clip(name, 24)}: {wording.size(points[-1][1])}"
        return ChartLine(role, label, " ".join(f"{x},{y}" for x, y in drawn), drawn[-1])

    def sizes(self) -> list[tuple[float, str]]:
        return [(self.y(count), wording.size(count)) for count in range(0, self._top + 1, self._step)]

    def times(self) -> list[tuple[float, str]]:
        days = math.ceil(self._span / 7 / 86400) * 86400
        step = next((step for step in _TIME_STEPS if self._span / step <= 7), days)
        form = "%H:%M:%S" if step < 60 else "%H:%M" if self._span < 86400 else "%b %d %H:%M"
        moments = range(math.ceil(self._start / step) * step, int(self._start + self._span) + 1, step)
        return [(self.x(moment), time.strftime(form, time.gmtime(moment))) for moment in moments]
