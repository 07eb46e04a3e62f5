"""The claim that bears out each node of the folded graph, and so the arrow that leaves it."""

from collections.abc import Sequence

from msgspec.structs import replace

from postmortem.analysis.graph import Graph
from postmortem.analysis.graph.waits import Lacks
from postmortem.model.diagnosis import Claim
from postmortem.model.explanation import Op, Point, Support
from postmortem.model.facts import Actor, Doing
from postmortem.wording.case import Case
from postmortem.wording.claims import CLAIMS


def claim_on(graph: Graph, case: Case, vertices: Sequence[Actor | Op]) -> Claim | None:
    """Of a node that stands for many, it is on those that are of the most common kind."""
    first = vertices[0]
    if isinstance(first, Op):
        return _on_a_collective(graph, case, first)
    if first in graph.requests.awaits:
        return _first(case, Support(Point.AWAITS, (graph.requests.awaits[first], graph.facts.doing(first))))
    seen = graph.facts.seen_among(vertex for vertex in vertices if isinstance(vertex, Actor))
    return _first(case, Support(Point.WHEREABOUTS, tuple(seen)))


def claim_on_blocker(case: Case, doing: Doing) -> Claim:
    """The last claim on a rank is that on what it waits on."""
    return list(CLAIMS[Point.WHEREABOUTS](case, Support(Point.WHEREABOUTS, (doing,))))[-1]


def _on_a_collective(graph: Graph, case: Case, op: Op) -> Claim | None:
    """That a member has not entered it, by preference a culprit."""
    lacked, culprits = graph.waits.lacked_by(op), set(case.explanation.culprits)
    waiters = tuple(graph.waits.waiters(op))
    member = max(lacked, key=lambda actor: (actor in culprits, lacked[actor] is Lacks.PROVEN), default=None)
    if member is None:
        return claim_on(graph, case, waiters) if waiters else None
    own = graph.facts.reached(member).get(op.group.name) if op.group and op.seq else None
    if own and own.group.entered is not None and lacked[member] is Lacks.PROVEN:
        about_this = replace(case, explanation=replace(case.explanation, op=op))
        return _first(about_this, Support(Point.BEHIND, (own,), about=waiters))
    naming = graph.waits.naming
    if naming and member in naming.missing:
        return _first(case, Support(Point.NAMED_MISSING, (naming,), about=naming.missing))
    return claim_on(graph, case, [member]) or (claim_on(graph, case, waiters) if waiters else None)


def _first(case: Case, link: Support) -> Claim | None:
    return next(iter(CLAIMS[link.point](case, link)), None)
