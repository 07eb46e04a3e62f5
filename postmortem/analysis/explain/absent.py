"""Some ranks wait, and the arrows lead to ranks that wait for nobody."""

from collections import Counter
from collections.abc import Iterator

from postmortem.analysis.explain import hangs
from postmortem.analysis.explain.disagreement import lone_caller
from postmortem.analysis.facts.index import hosts_of
from postmortem.analysis.graph import Graph
from postmortem.analysis.graph.waits import Lacks
from postmortem.analysis.parting import parting_of
from postmortem.analysis.parting.branches import rank_condition
from postmortem.analysis.parting.loops import left_loop
from postmortem.analysis.parting.pair import Pair
from postmortem.knowledge import torch
from postmortem.model.explanation import Doubt, Explanation, Op, Point, Strength, Support, Trouble
from postmortem.model.facts import Actor, Doing, InFlight, Quantity, Value
from postmortem.model.faults import FaultKind
from postmortem.model.parting import Parting, PartingKind

_HAS_GONE_ON = (FaultKind.LEFT_EARLY, FaultKind.GONE)


def absent_ranks(graph: Graph) -> Iterator[Explanation]:
    """Ranks that their peers wait for, and that are behind by a number or plainly elsewhere."""
    sinks = [graph.facts.doing(actor) for actor in graph.waits.awaited]
    behind = [doing for doing in sinks if _is_behind(graph, doing)]
    elsewhere = [doing for doing in sinks if _is_plainly_absent(graph, doing, others_proven=bool(behind))]
    culprits = _most_at_fault(graph, list(dict.fromkeys(behind + elsewhere)))
    if not culprits and len(sinks) == 1 and _is_the_only_one_left(graph, sinks[0]):
        culprits = sinks
    if not culprits or _one_alone_came(graph, culprits):
        return
    if all(doing.has_ended for doing in culprits) and (explanation := lone_caller(graph, culprits)):
        yield explanation
    else:
        strength = Strength.PROVEN if behind else Strength.SEEN if elsewhere else Strength.INFERRED
        yield _explanation(graph, culprits, strength)


def _is_behind(graph: Graph, doing: Doing) -> bool:
    if doing.actor in graph.waits.overtaken:
        return True
    if not graph.waits.awaited_at(doing.actor, proven=True) or _has_unfollowed_wait(graph, doing):
        return False
    if doing.is_elsewhere or not _may_wait_in_another_group(graph, doing.actor):
        return True
    return _all_others_wait(graph, doing)


def _has_unfollowed_wait(graph: Graph, doing: Doing) -> bool:
    return not doing.is_elsewhere and any(fact.group.waiting for fact in graph.facts.reached(doing.actor).values())


def _may_wait_in_another_group(graph: Graph, actor: Actor) -> bool:
    """Whether the job has several groups, and what we have of this rank would not show a wait in each."""
    reached = graph.facts.reached(actor).values()
    if not reached or any(fact.is_whole_record for fact in reached):
        return False
    has_unplaced_waits = any(op.group is None for op in graph.waits.ops) and graph.waits.naming is None
    return len(graph.waits.groups) > 1 or graph.job.has_unlisted_groups or has_unplaced_waits


def _all_others_wait(graph: Graph, doing: Doing) -> bool:
    """A count of launches would not show that this rank waits beside one of them, so then each wait must be placed."""
    waits, reached = graph.waits, graph.facts.reached(doing.actor).values()
    if len(waits.waiting) != len(graph.facts.ranks) - 1:
        return False
    if doing.stack or not reached or not all(fact.only_launches for fact in reached):
        return True
    return all(Lacks.PROVEN in waits.lacked_by(op).values() for op in waits.ops)


def _is_plainly_absent(graph: Graph, doing: Doing, others_proven: bool) -> bool:
    if doing.activity.state == "exiting":
        return not others_proven
    return doing.is_elsewhere and not (others_proven and graph.facts.reached(doing.actor))


def _is_the_only_one_left(graph: Graph, doing: Doing) -> bool:
    """Whether every other rank of a job that we have whole waits for this one."""
    return graph.facts.is_whole and _all_others_wait(graph, doing) and not _has_unfollowed_wait(graph, doing)


