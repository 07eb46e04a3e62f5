"""The ranks have all arrived somewhere, but not at the same thing."""

from collections.abc import Callable

from postmortem.activity.trainers import call_that_all_must_make
from postmortem.model.explanation import Explanation
from postmortem.model.facts import Quantity, RingValue
from postmortem.model.faults import FaultKind
from postmortem.model.recorded import RingEntry
from postmortem.wording import rings
from postmortem.wording.activities import doing_and_where
from postmortem.wording.case import Case
from postmortem.wording.english import counted, sentence, verb
from postmortem.wording.operations import group_title, op_title, shapes
from postmortem.wording.places import at
from postmortem.wording.sides import shown_sides, side_phrase

_AT_ONE_PLACE = {
    Quantity.SHAPE: "with different shapes",
    Quantity.TURN: "in different turns of the loop",
    Quantity.LAUNCHES: "in different programs",
}


def _dispute(case: Case) -> str:
    """What they disagree on."""
    explanation, quantity = case.explanation, case.explanation.sides[0].value.quantity
    if explanation.op and explanation.op.group:
        return f"The members of {group_title(explanation.op.group)} disagree on collective #{explanation.op.seq}"
    if quantity in _AT_ONE_PLACE:
        return f"All wait {at(explanation.place)}, but {_AT_ONE_PLACE[quantity]}"
    if quantity in (Quantity.RING_STEP, Quantity.GRAPH, Quantity.NEW_GRAPH):
        return f"The {case.nouns}' graphs differ"
    if quantity is Quantity.SETTING:
        return f"The {case.nouns} differ in a setting that must be the same"
    if explanation.kind is FaultKind.DIFFERENT_ORDER:
        return f"The {case.nouns} wait for each other in a cycle"
    return f"The {case.nouns} wait at different calls"


def _sides(case: Case) -> str:
    return "; ".join(side_phrase(case, side) for side in shown_sides(case))


def _out_of_step(case: Case) -> str:
    explanation = case.explanation
    if not explanation.culprits:
        return f"{_dispute(case)}. {sentence(_sides(case))}. No side is the majority, so none is blamed."
    if recorded := _recorded_entries(explanation):
        return _by_rings(case, *recorded)
    is_or_are = case.verb("is", "are")
    return f"{case.subject} {is_or_are} out of step with {_peers(case)}. {_dispute(case)}: {_sides(case)}."


def _master_only(case: Case) -> str:
    odd, usual = case.explanation.sides[0], case.explanation.sides[-1]
    if odd.doing and usual.doing and usual.doing.has_ended and not case.explanation.victims:
        return (
            f"{case.subject} alone {case.verb('is', 'are')} {doing_and_where(odd.doing)}; "
            f"{case.names(usual.actors)} never made that call, and {verb(len(usual.actors), 'has', 'have')} ended."
        )
    call = call_that_all_must_make(odd.doing.stack) if odd.doing else None
    if call is None or _recorded_entries(case.explanation):
        return _out_of_step(case)
    peers = f"{counted(len(usual.actors), f'other {case.noun}')} {verb(len(usual.actors), 'waits', 'wait')}"
    return f"{case.subject} alone {case.verb('calls', 'call')} {call}; {peers} elsewhere. {sentence(_sides(case))}."


def _left_loop(case: Case) -> str:
    odd = case.explanation.sides[0]
    if isinstance(odd.value, RingValue) and odd.value.entry.kind == "no-batch":
        return _out_of_step(case)
    where = f"{case.verb('It is', 'They are')} {doing_and_where(odd.doing)}." if odd.doing else ""
    return f"{case.subject} left the loop early; the others wait for one more step. {where}"


def _peers(case: Case) -> str:
    return counted(len(case.explanation.sides[-1].actors), f"other {case.noun}")


def _skipped_call(case: Case) -> str:
    parting = case.explanation.parting
    call = (parting.skipped if parting else "") or "a collective"
    how = "caught an error and skipped" if case.explanation.kind is FaultKind.SKIPPED_AFTER_ERROR else "skipped"
    return f"{case.subject} {how} {call}, and so {case.verb('is', 'are')} out of step with {_peers(case)}."


def _conditional_call(case: Case) -> str:
    odd = case.explanation.sides[0]
    where = f": {case.verb('it is', 'they are')} {doing_and_where(odd.doing)}" if odd.doing else ""
    return f"{case.subject} made a call that {_peers(case)} did not{where}."


def _unused_parameters(case: Case) -> str:
    return (
        f"On {case.who} some parameters got no gradient, so DDP never reduced their bucket, and {_peers(case)} "
        f"{verb(len(case.explanation.sides[-1].actors), 'waits', 'wait')} for that in backward."
    )


