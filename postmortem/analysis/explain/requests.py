"""A wait for a result leads to an actor or a task that does not give it, to a cycle, or to nobody."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from postmortem.analysis.explain import hangs
from postmortem.analysis.graph import Graph
from postmortem.analysis.graph.requests import WAITS_TO_BE_WOKEN, dead_ends
from postmortem.knowledge.acts import Act
from postmortem.model.explanation import Doubt, Explanation, Op, Point, Strength, Support, Trouble
from postmortem.model.facts import Actor, Awaits, Doing, Scheduled, Unanswered, alike
from postmortem.model.faults import FaultKind

_OF_A_TASK = {
    FaultKind.DEAD_PRODUCER: FaultKind.DEAD_TASK,
    FaultKind.DATA_STALL: FaultKind.STARVED_TASK,
    FaultKind.IO_STALL: FaultKind.TASK_ON_IO,
    FaultKind.THREAD_LOCK: FaultKind.TASK_ON_LOCK,
}
_MOST_SUSPECTS = 16


def _starts(graph: Graph) -> list[Actor]:
    """Where ranks wait for a peer, only that peer's wait can be why. Before they have met, any may be."""
    waits, starts = graph.waits, graph.requests.starts
    if any(op.phase == "work" for op in waits.ops):
        return [actor for actor in starts if waits.awaited_at(actor)]
    return starts


def stuck_tasks(graph: Graph) -> Iterator[Explanation]:
    """The waits end at those that wait for nobody."""
    sinks = (part[0] for part in dead_ends(graph.waits.graph, _starts(graph)) if len(part) == 1)
    doings = [graph.facts.doing(sink) for sink in sinks if isinstance(sink, Actor)]
    candidates = [doing for doing in doings if _may_be_at_fault(graph, doing)]
    if not candidates:
        return
    gravest = min(map(_innocence, candidates))
    stuck = [doing for group in alike(each for each in candidates if _innocence(each) == gravest) for doing in group]
    are_all_ranks = len(stuck) > 1 and {doing.actor for doing in stuck} == set(graph.facts.ranks)
    if not (are_all_ranks and len(alike(stuck)) == 1):
        yield _stuck(graph, stuck, has_periodic_peer=any(doing.is_periodic for doing in doings if doing not in stuck))


def _may_be_at_fault(graph: Graph, doing: Doing) -> bool:
    actor = doing.actor
    if doing.is_idle or not doing.is_elsewhere or graph.waits.awaited_at(actor) or _is_unanswered(graph, actor):
        return False
    if not graph.waits.graph.pred[actor]:  # a driver, for which nobody waits
        return hangs.own_stall_kind(doing) is not None and not doing.is_moving
    return not doing.is_periodic or bool(graph.waits.waiting)


def _is_unanswered(graph: Graph, actor: Actor) -> bool:
    fact = graph.requests.awaits.get(actor)
    return fact is not None and fact.unanswered is not None


def _innocence(doing: Doing) -> int:
    """Of several ends, one that waits to be woken may well wait for one that is held up."""
    if doing.is_frozen or (doing.on and doing.on.dead):
        return 0
    if doing.is_periodic:
        return 4
    return 3 if doing.activity.act is Act.THREAD_LOCK else 2 if doing.activity.act in WAITS_TO_BE_WOKEN else 1


def _stuck(graph: Graph, stuck: list[Doing], has_periodic_peer: bool) -> Explanation:
    first, actors = stuck[0], tuple(doing.actor for doing in stuck)
    kind = _kind(graph, first)
    is_supposed = not graph.requests.supposed.isdisjoint(graph.waits.waiters_for(actors))
    is_passive = first.activity.act in WAITS_TO_BE_WOKEN and kind is not FaultKind.DEAD_TASK
    others = _still_elsewhere(graph, actors) if is_passive else ()
    is_a_guess = is_supposed and len({actor.process for actor in actors}) > 1
    doubts = (
        Doubt.WAIT_INFERRED if is_supposed else None,
        Doubt.RIVAL if is_passive and (others or has_periodic_peer) else None,
        Doubt.STILL_MOVING if kind.outcome == "slow" or first.is_moving else None,
    )
    explanation = Explanation(
        kind=kind,
        root=Trouble.FROZEN_RANK if first.is_frozen else Trouble.STUCK_RANK,
        strength=Strength.SEEN if graph.waits.graph.pred[first.actor] else Strength.INFERRED,
        facts=tuple(stuck),
        culprits=actors,
        suspects=others,
        victims=graph.waits.victims_of(actors),
        place=first.place,
        lock_holder=hangs.lock_holder(graph, first),
        support=(hangs.whereabouts(graph, actors), hangs.stillness(graph, actors), hangs.whereabouts(graph, others)),
        doubts=hangs.doubts(graph, *doubts),
    )
    if is_a_guess:
        return replace(explanation, kind=FaultKind.UNANSWERED, strength=Strength.NONE, culprits=(), suspects=actors)
    return explanation


