"""What the page's script needs in order to show any one rank or host: columns, with what repeats held once."""

from collections.abc import Hashable, Mapping

from postmortem.model.diagnosis import RankView, ShownFrame
from postmortem.report import wording
from postmortem.report.context import ReportContext
from postmortem.report.stack_views import shortened

_DEEPEST = 48
_MOST_CHARACTERS = 1_500_000
"""Of all stacks together. The blamed ranks' come first, and the page says of the rest where they are."""
_CHARACTERS_OF_AN_INDEX = 5


class _Table(dict[Hashable, int]):
    def index(self, value: Hashable) -> int:
        return self.setdefault(value, len(self))


def lookup_data(context: ReportContext, places: Mapping[str, tuple[int, int]]) -> dict[str, object]:
    ranks, texts = context.processes, _Table()
    stacks, frames = _Table(), _Table()
    stack_of = _stack_indexes(ranks, stacks, frames)
    return {
        "noun": context.diagnosis.noun,
        "number": [rank.number for rank in ranks],
        "title": [texts.index(rank.title) for rank in ranks],
        "host": [texts.index(wording.clip(rank.host or "", 120)) for rank in ranks],
        "pid": [rank.pid for rank in ranks],
        "blame": [texts.index(rank.blame) for rank in ranks],
        "doing": [texts.index(wording.clip(wording.doing(rank), 200)) for rank in ranks],
        "stack": [stack_of.get(id(rank.python or rank.native)) for rank in ranks],
        "cell": [coordinate for rank in ranks for coordinate in places.get(rank.id, ())],
        "texts": list(texts),
        "stacks": list(stacks),
        "frames": list(frames),
    }


def _stack_indexes(ranks: tuple[RankView, ...], stacks: _Table, frames: _Table) -> dict[int, int]:
    """By the identity of each stack for which there is room."""
    indexes: dict[int, int] = {}
    characters = 0
    for rank in sorted(ranks, key=lambda rank: rank.blame not in ("culprit", "suspect")):
        stack = rank.python or rank.native
        if id(stack) not in indexes and characters < _MOST_CHARACTERS:
            rows = list(map(_row, reversed(shortened(stack, _DEEPEST))))
            characters += sum(_CHARACTERS_OF_AN_INDEX + len(str(row)) * (row not in frames) for row in rows)
            indexes[id(stack)] = stacks.index(tuple(map(frames.index, rows)))
    return indexes


def _row(frame: ShownFrame) -> tuple[str, str, bool]:
    return wording.clip(frame.function, 120), wording.clip(wording.short_place(frame), 100), frame.user
