"""Ranks that are busy with long work: seen at it, or shown by a progress bar when the others timed out."""

from collections.abc import Iterator

from postmortem.analysis.explain import hangs
from postmortem.analysis.graph import Graph
from postmortem.knowledge.acts import Act
from postmortem.model.clock import before
from postmortem.model.explanation import Doubt, Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import GaveUp, Reason, Stepped
from postmortem.model.faults import FaultKind

_NEARLY = 0.9
_A_LITTLE_MORE = 1.05


def work_that_gets_on(graph: Graph) -> Iterator[Explanation]:
    """Nobody waits in a collective, and those that do not work wait for a lock, which one that works may hold."""
    workers = [doing for doing in graph.facts.seen if doing.is_working]
    rest = [doing for doing in graph.facts.seen if not (doing.is_working or doing.has_ended)]
    is_otherwise = graph.waits.waiting or graph.advances or hangs.has_outlasted_a_limit(graph)
    if workers and not is_otherwise and all(doing.activity.act is Act.FILE_LOCK for doing in rest):
        yield Explanation(
            kind=FaultKind.LONG_WORK,
            root=Trouble.WAIT,
            strength=Strength.SEEN,
            facts=tuple(workers),
            culprits=tuple(doing.actor for doing in workers) if rest else (),
            victims=tuple(doing.actor for doing in rest),
            place=workers[0].place,
            support=(Support(Point.WHEREABOUTS, (*workers, *rest)),),
            doubts=hangs.doubts(graph, Doubt.STILL_MOVING),
        )


def busy_past_the_timeout(graph: Graph) -> Iterator[Explanation]:
    timeout = next((fact for fact in graph.facts.gave_up(Reason.TIMEOUT) if fact.seconds), None)
    bar = timeout and _bar_that_ran_meanwhile(graph, timeout)
    free = [actor for actor in graph.facts.ranks if actor not in graph.victims] if bar else []
    if not bar or bar.actor in graph.victims or (graph.facts.ranks and not free):
        return
    # Scripts draw their bars on rank 0.
    is_clear = len(free) == 1 and (free[0].number == 0 or graph.job.size_is_known)
    culprits = (bar.actor,) if bar.actor.number is not None else tuple(free) if is_clear else ()
    yield Explanation(
        kind=FaultKind.BUSY_PAST_TIMEOUT,
        root=Trouble.WAIT,
        strength=Strength.SEEN,
        facts=(bar,),
        onset=graph.first_timeout,
        culprits=culprits,
        suspects=() if culprits else tuple(free),
        victims=tuple(graph.waits.waiting),
        op=hangs.biggest_op(graph, graph.waits.ops) if graph.waits.ops else None,
        support=(Support(Point.STILL_AT_WORK, (bar,), about=culprits), *hangs.standing(graph)),
        doubts=frozenset([Doubt.WRITER_INFERRED] if bar.actor.number is None else []),
    )


def _bar_that_ran_meanwhile(graph: Graph, timeout: GaveUp) -> Stepped | None:
    """One that still moves after the timeout, as training's own cannot, or whose age is just that of the wait."""
    waited = timeout.seconds or 0
    bars = [fact for fact in graph.facts.of(Stepped) if fact.elapsed is not None]
    if not bars or bars[-1].is_last or (bars[-1].elapsed or 0) < _NEARLY * waited:
        return None
    last = bars[-1]
    until_then = [bar for bar in bars if bar.label == last.label and not before(timeout.basis.time, bar.basis.time)]
    has_moved = bool(until_then) and until_then[-1].number != last.number
    return last if has_moved or (last.elapsed or 0) <= _A_LITTLE_MORE * waited else None
