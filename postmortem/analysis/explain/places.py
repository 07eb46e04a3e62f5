"""Without sequence numbers: ranks that all wait, but not at the same call, turn, shape or program."""

from collections import defaultdict
from collections.abc import Iterator

from postmortem.activity.ownership import user_frames
from postmortem.activity.trainers import hook_on
from postmortem.analysis.explain.disagreement import disagreement, place_of
from postmortem.analysis.explain.programs import run_the_same_program
from postmortem.analysis.graph import Graph
from postmortem.analysis.parting.branches import calls_as_master
from postmortem.analysis.sides import sides
from postmortem.knowledge import FRAMEWORKS, torch
from postmortem.knowledge.acts import Act
from postmortem.knowledge.nccl import COMMUNICATOR
from postmortem.model.explanation import Explanation, Side, Strength
from postmortem.model.facts import Doing, Quantity, Value
from postmortem.model.faults import FaultKind

_WHOLE_JOB_CALLS = frozenset(name for framework in FRAMEWORKS for name in framework.whole_job_calls)


def different_places(graph: Graph) -> Iterator[Explanation]:
    present = [doing for doing in graph.facts.seen if doing.activity.state != "unknown"]
    is_recorded = all(doing.pending for doing in present)  # the records, which agree, know better
    if not _are_comparable(graph, present) or (is_recorded and not all(map(_lacks_its_size, present))):
        return
    quantities = (Quantity.SHAPE,) if is_recorded else (Quantity.SHAPE, Quantity.TURN, Quantity.LAUNCHES)
    split = sides(graph.facts, (place_of(doing, (user_frames(doing.stack), hook_on(doing.stack))) for doing in present))
    if len(split) > 1:
        if not (is_recorded or run_the_same_program(graph)) and (graph.facts.is_whole or _part_for_good(graph, split)):
            yield disagreement(graph, split, members=len(present), kind=FaultKind.MISMATCH, strength=Strength.SEEN)
    elif graph.facts.is_whole and (split := _split_on_a_value(graph, present, quantities)):
        kind = FaultKind.DIFFERENT_SHAPES if split[0].value.quantity is Quantity.SHAPE else FaultKind.MISMATCH
        yield disagreement(graph, split, members=len(present), kind=kind, strength=Strength.INFERRED)


def _are_comparable(graph: Graph, present: list[Doing]) -> bool:
    if graph.facts.is_partial or len(present) < 2 or not graph.waits.waiting:
        return False
    if any(doing.is_elsewhere or doing.has_ended or not doing.stack or _is_pairwise(doing) for doing in present):
        return False
    is_joining = any(doing.activity.act is Act.JOINING for doing in present)
    # A count of launches places the waits of some ranks only, so that it shows no second group.
    ops = (op for op in graph.waits.ops if op.name not in _WHOLE_JOB_CALLS)
    groups = {None if op.group and op.group.description == COMMUNICATOR else op.group for op in ops}
    return not is_joining and len(groups) <= 1


def _lacks_its_size(doing: Doing) -> bool:
    """Whether NCCL, which compares no sizes, waits in an operation whose size must agree and is not recorded."""
    if doing.pending is None:
        return False
    group, entry = doing.pending
    return group.is_on_device and entry.elements is None and torch.operation(entry.op) in torch.SAME_SIZE


def _is_pairwise(doing: Doing) -> bool:
    """The stages of a pipeline differ by right."""
    name = doing.activity.name.removeprefix("batch_").removeprefix("i")
    return doing.activity.act is Act.SEND_OR_RECEIVE or name.startswith(tuple(torch.PAIRWISE))


def _part_for_good(graph: Graph, split: list[Side]) -> bool:
    """Whether the sides could not all be the victims of a rank elsewhere, as ranks at two sync points of a step can."""
    doings = [graph.facts.doing(side.actors[0]) for side in split]
    if all(doing.activity.state == "in-collective" for doing in doings):
        return True
    if len(split) == 2 and len(split[1].actors) == 1 < len(split[0].actors) and calls_as_master(doings[1]):
        return True
    callers = {tuple(frame.function for frame in user_frames(doing.stack)) for doing in doings}
    return doings[0].activity.state == "in-collective" and len(callers) > 1


def _split_on_a_value(graph: Graph, present: list[Doing], quantities: tuple[Quantity, ...]) -> list[Side]:
    """The first variable that all have and that takes just two values. One that takes more differs by right."""
    by_variable: dict[tuple[Quantity, str, str], list[Value]] = defaultdict(list)
    for value in graph.facts.of(Value):
        by_variable[value.quantity, value.function, value.name].append(value)
    for wanted in quantities:
        for (quantity, _, _), values in by_variable.items():
            complete = _with_unlaunched(graph, values, present) if quantity is wanted is Quantity.LAUNCHES else values
            if quantity is wanted and len(complete) == len(present) and len(split := sides(graph.facts, complete)) == 2:
                return split
    return []


def _with_unlaunched(graph: Graph, launches: list[Value], present: list[Doing]) -> list[Value]:
    """Of a program that most have launched, the rest have launched none. One process's own programs do not count."""
    counted = {value.actor for value in graph.facts.of(Value) if value.quantity is Quantity.LAUNCHES}
    if 2 * len(launches) <= len(present):
        return []
    lacking = counted - {value.actor for value in launches}
    none = (
        Value(each.actor, each.basis, Quantity.LAUNCHES, 0, launches[0].name)
        for each in present
        if each.actor in lacking
    )
    return [*launches, *none]