def _kind(graph: Graph, doing: Doing) -> FaultKind:
    if doing.is_working or doing.is_in_a_long_call or doing.is_moving:
        return FaultKind.BUSY_TASK
    if own := hangs.own_stall_kind(doing):
        return _OF_A_TASK.get(own, own) if doing.actor.rank is None or own is FaultKind.DEAD_PRODUCER else own
    if doing.activity.act in (Act.EVENT, Act.FUTURE, Act.FULL_QUEUE):
        return FaultKind.UNSET_EVENT
    waiters = map(graph.requests.awaits.get, graph.waits.waiters_for([doing.actor], most=1))
    return FaultKind.BLOCKED_LOOP if any(fact and fact.is_loop_held for fact in waiters) else FaultKind.STUCK_TASK


def _still_elsewhere(graph: Graph, culprits: Sequence[Actor]) -> tuple[Actor, ...]:
    """The user's calls and tasks that are held up too, and that might have woken the culprits."""
    processes = {actor.process for actor in culprits}
    nearby = (doing for doing in graph.facts.others if doing.actor.is_call or doing.actor.process in processes)
    held = (doing for doing in nearby if doing.activity.state in ("sleeping", "waiting-for-io") and doing.has_own_line)
    return tuple(doing.actor for doing in held if not (doing.is_moving or doing.is_periodic))[:_MOST_SUSPECTS]


def request_cycle(graph: Graph) -> Iterator[Explanation]:
    """Each waits for the next. A rank that only stands in a collective on the way is a victim."""
    requests = graph.requests
    parts = (*dead_ends(graph.waits.graph, requests.starts), *dead_ends(graph.waits.graph, requests.awaits))
    for part in [part for part in parts if requests.is_a_cycle(part)][:1]:
        members = tuple(node for node in part if isinstance(node, Actor) and node in requests.awaits)
        doings = hangs.doings(graph, members)
        is_of_locks = all(doing.activity.act is Act.THREAD_LOCK for doing in doings)
        yield Explanation(
            kind=FaultKind.LOCK_CYCLE if is_of_locks else FaultKind.WAIT_CYCLE,
            root=Trouble.DISAGREEMENT,
            strength=Strength.PROVEN,
            facts=doings,
            culprits=members,
            victims=graph.waits.victims_of(members),
            place=next((doing.place for doing in reversed(doings) if doing.has_own_line), doings[-1].place),
            chain=_round(graph, part),
            support=(hangs.stillness(graph, members),),
            doubts=hangs.doubts(graph),
        )


def _round(graph: Graph, cycle: list[Actor | Op]) -> tuple[Actor | Op, ...]:
    """From its first member back to that."""
    first = cycle[0]
    return first, *graph.waits.shortest_path(graph.waits.graph.succ[first], [first])


def unanswered_request(graph: Graph) -> Iterator[Explanation]:
    """Nobody works on what is awaited: it cannot be scheduled, or we have not seen who does."""
    requests = graph.requests
    reached = (requests.awaits.get(actor) for actor in requests.reached_from(requests.starts))
    waits = [fact for fact in reached if fact and fact.unanswered]
    scheduled = next(iter(graph.facts.of(Scheduled)), None)
    pending = [fact for fact in waits if _is_pending(fact, scheduled)]
    alone = [fact for fact in waits if not fact.on and fact.actor not in requests.supposed]
    if pending:
        yield _unschedulable(graph, pending[0], scheduled)
    elif alone and not graph.waits.awaited_at(alone[0].actor):
        doing = graph.facts.doing(alone[0].actor)
        yield Explanation(
            kind=FaultKind.UNANSWERED,
            root=Trouble.STANDSTILL,
            strength=Strength.INFERRED,
            facts=(alone[0], doing),
            suspects=_still_elsewhere(graph, ()),
            place=doing.place,
            support=(Support(Point.AWAITS, (alone[0],)), hangs.stillness(graph, [doing.actor])),
            doubts=frozenset([Doubt.RIVAL]),
        )


def _is_pending(fact: Awaits, scheduled: Scheduled | None) -> bool:
    """Any busy cluster has tasks that wait their turn, so for those it takes a demand that can never be met."""
    if fact.unanswered is Unanswered.PLACEMENT:
        return True
    if scheduled is None or not scheduled.status.demands:
        return False
    is_too_much = any(map(scheduled.status.cannot_hold, scheduled.status.demands))
    return scheduled.is_all_seen and (is_too_much or fact.unanswered is Unanswered.ACTOR or not fact.on)


def _unschedulable(graph: Graph, fact: Awaits, scheduled: Scheduled | None) -> Explanation:
    doing, status = graph.facts.doing(fact.actor), (scheduled,) if scheduled and scheduled.status.demands else ()
    is_too_much = any(each.status.cannot_hold(demand) for each in status for demand in each.status.demands)
    is_sure = bool(status) and (is_too_much or fact.unanswered is not Unanswered.TASK)
    return Explanation(
        kind=FaultKind.UNSCHEDULABLE,
        root=Trouble.STUCK_RANK,
        strength=Strength.PROVEN if is_sure else Strength.INFERRED,
        facts=(fact, doing, *status),
        place=doing.place,
        support=(
            Support(Point.SCHEDULED, status),
            Support(Point.AWAITS, (fact,)),
            hangs.stillness(graph, [fact.actor]),
        ),
        doubts=hangs.doubts(graph) - {Doubt.RANKS_UNSEEN},
    )
