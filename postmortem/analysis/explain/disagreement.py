"""Where all ranks have arrived somewhere: which side is at fault, and how it went astray."""

from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.analysis.explain import hangs
from postmortem.analysis.explain.by_code import side_cleared_by_code, with_how
from postmortem.analysis.graph import Graph
from postmortem.analysis.parting import parting_of
from postmortem.analysis.parting.branches import calls_as_master, rank_condition
from postmortem.analysis.sides import majority
from postmortem.model.explanation import Doubt, Explanation, Op, Side, Strength, Trouble
from postmortem.model.facts import Doing, Quantity, RingValue, Value
from postmortem.model.faults import FaultKind
from postmortem.model.parting import Parting, PartingKind, Weight


def disagreement(
    graph: Graph, split: list[Side], *, members: int, kind: FaultKind, strength: Strength, op: Op | None = None
) -> Explanation:
    """`members` counts all who have a say, also those that are on no side because we did not see them."""
    voted = majority(split, members)
    usual = (
        _side_that_keeps_on(split)
        or side_cleared_by_code(graph, split, Weight.OUTRANKS_THE_VOTE)
        or voted
        or _side_with_no_sign_of_fault(graph, split, members)
    )
    odd = [side for side in split if side is not usual]
    actors = tuple(actor for side in odd for actor in side.actors)
    explanation = Explanation(
        kind=kind,
        root=Trouble.DISAGREEMENT if strength is Strength.PROVEN else Trouble.WAIT,
        strength=strength,
        facts=tuple(side.value for side in odd),
        onset=graph.first_timeout,
        op=op,
    )
    if usual is None:
        support = hangs.whereabouts(graph, actors), hangs.stillness(graph, actors)
        doubts = hangs.doubts(graph, Doubt.TIE)
        parting = _fork_between(graph, split) if kind is not FaultKind.DIFFERENT_SHAPES else None
        tied = replace(explanation, suspects=actors, sides=tuple(split), place=_place(split[1]), parting=parting)
        return replace(tied, support=support, doubts=doubts)
    blamed = replace(
        explanation,
        culprits=actors,
        victims=usual.actors,
        sides=(*odd, usual),
        place=_place(odd[0]),
        support=(
            hangs.whereabouts(graph, actors),
            hangs.whereabouts(graph, usual.actors),
            hangs.stillness(graph, usual.actors),
        ),
    )
    explained = with_how(graph, blamed, graph.facts.doing(actors[0]), graph.facts.doing(usual.actors[0]))
    return replace(explained, doubts=hangs.doubts(graph, _doubt(explained, is_voted=usual is voted)))


def _doubt(explanation: Explanation, is_voted: bool) -> Doubt | None:
    parting, sides = explanation.parting, explanation.sides
    if _is_shown_by_its_call(explanation) or _is_shown_by_its_past(sides[0], sides[-1]):
        return None
    if parting and (parting.weight or parting.is_on_rank) and parting.kind is not PartingKind.SETTING:
        return None if parting.is_proven or is_voted else Doubt.PATH_UNPROVEN
    # A split by a variable is only inferred, and costs its grade as that.
    return None if explanation.strength is Strength.INFERRED else Doubt.VOTE


def _fork_between(graph: Graph, split: list[Side]) -> Parting | None:
    """Where nobody is blamed, the statement that is proven to part the two largest sides."""
    first, second = (graph.facts.doing(side.actors[0]) for side in split[:2])
    partings = (parting_of(graph.job, *pair) for pair in ((second, first), (first, second)))
    return next((each for each in partings if each and each.is_proven), None)


def _place(side: Side) -> Frame | None:
    if isinstance(side.value, RingValue):
        return side.value.entry.site
    return side.doing.place if side.doing else None


def _has_run_out(side: Side) -> bool:
    return isinstance(side.value, RingValue) and side.value.entry.kind == "no-batch"


def _side_that_keeps_on(split: list[Side]) -> Side | None:
    """Those that ran out of batches are the ones to blame, however many they are."""
    keeping_on = [side for side in split if not _has_run_out(side)]
    return keeping_on[0] if 0 < len(keeping_on) < len(split) else None


def _side_with_no_sign_of_fault(graph: Graph, split: list[Side], members: int) -> Side | None:
    """On a tie: the one side that kept to its routine, or else the one that the code does not speak against."""
    routine = [side for side in split if isinstance(side.value, RingValue) and side.value.is_routine]
    if len(routine) == 1:
        return routine[0]
    is_complete = members <= sum(len(side.actors) for side in split)
    return side_cleared_by_code(graph, split, Weight.BREAKS_A_TIE) if is_complete else None


def _is_shown_by_its_call(explanation: Explanation) -> bool:
    return explanation.kind in (FaultKind.MASTER_ONLY, FaultKind.MASTER_ONLY_SAVE, FaultKind.LEFT_LOOP)


def _is_shown_by_its_past(odd: Side, usual: Side) -> bool:
    """Whether the odd side did what it had never done before, and the other what it always did."""
    mine, theirs = odd.value, usual.value
    return isinstance(mine, RingValue) and isinstance(theirs, RingValue) and theirs.is_routine and not mine.is_routine


def place_of(doing: Doing, value: object = None) -> Value:
    """A rank's place in the code, as something to disagree on."""
    return Value(doing.actor, doing.basis, Quantity.PLACE, value)


def lone_caller(graph: Graph, ended: list[Doing]) -> Explanation | None:
    """Ranks that made a call of their own after their peers' work was done."""
    callers = [graph.facts.doing(actor) for actor in graph.waits.waiting]
    if not callers or len(callers) > len(ended) or callers[0].activity.state in ("starting", "exiting"):
        return None
    # One sign will do against a minority. On a tie a victim could show either, so it takes both.
    enough = all if len(callers) == len(ended) else any
    if not all(enough((rank_condition(graph.job, each, ended[0]), calls_as_master(each))) for each in callers):
        return None
    odd, usual = (Side(tuple(doing.actor for doing in side), place_of(side[0]), side[0]) for side in (callers, ended))
    explanation = Explanation(
        kind=FaultKind.MASTER_ONLY,
        root=Trouble.STUCK_RANK,
        strength=Strength.SEEN,
        facts=tuple(callers),
        culprits=odd.actors,
        place=callers[0].place,
        sides=(odd, usual),
        support=(hangs.whereabouts(graph, odd.actors), hangs.whereabouts(graph, usual.actors)),
        doubts=hangs.doubts(graph),
    )
    return with_how(graph, explanation, callers[0], ended[0])
