"""The waits for results that lead from the job's driver, or from its ranks, to the trouble."""

from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.analysis.graph import Graph
from postmortem.model.explanation import Explanation, Op, Point, Support
from postmortem.model.facts import Actor, Awaits
from postmortem.model.faults import FaultKind


def with_chain(graph: Graph, explanation: Explanation) -> Explanation:
    requests = graph.requests
    if explanation.kind.outcome not in ("hang", "slow") or not requests.graph:
        return explanation
    chain = (*_way_to(graph, explanation), *explanation.chain[1:])
    waiters = [node for node in dict.fromkeys(chain) if isinstance(node, Actor) and node in requests.awaits]
    links = tuple(fact for waiter in waiters for fact in (requests.awaits[waiter], graph.facts.doing(waiter)))
    missed = next(((waiter, op) for waiter in waiters for op in graph.waits.awaited_at(waiter)), None)
    return replace(
        explanation,
        chain=chain,
        missed=None if missed is None or missed[1] in chain else missed,
        place=_callers_line(graph, explanation) if explanation.kind is FaultKind.NEVER_CALLED else explanation.place,
        support=(*explanation.support, Support(Point.AWAITS, links)),
    )


def _way_to(graph: Graph, explanation: Explanation) -> list[Actor | Op]:
    """To the start of a cycle, a culprit, or else whoever waits in vain."""
    starts = graph.requests.starts
    waiters = [fact.actor for fact in explanation.facts if isinstance(fact, Awaits)]
    goals = explanation.chain[:1] or explanation.culprits[:1] or waiters or explanation.victims or explanation.suspects
    outermost = [start for start in starts if not graph.requests.graph.pred[start]]
    path = graph.waits.shortest_path(outermost or starts, goals)
    if path and isinstance(path[0], Actor) and path[0].rank and path[0].number is None and not path[0].title:
        del path[0]  # a program by itself, which runs its loop
    if explanation.kind is FaultKind.BLOCKED_LOOP and not graph.requests.drivers:
        return []
    return path or list(explanation.chain[:1])


def _callers_line(graph: Graph, explanation: Explanation) -> Frame | None:
    """A rank that was sent no call has no line of its own."""
    callers = (actor for actor in graph.waits.waiters_for(explanation.culprits) if actor in graph.requests.awaits)
    return next((doing.location for doing in map(graph.facts.doing, callers) if doing.has_own_line), None)
