"""A job that crashed of something that the input does not show."""

from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.analysis.facts.index import earliest, last_step, numbered_actors
from postmortem.analysis.graph import Graph, reports
from postmortem.model.clock import before
from postmortem.model.explanation import Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import Actor, Ended, EndKind, Failed, GaveUp, Reason, Report, Stepped
from postmortem.model.faults import FaultKind
from postmortem.model.reports import FinishOf, Reporter

_UNCAUGHT_EXCEPTION = 1
"""The status with which Python then exits."""


def quiet_exit(graph: Graph) -> Iterator[Explanation]:
    """The one rank that exited with an error and no word of why, while the others complain of it."""
    gave_up = graph.facts.of(GaveUp)
    heard = numbered_actors(gave_up)
    exits = [fact for fact in graph.facts.ended(EndKind.EXIT) if fact.status and fact.actor.number is not None]
    exits = [fact for fact in exits if fact.actor not in graph.victims]
    culprits = numbered_actors(exits)
    if len(culprits) != 1 or not heard or any(fact.actor.number is None and fact.location for fact in gave_up):
        return
    # A victim's traceback may be missing from a part of a log.
    if exits[0].status == _UNCAUGHT_EXCEPTION and not (graph.sole_silent and graph.sole_silent.actor in culprits):
        return
    if all(before(exits[0].basis.time, wait.basis.time) for wait in reports.expired_waits(graph.facts)):
        yield Explanation(
            kind=FaultKind.QUIET_EXIT,
            root=Trouble.DEAD_PEER,
            strength=Strength.NONE,
            facts=tuple(exits),
            onset=exits[0],
            culprits=culprits,
            victims=heard,
            support=(Support(Point.LAUNCHER_REPORTS, tuple(exits)),),
        )


def lost_peer(graph: Graph) -> Iterator[Explanation]:
    """Ranks that lost a peer whose own end the input does not show."""
    lost = graph.roots(reports.lost_peers(graph.facts))
    if not lost:
        return
    lost.sort(key=lambda fact: not fact.stack)  # An exception says more than the warnings that lead up to it.
    naming = [fact for fact in lost if fact.missing]
    dead = earliest(naming).missing if naming else ()
    explanation = Explanation(
        kind=FaultKind.LOST_PEER,
        root=Trouble.DEAD_PEER if dead else Trouble.LOST_PEER,
        strength=Strength.NONE,
        facts=tuple(naming or lost),
        onset=earliest(lost),
        culprits=dead,
        suspects=(graph.sole_silent.actor,) if graph.sole_silent and not dead else (),
        victims=numbered_actors(lost),
        support=(Support(Point.LOST_PEER, tuple(naming or lost)),),
    )
    if unanswering := tuple(fact for fact in lost if fact.named_hosts):
        first = earliest(unanswering)
        support = (Support(Point.RUNTIME_REPORTS, (first,)), *explanation.support)
        yield replace(
            explanation,
            kind=FaultKind.HOST_LOST,
            root=Trouble.DEAD_PEER,
            strength=Strength.INFERRED,
            facts=(first,),
            hosts=first.named_hosts,
            support=support,
        )
        return
    left = [] if dead or not explanation.victims else _finished_alone(graph)
    unlisted = () if left or dead else _spared_by_its_launcher(graph, explanation.victims)
    if left:
        yield _left_its_peers(explanation, Support(Point.ENDED_IN_ORDER, tuple(left)))
    elif unlisted:
        listed = tuple(reports.root_causes(graph.facts))
        missing = Support(Point.NOT_LISTED, listed, about=numbered_actors(unlisted))
        yield _left_its_peers(explanation, Support(Point.LAST_STEP, unlisted), missing)
    else:
        yield explanation


def _left_its_peers(lost: Explanation, own: Support, *more: Support) -> Explanation:
    return replace(
        lost,
        kind=FaultKind.LEFT_PEERS,
        strength=Strength.INFERRED,
        facts=own.facts,
        culprits=numbered_actors(own.facts),
        suspects=(),
        support=(own, *more, *lost.support),
    )


def _spared_by_its_launcher(graph: Graph, victims: tuple[Actor, ...]) -> tuple[Stepped, ...]:
    """The last step of the one rank that torchrun neither lists as failed nor had to end: it had exited with 0."""
    facts, causes = graph.facts, reports.root_causes(graph.facts)
    ends: list[Report] = [*facts.of(Ended), *facts.of(Failed)]
    told = [fact for fact in ends if fact.reporter is Reporter.AGENT and fact.actor.is_identified]
    if len(causes) != 1 or any(fact.actor.number is None and fact.actor.ids.pid for fact in told):
        return ()
    listed, file = numbered_actors(told), causes[0].basis.source.file
    spared = [actor for actor in facts.ranks if actor not in listed and actor not in victims]
    if len(spared) != 1 or any(actor.ids.rank != actor.ids.local_rank for actor in listed):
        return ()
    # A rank of another host is in another launcher's list.
    is_local = (spared[0].number or 0) < (listed[-1].number or 0) if listed else False
    is_local = is_local or (set(listed) >= set(victims) and spared[0].ids.task is None)
    steps = [step for step in facts.of(Stepped) if step.actor is spared[0] and step.basis.source.file == file]
    return last_step(steps) if is_local else ()


def _finished_alone(graph: Graph) -> list[Ended]:
    finished = [fact for fact in graph.facts.ended(EndKind.FINISHED) if fact.of is not FinishOf.OUTPUT]
    left = [fact for fact in finished if fact.actor.number is not None and fact.actor not in graph.victims]
    return left if 2 * len(numbered_actors(left)) <= graph.job.size else []


def unexplained_exit(graph: Graph) -> Iterator[Explanation]:
    """A report of a death, with no word of its reason."""
    facts = graph.facts
    recorded = [fact for fact in facts.records(Ended) if fact.kind is EndKind.EXIT]
    told: list[Report] = graph.roots([*reports.exits(facts), *facts.gave_up(Reason.UNSTATED), *recorded])
    if not told:
        return
    exits = [fact for fact in told if not (isinstance(fact, Ended) and fact.kind is not EndKind.EXIT)]
    is_pool = bool(reports.broken_pools(facts)) and not numbered_actors(exits)
    yield Explanation(
        kind=FaultKind.BROKEN_POOL if is_pool else FaultKind.UNEXPLAINED_EXIT,
        root=Trouble.EXIT,
        strength=Strength.NONE,
        facts=(*(exits or told), *(reports.sigterms(facts) if is_pool else ())),
        onset=earliest(told),
        suspects=numbered_actors(exits),
        support=(Support(Point.LAUNCHER_REPORTS, tuple(exits or told)),),
    )
