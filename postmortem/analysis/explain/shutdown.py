"""A job whose work is done, but which does not end."""

from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.analysis.explain import hangs
from postmortem.analysis.graph import Graph
from postmortem.model.clock import before
from postmortem.model.explanation import Doubt, Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import Actor, Doing, GaveUp, Reason, Warned, alike
from postmortem.model.faults import FaultKind
from postmortem.model.reports import StallOn, TimeoutOf


def stuck_teardown(graph: Graph) -> Iterator[Explanation]:
    """Most ranks have come to their end, and some process stays."""
    seen = graph.facts.seen
    ended = [doing for doing in seen if doing.has_ended]
    left = [doing for doing in seen if doing.activity.state not in ("gone", "finished", "failed")]
    if (
        not left
        or 2 * len(ended) < len(seen)
        or any(doing.activity.is_at_sync_point or doing.is_moving for doing in left)
    ):
        return
    if not any(doing.basis.is_sampled for doing in left):
        return
    culprits = _staying_by_their_own_doing(graph, left)
    shown = alike(culprits or left)[0]
    yield Explanation(
        kind=FaultKind.STUCK_AT_EXIT,
        root=Trouble.WAIT,
        strength=Strength.SEEN,
        facts=tuple(shown),
        culprits=tuple(doing.actor for doing in culprits),
        suspects=tuple(actor for actor in graph.facts.unseen if actor.rank),
        place=shown[0].place,
        support=hangs.standing(graph),
        doubts=hangs.doubts(graph, Doubt.SOME_STILL if len(ended) < len(seen) else None),
    )


def _staying_by_their_own_doing(graph: Graph, left: list[Doing]) -> list[Doing]:
    seen = graph.facts.seen
    own = [doing for doing in left if doing.is_elsewhere]
    some_have_gone = len(left) < len(seen)
    stands_out = some_have_gone or len(alike(left)) > 1 or len(seen) == 1
    # A rank that we saw held up by its own doing is at fault whatever the unseen ones do.
    is_certain = not graph.facts.is_partial or (bool(own) and graph.job.was_captured)
    if not (stands_out and is_certain):
        return []
    return own or (left if some_have_gone else [])


def missed_shutdown(graph: Graph) -> Iterator[Explanation]:
    """A barrier at exit that some never reached."""
    timeouts = graph.facts.gave_up(Reason.TIMEOUT)
    told = sorted((fact for fact in timeouts if fact.of is TimeoutOf.SHUTDOWN), key=lambda fact: not fact.arrived)
    others = [fact for fact in timeouts if fact.of is not TimeoutOf.SHUTDOWN]
    if not told or any(before(other.basis.time, told[0].basis.time) for other in others):
        return
    barrier = told[0]
    expected = barrier.expected or graph.job.size
    arrived = barrier.arrived or expected - len(barrier.missing)
    explanation = Explanation(
        kind=FaultKind.MISSED_SHUTDOWN,
        root=Trouble.WAIT,
        strength=Strength.PROVEN,
        facts=tuple(told),
        onset=graph.first_timeout,
        support=(Support(Point.TIMED_OUT, tuple(told)),),
        doubts=frozenset([Doubt.NO_STACK]),
    )
    if arrived == 1 and (alone := _alone_at_the_barrier(graph, barrier, is_telling=expected > 2 or bool(others))):
        support = Support(Point.ALONE_AT_SHUTDOWN, (barrier,), about=(alone,))
        yield replace(explanation, kind=FaultKind.ALONE_AT_SHUTDOWN, culprits=(alone,), support=(support,))
    elif barrier.missing and 2 * arrived > expected:
        yield replace(explanation, culprits=barrier.missing)
    elif barrier.missing or not others:
        doubts = frozenset([Doubt.NO_STACK, Doubt.TIE])
        yield replace(explanation, suspects=barrier.missing, place=barrier.location, doubts=doubts)


def _alone_at_the_barrier(graph: Graph, barrier: GaveUp, is_telling: bool) -> Actor | None:
    """The one that came, while the others were still at work. Of two, it takes a sign that the other was."""
    warnings = (fact for fact in graph.facts.of(Warned) if fact.on in (StallOn.ABSENT_DEVICE, StallOn.FULL_COLLECTIVE))
    if any(fact.actor in barrier.missing for fact in warnings):
        return barrier.first or next((actor for actor in graph.facts.ranks if actor not in barrier.missing), None)
    return barrier.first if is_telling else None
