"""What the user's code says of a disagreement: which side is at fault, and how it went astray."""

from msgspec.structs import replace

from postmortem.activity.frames import holds
from postmortem.activity.trainers import call_that_all_must_make
from postmortem.analysis.graph import Graph
from postmortem.analysis.parting import parting_of, weight_against
from postmortem.analysis.parting.branches import rank_condition
from postmortem.knowledge import torch, torch_xla
from postmortem.model.explanation import Explanation, Side
from postmortem.model.facts import Doing, Quantity, RingValue, Signature
from postmortem.model.faults import FaultKind
from postmortem.model.parting import Parting, PartingKind, Weight

_MOST_SIDES = 4


def side_cleared_by_code(graph: Graph, split: list[Side], least: Weight) -> Side | None:
    """The one side beside which the code speaks against every other, with at least this weight."""
    if len(split) > _MOST_SIDES:
        return None
    needed = Weight.CERTAIN if _differ_at_one_call(split) else least

    def is_cleared(side: Side) -> bool:
        others = (other for other in split if other is not side)
        return all(weight_against(graph.job, _first(graph, other), _first(graph, side)) >= needed for other in others)

    cleared = list(filter(is_cleared, split))
    return cleared[0] if len(cleared) == 1 else None


def _first(graph: Graph, side: Side) -> Doing:
    return graph.facts.doing(side.actors[0])


def _differ_at_one_call(sides: list[Side] | tuple[Side, ...]) -> bool:
    """Whether the sides may have come the same way, and only brought other shapes.

    One of them may then have gone on, so that its place in the code says nothing.
    """
    values = [side.value for side in sides]
    if values[0].quantity in (Quantity.SHAPE, Quantity.GRAPH, Quantity.NEW_GRAPH, Quantity.SETTING):
        return True
    if len({value.value.op if isinstance(value.value, Signature) else id(value) for value in values}) > 1:
        return False
    return len({side.doing.pending[1].seq if side.doing and side.doing.pending else id(side) for side in sides}) > 1


def with_how(graph: Graph, explanation: Explanation, culprit: Doing, peer: Doing) -> Explanation:
    """Make the kind more specific, where the culprit's place in the code shows how it went astray."""
    parting = parting_of(graph.job, culprit, peer)
    if parting and not parting.is_proven and _differ_at_one_call(explanation.sides):
        parting = rank_condition(graph.job, culprit, peer)
    value = explanation.sides[0].value
    if parting and parting.kind is not PartingKind.OWN_CALL and (parting.weight or not isinstance(value, RingValue)):
        kind = _kind_by_parting(parting)
    elif isinstance(value, RingValue):
        kind = _kind_by_ring(explanation, value)
    else:
        kind = _kind_by_call(explanation, culprit, parting)
    return replace(explanation, kind=kind, parting=parting)


def _kind_by_parting(parting: Parting) -> FaultKind:
    if parting.kind is PartingKind.SKIPPED_CALL:
        return FaultKind.SKIPPED_AFTER_ERROR if parting.way == "except" else FaultKind.SKIPPED_CALL
    if parting.kind is PartingKind.UNUSED_PARAMETERS:
        return FaultKind.UNUSED_PARAMETERS
    if parting.kind is PartingKind.SETTING:
        return FaultKind.DIFFERENT_SETTINGS
    return FaultKind.STOPPED_EARLY if parting.way == "break" else FaultKind.LEFT_LOOP


def _kind_by_call(explanation: Explanation, culprit: Doing, parting: Parting | None) -> FaultKind:
    call = call_that_all_must_make(culprit.stack)
    if holds(culprit.stack, *torch.DDP_SYNCS_BUFFERS) and parting:
        return FaultKind.BUFFER_BROADCAST
    if parting and not parting.is_on_rank and parting.weight:
        return FaultKind.CONDITIONAL_CALL
    if call or (parting and parting.is_on_rank and culprit.actor.number == 0):
        return FaultKind.MASTER_ONLY_SAVE if call == torch_xla.SAVE else FaultKind.MASTER_ONLY
    if explanation.sides[0].value.quantity is Quantity.PLACE and not culprit.activity.is_at_sync_point:
        return FaultKind.ELSEWHERE_BY_STACK
    return explanation.kind


def _kind_by_ring(explanation: Explanation, value: RingValue) -> FaultKind:
    usual = explanation.sides[-1].value
    if value.quantity is Quantity.NEW_GRAPH or not isinstance(usual, RingValue):
        return FaultKind.ANOTHER_GRAPH
    mine, theirs = value.entry, usual.entry
    if mine.kind == "no-batch":
        return FaultKind.LEFT_LOOP
    is_same_call = (mine.op, mine.site, mine.groups) == (theirs.op, theirs.site, theirs.groups)
    if mine.kind == theirs.kind and (mine.kind == "batch" or (mine.kind == "collective" and is_same_call)):
        return FaultKind.DIFFERENT_SHAPES
    if mine.call in torch_xla.ALL_MUST_CALL and [actor.number for actor in explanation.culprits] == [0]:
        return FaultKind.MASTER_ONLY_SAVE if mine.call == torch_xla.SAVE else FaultKind.MASTER_ONLY
    return FaultKind.LONE_READ if mine.kind == "graph" and not mine.call else FaultKind.ANOTHER_GRAPH
