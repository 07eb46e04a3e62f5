"""What can be said of a symptom by itself. Any explanation of its cause is stronger."""

from collections.abc import Iterator
from itertools import chain

from postmortem.analysis.explain import hangs
from postmortem.analysis.explain.programs import stuck_program
from postmortem.analysis.explain.silent import sole_candidate
from postmortem.analysis.facts.index import actors_of
from postmortem.analysis.graph import Graph
from postmortem.model.explanation import Doubt, Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import Actor, GaveUp, Reason, RunState, alike
from postmortem.model.faults import FaultKind

_MOST_SUSPECTS = 64


def unexplained_wait(graph: Graph) -> Iterator[Explanation]:
    """Ranks wait, or have timed out."""
    waits = graph.waits
    timeouts = tuple(graph.facts.gave_up(Reason.TIMEOUT) or graph.facts.gave_up(Reason.ANOTHERS_TIMEOUT))
    waiting = hangs.doings(graph, waits.waiting)
    if not (waiting or timeouts) or any(stuck_program(graph)):
        return
    op = hangs.biggest_op(graph, waits.ops) if waits.ops else None
    covered = sole_candidate(graph)
    # The stacks that a process prints as it is ended catch a healthy job in a collective too.
    was_seen = any(doing.is_alive or not doing.python for doing in waiting)
    is_known_to_wait = bool(timeouts) or (was_seen and not graph.was_interrupted_in_training)
    places = chain(
        (doing.place for doing in hangs.doings(graph, waits.waiters(op) if op else ())),
        (fact.location for fact in timeouts),
    )
    yield Explanation(
        kind=FaultKind.UNEXPLAINED_WAIT,
        root=Trouble.WAIT if is_known_to_wait else None,
        strength=Strength.NONE,
        facts=(*waiting, *timeouts, *([covered] if covered and covered.flaw else [])),
        onset=graph.first_timeout,
        suspects=_suspects(graph, has_timed_out=bool(timeouts)),
        victims=tuple(waits.waiting),
        place=next(filter(None, places), None),
        op=op,
        support=hangs.standing(graph),
        doubts=_doubts(graph),
    )


def _suspects(graph: Graph, has_timed_out: bool) -> tuple[Actor, ...]:
    """One that waits for nobody may be holding up a rank that we did not see."""
    waits = graph.waits
    free = [actor for actor in graph.facts.ranks if not waits.ops_of(actor)] if waits.awaited else []
    if len(free) > 1 and len(waits.waiting) == 1 and all(waits.awaited_at(actor, proven=True) for actor in free):
        free += waits.waiting  # It alone made that call.
    suspects = (*free, *graph.waits.laggards)
    return () if has_timed_out and len(suspects) > _MOST_SUSPECTS else suspects


def _doubts(graph: Graph) -> frozenset[Doubt]:
    """Here they only say what to collect."""
    has_own_samples = graph.job.was_captured and graph.facts.samples > 1
    folded = Doubt.LINES_FOLDED if any(fact.repeated for fact in graph.facts.of(GaveUp)) else None
    return hangs.doubts(graph, None if has_own_samples else Doubt.NO_STACK, folded) - {Doubt.ONE_SAMPLE}


def standstill(graph: Graph) -> Iterator[Explanation]:
    """No rank is seen to wait for another."""
    watched = graph.watched
    is_stalled = watched is not None and watched.state is RunState.STALLED
    if graph.waits.waiting and not is_stalled:
        return
    seen = [doing for doing in graph.at_work or graph.facts.seen if doing.history]
    if watched and not is_stalled:
        support = Support(Point.WATCHED, (watched,))
        yield Explanation(
            kind=FaultKind.RECORD_ENDS, root=None, strength=Strength.NONE, facts=(watched,), support=(support,)
        )
    elif seen or is_stalled:
        all_blocked = (
            graph.job.was_captured
            and graph.facts.samples > 1
            and all(doing.activity.state == "waiting" for doing in seen)
        )
        is_hang = is_stalled or all_blocked
        yield Explanation(
            kind=FaultKind.STANDSTILL if is_hang else FaultKind.NO_MOVEMENT,
            root=Trouble.STANDSTILL if is_hang else None,
            strength=Strength.NONE,
            facts=tuple(alike(seen)[0]) if seen else (),
            support=hangs.standing(graph) if graph.facts.ranks else (hangs.whereabouts(graph, actors_of(seen)),),
            doubts=_doubts(graph),
        )
