"""Every rank has arrived somewhere, but not at the same thing."""

from collections.abc import Callable, Hashable, Sequence

import networkx as nx

from postmortem.analysis import claims
from postmortem.analysis.frames import last_name, user_frames
from postmortem.analysis.graph import Group, Meeting
from postmortem.analysis.position import loop_left, rank_condition, turns
from postmortem.analysis.scene import Ruling, Scene
from postmortem.analysis.subjects import Subject
from postmortem.analysis.wording import at, place, sentence, verb
from postmortem.model.diagnosis import Claim
from postmortem.model.progress import Collective

# Collectives to which every member must bring the same shape.
_SAME_SHAPE = frozenset(
    ("all_reduce", "broadcast", "reduce", "_all_gather_base", "all_gather_into_tensor", "_reduce_scatter_base")
)
_MASTER_CALLS = frozenset(("save", "mesh_reduce", "rendezvous"))
_MOST_SIDES = 3

Sides = list[list[Subject]]


def sides_by(subjects: Sequence[Subject], key: Callable[[Subject], Hashable]) -> Sides:
    sides: dict[Hashable, list[Subject]] = {}
    for subject in subjects:
        sides.setdefault(key(subject), []).append(subject)
    return sorted(sides.values(), key=lambda side: -len(side))


def departure(scene: Scene, sides: Sides, tell: Callable[[Subject], str], lead: str, unseen: int = 0) -> Ruling:
    """Blames those who depart from what most did. `unseen` members could turn the count, and are allowed for."""
    most, rest = sides[0], [subject for side in sides[1:] for subject in side]
    decided = len(most) > len(sides[1]) + unseen
    if not decided and len(sides) == 2 and not unseen:
        marked = [side for side, other in (sides, sides[::-1]) if _shows_its_fault(scene, side[0], other[0])]
        if len(marked) == 1:
            most, rest, decided = sides[sides[0] is marked[0]], marked[0], True
    shown = [side for side in sides if side is not most][: _MOST_SIDES - 1] + [most]
    told = [f"{scene.names(side)} {verb(len(side), 'is', 'are')} {tell(side[0])}" for side in shown]
    found = [
        Claim(sentence(text) + ".", side[0].progress_source or side[0].source)
        for text, side in zip(told, shown, strict=True)
    ]
    found = (
        claims.whereabouts(scene, [*rest, *most]) + (found if most[0].groups else []) + claims.stillness(scene, most)
    )
    summary = f"{lead}: {'; '.join(told)}."
    if not decided:
        everyone = [subject for side in sides for subject in side]
        summary += " Neither side is the majority, so none is blamed."
        return Ruling("hang", "mismatched-collective", scene.confidence(True), summary, [], everyone, found)

    ruling = Ruling("hang", "mismatched-collective", scene.confidence(), summary, rest, [], found)
    _explain(scene, ruling, most[0])
    return ruling


def _shows_its_fault(scene: Scene, subject: Subject, other: Subject) -> bool:
    return bool(loop_left(subject.look, other.look, scene.code) or _own_condition(scene, subject, other))


def _own_condition(scene: Scene, subject: Subject, other: Subject) -> Claim | None:
    found = rank_condition(subject.look, scene.code)
    theirs = rank_condition(other.look, scene.code)
    if found is None or (theirs and theirs[1] == found[1]):
        return None
    frame, header = found
    text = f"Its call stands under a condition on the rank, at {place(frame._replace(line=header.line))}."
    return Claim(text, subject.source, (header.text,))


