"""The sides of a disagreement, in words."""

from postmortem.model.explanation import Op, Side
from postmortem.model.facts import Quantity, RingValue, Signature
from postmortem.wording import rings
from postmortem.wording.activities import doing_and_where
from postmortem.wording.case import Case
from postmortem.wording.english import counted, verb
from postmortem.wording.operations import op_title, signature

_MOST_SIDES = 3


def shown_sides(case: Case) -> list[Side]:
    """The last is always among them, as it is the one that is not blamed."""
    sides = case.explanation.sides
    return [*sides[:-1][: _MOST_SIDES - 1], *sides[-1:]]


def side_phrase(case: Case, side: Side) -> str:
    """`ranks 0, 2 called all_reduce`."""
    who, value = case.names(side.actors), side.value
    if isinstance(value, RingValue):
        return f"at step {value.entry.step:,} {who} {rings.did(value.entry)}"
    if value.quantity is Quantity.GRAPH:
        return f"{who} launched graph {str(value.value)[:8]}"
    if value.quantity is Quantity.NEW_GRAPH and isinstance(value.value, int):
        graphs = counted(value.value, "new graph") if value.value else "no new graph"
        return f"{who} compiled {graphs} after launching the last program that finished"
    if isinstance(value.value, Signature):
        return f"{who} called {signature(value.value)}"
    return f"{who} {verb(len(side.actors), 'is', 'are')} {_standing(side)}"


def _standing(side: Side) -> str:
    value = side.value
    if isinstance(value.value, Op):
        return f"in {op_title(value.value)}"
    if value.quantity is Quantity.SHAPE and isinstance(value.value, tuple):
        holding = f"holding {value.name}" if value.name else "waiting for an operation on a tensor"
        return f"{holding} of shape {list(value.value)}"
    if value.quantity in (Quantity.TURN, Quantity.SETTING):
        return f"at {value.name} = {value.value}"
    if value.quantity is Quantity.LAUNCHES:
        return f"at launch {value.value:,} of program {value.name[:8]}"
    return doing_and_where(side.doing) if side.doing else "elsewhere"
