"""The evidence that belongs beside any explanation: what the watcher and the recorder saw, and what was set aside."""

from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.analysis.facts.index import hosts_of, last_step, latest
from postmortem.analysis.graph import Graph
from postmortem.model.clock import before
from postmortem.model.explanation import Explanation, Point, Support
from postmortem.model.facts import Ended, EndKind, Failed, Printed, Reason, Recorded, RunState, Stepped
from postmortem.model.reports import FailureKind, Reporter

_ALARMING = (FailureKind.HOST_OOM, FailureKind.DEVICE_FAULT)
_QUOTE_A_TIMEOUT = (Point.TIMED_OUT, Point.RUNTIME_REPORTS)
_LEAVE_IT_OPEN = ("terminated", "undetermined", "missed-collective")
"""The causes that do not say what the job was doing."""


def with_background(graph: Graph, explanation: Explanation) -> Explanation:
    unkillable = tuple(fact for fact in graph.facts.of(Ended) if fact.is_unkillable)
    more = (*_of_the_job(graph, explanation), Support(Point.UNKILLABLE, unkillable), *_set_aside(graph, explanation))
    hosts = explanation.hosts or hosts_of(fact.actor for fact in unkillable)
    return replace(explanation, support=(*explanation.support, *more), hosts=hosts)


def _of_the_job(graph: Graph, explanation: Explanation) -> Iterator[Support]:
    outcome = explanation.kind.outcome
    if outcome == "hang":
        timeouts = graph.facts.gave_up(Reason.TIMEOUT) or graph.facts.gave_up(Reason.ANOTHERS_TIMEOUT)
        if not any(link.point in _QUOTE_A_TIMEOUT for link in explanation.support):
            yield Support(Point.TIMED_OUT, tuple(timeouts))
        if graph.watched and graph.watched.state is RunState.STALLED:
            yield Support(Point.WATCHED, (graph.watched,))
    if outcome in ("hang", "crash"):
        yield from _last_output(graph, explanation)
    if outcome in ("hang", "crash", "unknown") and not explanation.sides:
        yield Support(Point.RECORDED, tuple(graph.facts.of(Recorded)))


def _last_output(graph: Graph, explanation: Explanation) -> Iterator[Support]:
    """How far a job had come when it was ended, and the last words of one that had gone silent."""
    steps, lines = graph.facts.of(Stepped), graph.facts.of(Printed)
    if explanation.kind.cause == "terminated" and steps:
        yield Support(Point.LAST_STEP, last_step(steps))
    onset = explanation.onset or next(iter(graph.facts.of(Ended)), None)
    if onset is None or explanation.kind.cause not in _LEAVE_IT_OPEN:
        return
    above = [fact for fact in (*steps, *lines) if before(fact.basis.time, onset.basis.time)]
    own = [fact for fact in above if fact.actor in explanation.culprits] or above
    if own and isinstance(last := latest(own), Printed):
        yield Support(Point.LAST_LINE, (last,))


def _set_aside(graph: Graph, explanation: Explanation) -> Iterator[Support]:
    """What a reader might take for the cause."""
    earlier = (fact for fact in graph.facts.set_aside if fact.reporter is Reporter.SELF)
    outlived = (fact for fact in earlier if not (isinstance(fact, Ended) and fact.kind is EndKind.FINISHED))
    yield Support(Point.OUTLIVED, tuple(outlived))
    yield Support(Point.UNRELATED, tuple(_unrelated_records(graph, explanation)))


def _unrelated_records(graph: Graph, explanation: Explanation) -> Iterator[Failed]:
    used = [fact for fact in explanation.facts if isinstance(fact, Failed)]
    pids, kinds = {fact.actor.ids.pid for fact in used}, {fact.kind for fact in used}
    for fact in (*graph.facts.records(Failed), *graph.facts.set_aside):
        if isinstance(fact, Failed) and fact.reporter.is_host and fact.kind in _ALARMING:
            pid = fact.actor.ids.pid
            is_the_same = pid in pids if pid else fact.kind in kinds
            if not is_the_same:
                yield fact