def _buffer_broadcast(case: Case) -> str:
    return (
        f"{case.subject} alone {case.verb('runs', 'run')} the model through DDP's wrapper, "
        f"{at(case.explanation.place)}, and its forward broadcasts the buffers, which needs every {case.noun}."
    )


def _different_settings(case: Case) -> str:
    if not case.explanation.culprits:
        return _out_of_step(case)
    has = case.verb("has", "have")
    return f"{case.subject} {has} another setting than {_peers(case)}, and so {case.verb('makes', 'make')} other calls."


def _recorded_entries(explanation: Explanation) -> tuple[RingEntry, RingEntry] | None:
    """What the culprits did, and what the others did instead."""
    odd, usual = explanation.sides[0].value, explanation.sides[-1].value
    return (odd.entry, usual.entry) if isinstance(odd, RingValue) and isinstance(usual, RingValue) else None


def _by_rings(case: Case, odd: RingEntry, usual: RingEntry) -> str:
    if case.explanation.sides[0].value.quantity is Quantity.NEW_GRAPH:
        return (
            f"At step {odd.step:,} {case.who} alone compiled a new graph, run from {rings.origin(odd)}, and then all "
            f"stopped: {case.verb('its', 'their')} operations or shapes in that step are not the others'."
        )
    if odd.kind == "no-batch":
        return f"At step {usual.step:,} {case.who} ran out of batches, where the others drew one more and wait."
    if odd.kind == usual.kind == "batch":
        whose = case.verb(f"{case.who}'s last batch", f"the last batch of {case.who}")
        return f"At step {usual.step:,} {whose} had {_batch_sizes(odd, usual)}, so its graph is not theirs."
    another = f"At step {odd.step:,} {case.who} ran another graph, from {rings.origin(odd)}"
    if odd.kind == usual.kind == "collective" and (odd.op, odd.site) == (usual.op, usual.site):
        return f"{another}: its {odd.op} is of {_operands(odd)}, and the others' of {_operands(usual)}."
    return f"{another}. The others {rings.did(usual)}."


def _operands(entry: RingEntry) -> str:
    return shapes(entry.shapes) + (f" in {entry.groups}" if entry.groups else "")


def _batch_sizes(odd: RingEntry, usual: RingEntry) -> str:
    pairs = zip(odd.shapes, usual.shapes, strict=False)
    mine, theirs = next((pair for pair in pairs if pair[0] != pair[1]), ((), ()))
    if mine and theirs and mine[1:] == theirs[1:]:
        return f"{counted(mine[0], 'row')} where the others had {theirs[0]:,}"
    return f"{shapes(odd.shapes)} where the others had {shapes(usual.shapes)}"


def _uneven_splits(case: Case) -> str:
    explanation = case.explanation
    return (
        f"In {op_title(explanation.op)} the {case.nouns} send {counted(explanation.count, 'element')} in all and "
        f"expect {explanation.total:,}, so their splits disagree. The totals do not show whose are wrong."
    )


def _raised_mismatch(case: Case) -> str:
    details = f"{_sides(case)}." if case.explanation.sides else case.message
    return f"The {case.nouns} made different collective calls, and the runtime raised at once: {details}"


SENTENCES: dict[FaultKind, Callable[[Case], str]] = {
    FaultKind.MISMATCH: _out_of_step,
    FaultKind.DIFFERENT_ORDER: _out_of_step,
    FaultKind.DIFFERENT_SHAPES: _out_of_step,
    FaultKind.ANOTHER_GRAPH: _out_of_step,
    FaultKind.LONE_READ: _out_of_step,
    FaultKind.ELSEWHERE_BY_STACK: _out_of_step,
    FaultKind.MASTER_ONLY: _master_only,
    FaultKind.MASTER_ONLY_SAVE: _master_only,
    FaultKind.LEFT_LOOP: _left_loop,
    FaultKind.STOPPED_EARLY: _left_loop,
    FaultKind.SKIPPED_CALL: _skipped_call,
    FaultKind.SKIPPED_AFTER_ERROR: _skipped_call,
    FaultKind.CONDITIONAL_CALL: _conditional_call,
    FaultKind.UNUSED_PARAMETERS: _unused_parameters,
    FaultKind.BUFFER_BROADCAST: _buffer_broadcast,
    FaultKind.DIFFERENT_SETTINGS: _different_settings,
    FaultKind.DIFFERENT_PROGRAMS: lambda case: f"The {case.nouns} ran different programs: {case.message}",
    FaultKind.UNEVEN_SPLITS: _uneven_splits,
    FaultKind.RAISED_MISMATCH: _raised_mismatch,
}