def _explain(scene: Scene, ruling: Ruling, peer: Subject) -> None:
    """Make the cause and the advice more specific, where the culprit's place in the code shows how it went astray."""
    first = ruling.culprits[0]
    condition = _own_condition(scene, first, peer)
    left = loop_left(first.look, peer.look, scene.code)
    if left and not (condition and _calls_as_master(first)):
        frame, header = left
        loop = place(frame._replace(line=header.line))
        ruling.cause = "early-exit"
        ruling.summary = (
            f"{sentence(scene.names(ruling.culprits))} left the loop at {loop} early, and "
            f"{verb(len(ruling.culprits), 'is', 'are')} {claims.doing(first)}; the others wait for one more step, "
            f"{at(peer.location)}."
        )
        ruling.claims.insert(1, Claim(f"Its peers are still in the loop at {loop}.", peer.source, (header.text,)))
    elif _calls_as_master(first) or (condition and first.rank.number == 0):
        ruling.topics = ["master-only-save" if "save" in _library_calls(first) else "master-only"]
    if condition:
        ruling.claims.insert(1, condition)


def _library_calls(subject: Subject) -> set[str]:
    return {last_name(frame) for frame in subject.look.frames if (frame.file or "").endswith("xla_model.py")}


def _calls_as_master(subject: Subject) -> bool:
    return subject.rank.number == 0 and bool(_library_calls(subject) & _MASTER_CALLS)


def lone_caller(scene: Scene, ended: list[Subject]) -> Ruling | None:
    """Recognises a rank that made a call of its own after its peers' work was done."""
    callers = scene.waiting
    if not callers or len(callers) > len(ended) or callers[0].activity.state in ("starting", "exiting"):
        return None
    if not all(_own_condition(scene, caller, ended[0]) or _calls_as_master(caller) for caller in callers):
        return None
    first = callers[0]
    summary = (
        f"{sentence(scene.names(callers))} alone {verb(len(callers), 'is', 'are')} {claims.doing(first)}; "
        f"{scene.names(ended)} never made that call, and {verb(len(ended), 'has', 'have')} ended."
    )
    found = claims.whereabouts(scene, callers) + claims.whereabouts(scene, ended)
    ruling = Ruling("hang", "mismatched-collective", scene.confidence(), summary, callers, [], found)
    _explain(scene, ruling, ended[0])
    return ruling


def _signature(entry: Collective) -> Hashable:
    return (entry.op, entry.shapes, entry.dtypes) if entry.op in _SAME_SHAPE else (entry.op,)


def _described(entry: Collective) -> str:
    shapes = ", ".join(str(list(shape)) for shape in entry.shapes[:2]) if entry.op in _SAME_SHAPE else ""
    return f"in {entry.op}" + (f" of {' '.join((*entry.dtypes[:1], shapes))}" if shapes else "")


def _entries_by_number(group: Group) -> dict[int, dict[Subject, Collective]]:
    numbered: dict[int, dict[Subject, Collective]] = {}
    for member in group.members:
        view = member.groups.get(group.name)
        for entry in view.recent if view and not view.counts_p2p else ():
            if not entry.p2p:
                numbered.setdefault(entry.seq, {})[member] = entry
    return numbered


def different_operations(scene: Scene) -> Ruling | None:
    """Recognises members that gave one sequence number to different operations or shapes."""
    stuck = {meeting.group: None for subject in scene.waiting for meeting in scene.waits.meetings_of(subject)}
    for group in filter(None, stuck):
        for seq, entries in sorted(_entries_by_number(group).items()):
            if all(entry.done for entry in entries.values()) or any(e.op == "coalesced" for e in entries.values()):
                continue
            known_shapes = all(entry.shapes for entry in entries.values())
            sides = sides_by(list(entries), lambda s: _signature(entries[s]) if known_shapes else entries[s].op)  # noqa: B023
            if len(sides) > 1:
                lead = f"The members of {group.title} disagree on collective #{seq}"
                return departure(scene, sides, lambda s: _described(entries[s]), lead, group.size - len(entries))  # noqa: B023
    return None