def _most_at_fault(graph: Graph, candidates: list[Doing]) -> list[Doing]:
    """Without numbers, a rank that has merely ended may have given up on the one that is stuck.

    Beside a rank that is plainly elsewhere, one that waits and seems to lag is likelier to have a blocked watchdog.
    """
    if any(doing.is_elsewhere and doing.basis.is_sampled and not doing.has_ended for doing in candidates):
        candidates = [doing for doing in candidates if doing.is_elsewhere or doing.actor not in graph.waits.overtaken]
    # A core that has launched its share, and gone on to other work, holds nobody up as long as one has not.
    ahead = {fact.actor for fact in graph.facts.of(InFlight) if fact.queue.in_flight}
    candidates = [doing for doing in candidates if doing.actor not in ahead] or candidates
    stuck = [doing for doing in candidates if not doing.has_ended or graph.waits.awaited_at(doing.actor, proven=True)]
    return stuck or candidates


def _one_alone_came(graph: Graph, culprits: list[Doing]) -> bool:
    """Then that one may as well have gone astray, unless we see what keeps all the others."""
    are_all_but_one = len(culprits) > 1 and len(culprits) + 1 >= graph.job.size
    return are_all_but_one and not any(doing.is_elsewhere for doing in culprits)


def _explanation(graph: Graph, culprits: list[Doing], strength: Strength) -> Explanation:
    kinds = {doing: _kind(graph, doing) for doing in culprits}
    cause = Counter(kind.cause for kind in kinds.values()).most_common(1)[0][0]
    culprits = sorted(culprits, key=lambda doing: kinds[doing].cause != cause)
    first, actors = culprits[0], tuple(doing.actor for doing in culprits)
    kind, op = kinds[first], _awaited_at(graph, first.actor)
    parting = _parting(graph, first, op, kind)
    blamed, victims = set(actors), graph.waits.victims_of(actors)
    others = dict.fromkeys((*graph.waits.awaited, *graph.waits.laggards))
    is_device_at_fault = kind is FaultKind.STALLED_DEVICE and _is_compared(graph, first.actor)
    return Explanation(
        kind=kind,
        root=_root(first),
        strength=strength,
        facts=tuple(culprits),
        onset=graph.first_timeout,
        culprits=actors,
        suspects=tuple(actor for actor in others if actor.rank and actor not in blamed),
        victims=victims,
        hosts=hosts_of(actors) if is_device_at_fault else (),
        place=next((doing.place for doing in culprits if doing.place), None),
        op=op,
        unfinished=graph.waits.overtaken.get(first.actor),
        parting=parting,
        lock_holder=hangs.lock_holder(graph, first),
        support=(
            Support(Point.WHEREABOUTS, tuple(doing for doing in culprits if doing.activity.state != "unknown")),
            *_numbers(graph, first.actor, op),
            hangs.whereabouts(graph, victims),
            hangs.stillness(graph, victims),
        ),
        doubts=hangs.doubts(graph, *_doubts(graph, first, kind), culprits=actors),
    )


def _root(culprit: Doing) -> Trouble:
    if culprit.is_frozen:
        return Trouble.FROZEN_RANK
    return (
        Trouble.STUCK_RANK
        if culprit.is_elsewhere and culprit.basis.is_sampled and culprit.activity.state != "gone"
        else Trouble.WAIT
    )


def _awaited_at(graph: Graph, actor: Actor) -> Op:
    return hangs.biggest_op(graph, graph.waits.awaited_at(actor, proven=True) or graph.waits.awaited_at(actor))


def _parting(graph: Graph, doing: Doing, op: Op, kind: FaultKind) -> Parting | None:
    """A rank that is held up is behind its peers for that reason alone, so only a proven branch is worth showing."""
    waiter = _first_waiter(graph, op)
    found = parting_of(graph.job, doing, waiter) if waiter and op.phase == "work" else None
    if kind in _HAS_GONE_ON:
        return found or rank_condition(graph.job, doing)
    if kind not in (FaultKind.ABSENT, FaultKind.ABSENT_IN_BRANCH):
        return None
    is_in_a_branch = found and found.is_proven and found.kind is PartingKind.OWN_CALL
    return found if is_in_a_branch else rank_condition(graph.job, doing)


def _first_waiter(graph: Graph, op: Op) -> Doing | None:
    return next(map(graph.facts.doing, graph.waits.waiters(op, most=1)), None)


def _has_left_their_loop(graph: Graph, doing: Doing, op: Op) -> bool:
    waiter = _first_waiter(graph, op)
    return waiter is not None and left_loop(Pair(graph.job, doing, waiter)) is not None


