"""A job in which nothing is wrong."""

from collections.abc import Iterator

from postmortem.analysis.explain import hangs
from postmortem.analysis.graph import Graph
from postmortem.knowledge.acts import Act
from postmortem.model.explanation import Doubt, Explanation, Point, Strength, Support
from postmortem.model.facts import Advanced, RunState
from postmortem.model.faults import FaultKind


def advancing(graph: Graph) -> Iterator[Explanation]:
    if not graph.advances:
        return
    moving = tuple(doing for doing in graph.at_work if doing.is_moving)
    still = [doing.actor for doing in graph.at_work if not doing.is_moving]
    numbers = tuple(graph.facts.of(Advanced)[:1])
    yield Explanation(
        kind=FaultKind.ADVANCING,
        root=None,
        strength=Strength.SEEN,
        facts=moving,
        total=len(graph.at_work),
        support=(Support(Point.ADVANCED, numbers), Support(Point.WHEREABOUTS, moving), hangs.stillness(graph, still)),
        doubts=hangs.doubts(graph, None if numbers else Doubt.NO_NUMBER, Doubt.SOME_STILL if still else None),
    )


def finished(graph: Graph) -> Iterator[Explanation]:
    """Its watcher saw it end well."""
    if graph.watched and graph.watched.state is RunState.SUCCEEDED:
        support = Support(Point.WATCHED, (graph.watched,))
        yield Explanation(kind=FaultKind.FINISHED, root=None, strength=Strength.PROVEN, support=(support,))


def idle_server(graph: Graph) -> Iterator[Explanation]:
    """A server whose processes all wait for a request."""
    serving = tuple(doing for doing in (*graph.facts.seen, *graph.facts.others) if doing.activity.act is Act.SERVING)
    is_awaited = any(fact.unanswered for fact in graph.requests.awaits.values())
    busy = (doing for doing in graph.at_work if not (doing.actor.is_driver and doing.activity.act is not Act.RESULT))
    if serving and not is_awaited and not any(busy):
        support = (Support(Point.WHEREABOUTS, serving),)
        doubts = hangs.doubts(graph) - {Doubt.ONE_SAMPLE}
        yield Explanation(
            kind=FaultKind.IDLE_SERVER, root=None, strength=Strength.SEEN, facts=serving, support=support, doubts=doubts
        )