def wait_cycle(scene: Scene) -> Ruling | None:
    """Recognises ranks that wait for each other, in different groups or in sends and receives."""
    for cycle in cycles(scene):
        inside = [subject for subject in scene.subjects if subject in cycle]
        sides = sides_by(inside, lambda subject: scene.waits.meetings_of(subject)[0])
        if len(sides) > 1:
            graph = scene.waits.graph
            unseen = {m for node in cycle if isinstance(node, Meeting) for m in graph.succ[node]} & set(scene.unseen)
            lead = f"The {scene.noun}s wait for each other in a cycle".replace("processs", "processes")
            ruling = departure(scene, sides, lambda s: f"in {scene.waits.meetings_of(s)[0].title}", lead, len(unseen))
            if ruling.cause == "mismatched-collective" and not ruling.topics:
                ruling.topics = ["order"]
            return ruling
    return None


def cycles(scene: Scene) -> list[set[Subject | Meeting]]:
    """The sets of nodes that wait for each other, those that wait for no other such set first."""
    return [part for part in nx.strongly_connected_components(scene.waits.graph) if len(part) > 1]


def different_places(scene: Scene) -> Ruling | None:
    """Recognises, without sequence numbers, ranks that all wait but not at the same call or turn."""
    present = [s for s in scene.seen if s.activity.state != "unknown"]
    if scene.is_partial or len(present) < 2 or not all(subject.look.frames for subject in present):
        return None
    if not all(subject.waits_for_peers or not subject.activity.plain for subject in present):
        return None
    if not scene.waiting or any(s.activity.detail.startswith(("send", "recv", "isend", "irecv")) for s in present):
        return None  # pipeline stages differ by right
    if len({meeting.group for subject in scene.waiting for meeting in scene.waits.meetings_of(subject)}) > 1:
        return None
    sides = sides_by(present, lambda subject: user_frames(subject.look.frames))
    if len(sides) > 1:
        if not scene.is_whole and not _part_for_good(sides):
            return None
        if all(s.groups for s in present) and len({s.activity.detail for s in present}) == 1 and _shapes_agree(present):
            return None  # one collective, called from two lines
        return departure(
            scene, sides, claims.doing, f"The {scene.noun}s wait at different calls".replace("sss", "sses")
        )
    return _different_turns(scene, present) or _different_shapes(scene, present)


def _shapes_agree(subjects: list[Subject]) -> bool:
    return all(any(not entry.done for group in s.groups.values() for entry in group.recent) for s in subjects)


def _part_for_good(sides: Sides) -> bool:
    """Whether sides could not all be the victims of a rank elsewhere, as ranks at two sync points of a step can."""
    if all(side[0].activity.state == "in-collective" for side in sides):
        return True
    callers = {tuple(frame.function for frame in user_frames(side[0].look.frames)) for side in sides}
    return sides[0][0].activity.state == "in-collective" and len(callers) > 1


def _different_turns(scene: Scene, present: list[Subject]) -> Ruling | None:
    counters = {subject: turns(subject.look, scene.code) for subject in present}
    for key in counters[present[0]] if scene.is_whole else ():
        sides = sides_by(present, lambda subject: counters[subject].get(key))  # noqa: B023
        if len(sides) == 2 and all(key in counters[side[0]] for side in sides):
            lead = f"All wait {at(present[0].location)}, but in different turns of the loop"
            ruling = departure(scene, sides, lambda s: f"at {key[1]} = {counters[s][key]}", lead)  # noqa: B023
            ruling.confidence = scene.confidence(True)
            return ruling
    return None


def _different_shapes(scene: Scene, present: list[Subject]) -> Ruling | None:
    shapes = {subject: subject.shapes for subject in present}
    for name in shapes[present[0]] if scene.is_whole else ():
        sides = sides_by(present, lambda subject: shapes[subject].get(name))  # noqa: B023
        if len(sides) == 2 and all(name in shapes[side[0]] for side in sides):
            lead = f"All wait {at(present[0].location)}, but with different shapes in {name.rpartition('.')[2]}"
            ruling = departure(scene, sides, lambda s: f"holding {list(shapes[s][name])}", lead)  # noqa: B023
            ruling.confidence, ruling.topics = scene.confidence(True), ["shapes"]
            return ruling
    return None
