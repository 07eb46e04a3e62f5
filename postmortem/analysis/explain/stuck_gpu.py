"""A rank whose host has enqueued an operation that its GPU never began."""

from collections.abc import Iterator

from postmortem.analysis.explain import hangs
from postmortem.analysis.facts.index import hosts_of
from postmortem.analysis.graph import Graph
from postmortem.model.explanation import Doubt, Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import Actor, Reached
from postmortem.model.faults import FaultKind


def stuck_gpu(graph: Graph) -> Iterator[Explanation]:
    """NCCL's kernel starts without its peers. So one that has not started stands behind other work on its own GPU."""
    waits = graph.waits
    if not any(fact.group.has_started for fact in graph.facts.of(Reached)):
        return
    begun = {actor: _has_begun_any(graph, actor) for actor in waits.waiting}
    stuck = tuple(actor for actor in begun if begun[actor] is False)
    started = tuple(actor for actor in begun if begun[actor])
    # Where no rank shows a start, none is recorded. And a collective that torch does not know may be that other work.
    if not (stuck and started) or len(stuck) > len(started) or waits.awaited:
        return
    views = tuple(_waiting_views(graph, actor)[0] for actor in stuck)
    victims = tuple(actor for actor in waits.waiting if actor not in stuck)
    yield Explanation(
        kind=FaultKind.STUCK_GPU,
        root=Trouble.STUCK_RANK,
        strength=Strength.SEEN,
        facts=views,
        onset=graph.first_timeout,
        culprits=stuck,
        victims=victims,
        hosts=hosts_of(stuck),
        place=graph.facts.doing(stuck[0]).place,
        op=waits.oldest_op(stuck[0]),
        support=(
            Support(Point.NOT_STARTED, views),
            Support(Point.STARTED, (_waiting_views(graph, started[0])[0],), about=started),
            *hangs.standing(graph),
        ),
        doubts=hangs.doubts(graph, Doubt.UNTRIED_ON_HARDWARE, culprits=stuck),
    )


def _has_begun_any(graph: Graph, actor: Actor) -> bool | None:
    """Of its unfinished operations. None where that is not recorded for each group, or the record may be outdated."""
    views = _waiting_views(graph, actor)
    if any(view.group.has_started for view in views):
        return True
    are_known = all(view.group.has_started is False and not view.may_be_outdated for view in views)
    return False if views and are_known else None


def _waiting_views(graph: Graph, actor: Actor) -> list[Reached]:
    """Those that show a start come first."""
    views = (view for view in graph.facts.reached(actor).values() if view.group.waiting and not view.only_launches)
    return sorted(views, key=lambda view: not view.group.has_started)
