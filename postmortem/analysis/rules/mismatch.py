"""Every rank has arrived somewhere, but not at the same thing."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TypeVar

import networkx as nx

from postmortem.analysis import claims, motion
from postmortem.analysis.frames import user_frames
from postmortem.analysis.graph import Meeting
from postmortem.analysis.groups import Group
from postmortem.analysis.position import turns
from postmortem.analysis.rules.sides import Sides, calls_as_master, departure, disagreement, sides_by
from postmortem.analysis.scene import Ruling, Scene
from postmortem.analysis.subjects import Subject
from postmortem.analysis.trainers import hook_on
from postmortem.analysis.wording import at, plural
from postmortem.model.progress import Collective

# Collectives to which every member must bring the same shape.
_SAME_SHAPE = frozenset(
    ("all_reduce", "broadcast", "reduce", "_all_gather_base", "all_gather_into_tensor", "_reduce_scatter_base")
)
_POINT_TO_POINT = ("send", "recv", "isend", "irecv", "batch_isend")

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


def _described(entry: Collective, with_shapes: bool) -> str:
    if not with_shapes or entry.op not in _SAME_SHAPE:
        return f"in {entry.op}"
    shapes = ", ".join(str(list(shape)) for shape in entry.shapes)
    return f"in {entry.op} of {' '.join((*entry.dtypes[:1], shapes))}"


def _entries_by_number(group: Group) -> dict[int, dict[Subject, Collective]]:
    numbered: dict[int, dict[Subject, Collective]] = {}
    for member in group.members:
        view = member.groups.get(group.name)
        if view and view.counts_p2p and view.recent:
            return {}
        for entry in view.recent if view else ():
            if not entry.p2p:
                numbered.setdefault(entry.seq, {})[member] = entry
    return numbered


def different_operations(scene: Scene) -> Ruling | None:
    """Recognises members that gave one sequence number to different operations or shapes."""
    for group in dict.fromkeys(meeting.group for meeting in scene.meetings if meeting.group):
        for seq, entries in sorted(_entries_by_number(group).items()):
            if all(entry.done for entry in entries.values()) or any(e.op == "coalesced" for e in entries.values()):
                continue
            with_shapes = all(entry.shapes for entry in entries.values())
            told = {member: _described(entry, with_shapes) for member, entry in entries.items()}
            lead = f"The members of {group.title} disagree on collective #{seq}"
            if ruling := disagreement(scene, told, lead, unseen=group.size - len(entries)):
                return ruling
    return None


def wait_cycle(scene: Scene) -> Ruling | None:
    """Recognises ranks that wait for each other, in different groups or in sends and receives."""
    graph = scene.waits.graph
    later = {(subject, meeting) for subject in scene.waiting for meeting in scene.waits.meetings_of(subject)[1:]}
    unsure = {
        (a, b)
        for a in scene.meetings
        for b, edge in graph.succ[a].items()
        if not (edge["proven"] or edge.get("queued"))
    }
    unseen = set(scene.unseen)
    # A rank whose own wait we cannot follow is at fault either way, if it is on a cycle and the rest wait for it.
    blind = {(meeting, member) for meeting, member in unsure if graph.in_degree[meeting] > 1 or member in unseen}
    views: Iterator[nx.DiGraph[Subject | Meeting]] = (
        nx.DiGraph([edge for edge in graph.edges if edge not in hidden])
        for hidden in (unsure | later, unsure, blind | later)
    )
    # A set that waits for no other comes first.
    parts = (part for view in views for part in nx.strongly_connected_components(view))
    for cycle in (part for part in parts if len(part) > 1):
        told = {s: f"in {scene.waits.meetings_of(s)[0].title}" for s in scene.waiting if s in cycle}
        unknown = {member for meeting, member in unsure if meeting in cycle} - cycle
        if len(set(told.values())) > 2 and any(meeting in cycle and member in cycle for meeting, member in unsure):
            continue
        lead = f"The {plural(scene.noun, 2)} wait for each other in a cycle"
        if ruling := disagreement(scene, told, lead, len(unknown)):
            if ruling.cause == "mismatched-collective" and not ruling.topics:
                ruling.topics = ["order"]
            return ruling
    return None


def different_places(scene: Scene) -> Ruling | None:
    """Recognises, without sequence numbers, ranks that all wait, but not at the same call, turn or shape."""
    present = [subject for subject in scene.seen if subject.activity.state != "unknown"]
    if scene.is_partial or len(present) < 2 or not scene.waiting:
        return None
    if not all(subject.look.frames and not subject.activity.plain for subject in present):
        return None
    if any(subject.activity.detail.startswith(_POINT_TO_POINT) for subject in present):
        return None  # pipeline stages differ by right
    if len({meeting.group for meeting in scene.meetings}) > 1 or all(map(_has_pending_record, present)):
        return None  # the records, which agree, know better
    sides = sides_by(present, lambda subject: (user_frames(subject.look.frames), hook_on(subject.look.frames)))
    if len(sides) == 1:
        finer = (_different_shapes, _different_turns, _different_programs) if scene.is_whole else ()
        return next(filter(None, (rule(scene, present) for rule in finer)), None)
    if not scene.is_whole and not _part_for_good(sides):
        return None
    return departure(scene, sides, claims.doing, f"The {plural(scene.noun, 2)} wait at different calls")


def _has_pending_record(subject: Subject) -> bool:
    return any(not entry.done for group in subject.groups.values() for entry in group.recent)


def _part_for_good(sides: Sides) -> bool:
    """Whether sides could not all be the victims of a rank elsewhere, as ranks at two sync points of a step can."""
    if all(side[0].activity.state == "in-collective" for side in sides):
        return True
    if len(sides) == 2 and len(sides[1]) == 1 < len(sides[0]) and calls_as_master(sides[1][0]):
        return True
    callers = {tuple(frame.function for frame in user_frames(side[0].look.frames)) for side in sides}
    return sides[0][0].activity.state == "in-collective" and len(callers) > 1


def _different_turns(scene: Scene, present: list[Subject]) -> Ruling | None:
    counters = {subject: turns(subject.look, scene.code) for subject in present}
    return _split_on_a_value(scene, counters, "in different turns of the loop", lambda key, n: f"at {key[1]} = {n}")


def _different_shapes(scene: Scene, present: list[Subject]) -> Ruling | None:
    def tell(name: str, shape: tuple[int, ...]) -> str:
        return f"holding {name.rpartition('.')[2]} of shape {list(shape)}"

    ruling = _split_on_a_value(scene, {subject: subject.shapes for subject in present}, "with different shapes", tell)
    if ruling:
        ruling.topics = ["shapes"]
    return ruling


def _different_programs(scene: Scene, present: list[Subject]) -> Ruling | None:
    """Under JAX: a program that most have launched, and some fewer times. One process's own programs do not count."""
    counts = {subject: motion.metrics(subject.look.sample) for subject in present}
    users = Counter(name for own in counts.values() for name in own if name.startswith("Program "))
    common = [name for name, count in users.items() if 2 * count > len(present)]
    if not all(counts.values()):
        return None
    launches = {subject: {name: own.get(name, 0) for name in common} for subject, own in counts.items()}
    return _split_on_a_value(
        scene, launches, "in different programs", lambda name, count: f"at launch {count:,} of {name.lower()[:16]}"
    )


def _split_on_a_value(
    scene: Scene, values: Mapping[Subject, Mapping[Key, Value]], how: str, tell: Callable[[Key, Value], str]
) -> Ruling | None:
    """The first variable that all have and that takes just two values. One that takes more differs by right."""
    first = next(iter(values))
    for key in values[first]:
        told = {subject: tell(key, own[key]) for subject, own in values.items() if key in own}
        if len(told) == len(values) and len(set(told.values())) == 2:
            ruling = disagreement(scene, told, f"All wait {at(first.location)}, but {how}")
            if ruling:
                ruling.confidence = scene.confidence(True)
            return ruling
    return None
