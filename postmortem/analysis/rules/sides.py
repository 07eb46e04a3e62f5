"""Where all ranks have arrived somewhere, which side is at fault, and how it went astray."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from postmortem.analysis import claims
from postmortem.analysis.position import rank_condition
from postmortem.analysis.scene import Ruling, Scene
from postmortem.analysis.subjects import Subject
from postmortem.analysis.trainers import call_that_all_must_make
from postmortem.analysis.wording import counted, place, sentence, verb
from postmortem.model.diagnosis import Claim

_MOST_SIDES = 3

Sides = list[list[Subject]]


def sides_by(subjects: Sequence[Subject], key: Callable[[Subject], Hashable]) -> Sides:
    """The biggest first."""
    sides: dict[Hashable, list[Subject]] = {}
    for subject in subjects:
        sides.setdefault(key(subject), []).append(subject)
    return sorted(sides.values(), key=lambda side: -len(side))


def disagreement(scene: Scene, told: Mapping[Subject, str], lead: str, unseen: int = 0) -> Ruling | None:
    """The ruling on ranks whose sides are told by a phrase each, if they are not all on one."""
    sides = sides_by(list(told), told.__getitem__)
    return departure(scene, sides, told.__getitem__, lead, unseen) if len(sides) > 1 else None


def departure(scene: Scene, sides: Sides, tell: Callable[[Subject], str], lead: str, unseen: int = 0) -> Ruling:
    """Blames those who depart from what most did. `unseen` members could turn the count, and are allowed for."""
    most, rest = sides[0], [subject for side in sides[1:] for subject in side]
    decided = len(most) > len(sides[1]) + unseen
    if not decided and len(sides) == 2 and not unseen:
        marked = [side for side, other in (sides, sides[::-1]) if _shows_its_fault(scene, side[0], other[0])]
        if len(marked) == 1:
            most, rest, decided = sides[sides[0] is marked[0]], marked[0], True
    shown = [*[side for side in sides if side is not most][: _MOST_SIDES - 1], most]
    told = [f"{scene.names(side)} {verb(len(side), 'is', 'are')} {tell(side[0])}" for side in shown]
    found = claims.whereabouts(scene, rest) + claims.whereabouts(scene, most) + claims.stillness(scene, most)
    found.insert(1, Claim(f"{lead}.", rest[0].progress_source or rest[0].source, tuple(told)))
    details = sentence("; ".join(told)) + "."
    if not decided:
        everyone = [subject for side in sides for subject in side]
        summary = f"{lead}. {details} Neither side is the majority, so none is blamed."
        location = sides[1][0].location
        return Ruling(
            "hang", "mismatched-collective", scene.confidence(True), summary, [], everyone, found, [], location
        )

    peers = counted(len(most), f"other {scene.noun}")
    who = sentence(scene.names(rest))
    summary = f"{who} {verb(len(rest), 'is', 'are')} out of step with {peers}. {lead}: {'; '.join(told)}."
    ruling = Ruling("hang", "mismatched-collective", scene.confidence(), summary, rest, [], found)
    _explain(scene, ruling, most[0])
    if ruling.topics and (call := call_that_all_must_make(rest[0].look.frames)):
        wait = verb(len(most), "waits", "wait")
        ruling.summary = f"{who} alone {verb(len(rest), 'calls', 'call')} {call}; {peers} {wait} elsewhere. {details}"
    return ruling


def _shows_its_fault(scene: Scene, subject: Subject, other: Subject) -> bool:
    """Whether more than the count speaks against a side: it has left the loop, or makes a call as the master."""
    if calls_as_master(other) and _own_condition(scene, other, subject):
        return False
    as_master = calls_as_master(subject) and _own_condition(scene, subject, other)
    return bool(as_master or claims.left_the_loop(scene, subject, other))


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
    left = claims.left_the_loop(scene, first, peer)
    if left and not (condition and calls_as_master(first)):
        ruling.cause = "early-exit"
        ruling.summary = (
            f"{sentence(scene.names(ruling.culprits))} left the loop early; the others wait for one more step. "
            f"{verb(len(ruling.culprits), 'It is', 'They are')} {claims.doing(first)}."
        )
        ruling.claims.insert(1, left)
    elif call_that_all_must_make(first.look.frames) or (condition and first.rank.number == 0):
        ruling.topics = [
            "master-only-save" if call_that_all_must_make(first.look.frames) == "xm.save" else "master-only"
        ]
    elif not first.waits_for_peers:
        ruling.cause = "missed-collective"
    if condition:
        ruling.claims.insert(1, condition)


def calls_as_master(subject: Subject) -> bool:
    return subject.rank.number in (0, None) and call_that_all_must_make(subject.look.frames) is not None


def lone_caller(scene: Scene, ended: list[Subject]) -> Ruling | None:
    """Recognises a rank that made a call of its own after its peers' work was done."""
    callers = scene.waiting
    if not callers or len(callers) > len(ended) or callers[0].activity.state in ("starting", "exiting"):
        return None
    # One sign will do against a minority. On a tie a victim could show either, so it takes both.
    enough = all if len(callers) == len(ended) else any
    if not all(enough((_own_condition(scene, caller, ended[0]), calls_as_master(caller))) for caller in callers):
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
