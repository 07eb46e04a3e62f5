"""Stacks as the page shows them, outermost call first: two side by side, and all of them merged into a tree."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from postmortem.model.diagnosis import RankView, ShownFrame, StackGroup
from postmortem.model.stacks import StackKind
from postmortem.report import wording
from postmortem.report.context import BLAME_ORDER, ReportContext

Frames = tuple[ShownFrame, ...]

_DEEPEST = 160
_MOST_STACKS = 80
_MOST_FRAMES = 1500
_LEFT_OPEN = {"python": 1, "native": 5}
"""How many of a stack's innermost frames show even though they are a library's."""


class FrameRun(NamedTuple):
    frames: Frames
    folded: bool


class ComparedStack(NamedTuple):
    names: str
    doing: str
    blame: str
    runs: list[FrameRun]


class Comparison(NamedTuple):
    kind: StackKind
    shared: list[FrameRun]
    sides: list[ComparedStack]
    """Empty of runs where the two stacks are equal; only one where there is none to compare with."""


class Branch(Struct, frozen=True):
    who: str
    thread_names: str
    blame: str
    runs: list[FrameRun]
    branches: list["Branch"]


class Tree(NamedTuple):
    kind: StackKind
    idle: bool
    branches: list[Branch]
    threads: int
    stacks: int
    left_out: int


def shortened(frames: Frames, most: int = _DEEPEST) -> Frames:
    """Both ends of a very deep stack."""
    if len(frames) <= most:
        return frames
    note = ShownFrame(f"({len(frames) - most:,} frames left out)", None, None, False, False)
    return (*frames[: most - most // 4], note, *frames[-(most // 4) :])


def last_calls(frames: Frames) -> list[FrameRun]:
    """A Python stack from the caller of the user's innermost frame on."""
    first_user = next((index for index, frame in enumerate(frames) if frame.user), 3)
    return _runs(shortened(frames[: first_user + 2])[::-1], "python")


def comparisons(context: ReportContext) -> list[Comparison]:
    found = (_comparison(context, "python"), _comparison(context, "native"))
    return [comparison for comparison in found if comparison]


def _comparison(context: ReportContext, kind: StackKind) -> Comparison | None:
    """The culprit against the commonest of the rest; with nobody to blame, the two commonest stacks."""
    by_stack = defaultdict(list)
    for rank in (*context.diagnosis.ranks, *(each for each in context.diagnosis.actors if each.blame != "none")):
        if stack := getattr(rank, kind):
            by_stack[min(2, BLAME_ORDER[rank.blame]), id(stack)].append(rank)
    alike: dict[tuple[int, Frames], list[RankView]] = defaultdict(list)
    for (order, _), ranks in by_stack.items():
        alike[order, getattr(ranks[0], kind)] += ranks
    keys = sorted(alike, key=lambda key: (key[0], -len(alike[key])))
    if not keys or (len(keys) == 1 and keys[0][0] == 2):
        return None
    pair = [keys[0], *([key for key in keys[1:] if key[0] == 2] or keys[1:])[:1]]
    stacks = [shortened(stack)[::-1] for _, stack in pair]
    shared = _shared_length(stacks) if len(pair) == 2 else 0
    sides = [_side(context, alike[key], _runs(stack[shared:], kind)) for key, stack in zip(pair, stacks, strict=True)]
    return Comparison(kind, _runs(stacks[0][:shared], kind, ends=not any(side.runs for side in sides)), sides)


def _side(context: ReportContext, ranks: list[RankView], runs: list[FrameRun]) -> ComparedStack:
    return ComparedStack(context.name(ranks, 4), wording.all_doing(ranks), ranks[0].blame, runs)


def trees(context: ReportContext) -> list[Tree]:
    """Python before native, and the threads at work before the idle."""
    sorts = defaultdict(list)
    for group in context.diagnosis.stack_groups:
        sorts[group.idle, group.kind == "native"].append(group)
    return [_tree(context, sorts[key]) for key in sorted(sorts)]


def _tree(context: ReportContext, groups: list[StackGroup]) -> Tree:
    shown: list[tuple[Frames, StackGroup]] = []
    frames = 0
    for group in groups[:_MOST_STACKS]:
        stack = shortened(group.frames)[::-1]
        frames += len(stack) - max((_shared_length([stack, other]) for other, _ in shown), default=0)
        if frames > _MOST_FRAMES // (2 if group.idle else 1):
            break
        shown.append((stack, group))
    threads = sum(group.count for group in groups)
    branches = _branches(context, shown)
    return Tree(groups[0].kind, groups[0].idle, branches, threads, len(groups), len(groups) - len(shown))


def _branches(context: ReportContext, stacks: list[tuple[Frames, StackGroup]]) -> list[Branch]:
    by_next_call = defaultdict(list)
    for stack, group in stacks:
        by_next_call[stack[:1]].append((stack, group))
    branches = [_branch(context, alike) for alike in by_next_call.values()]
    return sorted(branches, key=lambda branch: branch.blame != "culprit")


def _branch(context: ReportContext, stacks: list[tuple[Frames, StackGroup]]) -> Branch:
    groups = [group for _, group in stacks]
    length = _shared_length([stack for stack, _ in stacks])
    rest = [(stack[length:], group) for stack, group in stacks]
    is_leaf = not any(stack for stack, _ in rest)
    ranks = list({rank.id: rank for group in groups for rank in context.members(group)}.values())
    blames = {rank.blame for rank in ranks}
    names = sorted({name for group in groups for name in group.thread_names}) if is_leaf else []
    return Branch(
        context.describe(sum(group.count for group in groups), ranks, all(group.of_tasks for group in groups)),
        wording.listed(names, 3),
        blames.pop() if len(blames) == 1 and not groups[0].idle else "none",
        _runs(stacks[0][0][:length], groups[0].kind, ends=is_leaf),
        [] if is_leaf else _branches(context, rest),
    )


def _shared_length(stacks: Sequence[Frames]) -> int:
    columns = enumerate(zip(*stacks, strict=False))
    return next((index for index, column in columns if len(set(column)) > 1), min(map(len, stacks)))


def _runs(frames: Frames, kind: StackKind, *, ends: bool = True) -> list[FrameRun]:
    """The user's frames stay open, and so does the library call that the user made; other library frames fold."""
    first_open = len(frames) - (_LEFT_OPEN[kind] if ends else 0)

    def folds(item: tuple[int, ShownFrame]) -> bool:
        index, frame = item
        return not (frame.user or index >= first_open or (index and frames[index - 1].user))

    runs = [(tuple(frame for _, frame in items), folded) for folded, items in groupby(enumerate(frames), folds)]
    return [FrameRun(run, folded and len(run) > 1) for run, folded in runs]