def _kind(graph: Graph, doing: Doing) -> FaultKind:
    op, own = _awaited_at(graph, doing.actor), hangs.own_stall_kind(doing)
    if doing.activity.state == "stopped" and own:
        return own
    if op.phase == "shutdown":
        return FaultKind.NOT_SHUT_DOWN
    if op.phase == "work" and (doing.has_ended or _has_left_their_loop(graph, doing, op)):
        return FaultKind.GONE if doing.activity.state == "gone" else FaultKind.LEFT_EARLY
    if doing.is_idle:
        return FaultKind.NEVER_CALLED
    if doing.is_working:
        return FaultKind.LONG_WORK
    if doing.is_in_a_long_call and not hangs.has_outlasted_a_limit(graph):
        return FaultKind.LONG_CALL
    if op.phase == "startup":
        return FaultKind.NEVER_JOINED
    if doing.actor in graph.waits.overtaken:
        return _why_overtaken(graph, doing.actor)
    return own or _absence(graph, doing)


def _absence(graph: Graph, doing: Doing) -> FaultKind:
    if not (doing.python or doing.native):
        return FaultKind.ABSENT_UNSEEN
    return FaultKind.ABSENT_IN_BRANCH if rank_condition(graph.job, doing) else FaultKind.ABSENT


def _why_overtaken(graph: Graph, actor: Actor) -> FaultKind:
    """On a GPU its device has stopped, unless it is likelier to have brought something else than its peers did."""
    op = graph.waits.overtaken[actor]
    if not op.may_be_on_device:
        return FaultKind.UNFINISHED_ALONE
    if any(fact.is_whole_record for fact in graph.facts.reached(actor).values()):
        return FaultKind.STALLED_DEVICE
    peers = (graph.facts.doing(peer).activity.name for peer in graph.waits.attendance[op].finished)
    is_alike = torch.operation(op.name) in map(torch.operation, peers)
    return FaultKind.STALLED_DEVICE if is_alike else FaultKind.UNFINISHED_ALONE


def _is_compared(graph: Graph, actor: Actor) -> bool:
    """Whether the input has what a peer brought to the collective that this rank alone has not finished."""
    return len(graph.waits.entries_in(graph.waits.overtaken[actor])) > 1


def _doubts(graph: Graph, doing: Doing, kind: FaultKind) -> tuple[Doubt | None, ...]:
    return _doubt(graph, doing, kind), Doubt.MAY_NEVER_END if kind is FaultKind.LONG_CALL else None


def _doubt(graph: Graph, doing: Doing, kind: FaultKind) -> Doubt | None:
    if doing.is_moving or kind.outcome == "slow":
        return Doubt.STILL_MOVING
    if doing.actor in graph.waits.overtaken:
        return (
            Doubt.UNCOMPARED
            if graph.waits.overtaken[doing.actor].may_be_on_device and not _is_compared(graph, doing.actor)
            else None
        )
    is_only_named = not doing.is_seen or (doing.has_ended and not doing.basis.is_sampled)
    return Doubt.NO_STACK if is_only_named or kind is FaultKind.GONE else None


def _numbers(graph: Graph, actor: Actor, op: Op) -> Iterator[Support]:
    """What shows that a rank has not come as far as those who wait in `op`."""
    waiters = tuple(graph.waits.waiters(op))
    reached = graph.facts.reached(actor)
    if unfinished := graph.waits.overtaken.get(actor):
        yield Support(Point.OVERTAKEN, (reached[unfinished.group.name if unfinished.group else ""],))
    own = reached.get(op.group.name) if op.group and op.seq else None
    if own and own.group.entered is not None:
        yield Support(Point.BEHIND, (own,), about=waiters)
    elif waiters:
        yield from _other_turn(graph, actor, waiters[0])
    queues = {fact.actor: fact for fact in graph.facts.of(InFlight) if fact.queue.in_flight is not None}
    if actor in queues and not queues[actor].queue.in_flight:
        yield Support(Point.IN_FLIGHT, tuple(queues[each] for each in (actor, *waiters) if each in queues))
    if graph.waits.naming and actor in graph.waits.naming.missing:
        yield Support(Point.NAMED_MISSING, (graph.waits.naming,), about=graph.waits.naming.missing)


def _other_turn(graph: Graph, actor: Actor, peer: Actor) -> Iterator[Support]:
    turns = [
        value for value in graph.facts.of(Value) if value.quantity is Quantity.TURN and value.actor in (actor, peer)
    ]
    theirs = {(value.function, value.name): value for value in turns if value.actor is peer}
    for mine in turns:
        other = theirs.get((mine.function, mine.name), mine)
        if other.value != mine.value:
            yield Support(Point.OTHER_TURN, (mine, other))
            return
