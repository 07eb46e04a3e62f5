"""What the explainers of a hang have in common."""

from collections.abc import Iterable

from postmortem.analysis.graph import Graph
from postmortem.knowledge.acts import Act, State
from postmortem.model.explanation import Doubt, Op, Point, Support
from postmortem.model.facts import Actor, BlockerKind, Doing, Reason, RunState
from postmortem.model.faults import FaultKind

_BY_STATE: dict[State, FaultKind] = {
    "stopped": FaultKind.STOPPED,
    "compiling": FaultKind.COMPILING,
    "waiting-for-data": FaultKind.DATA_STALL,
    "waiting-for-io": FaultKind.IO_STALL,
    "waiting-for-lock": FaultKind.THREAD_LOCK,
}
_BY_ACT: dict[tuple[State, Act], FaultKind] = {
    ("stopped", Act.TRACED): FaultKind.DEBUGGER,
    ("stopped", Act.BREAKPOINT): FaultKind.BREAKPOINT,
    ("waiting-for-io", Act.FILE_LOCK): FaultKind.FILE_LOCK,
    ("waiting-for-io", Act.SAVING): FaultKind.CHECKPOINT_STALL,
}
_BY_BLOCKER = {BlockerKind.DEAD_PRODUCER: FaultKind.DEAD_PRODUCER, BlockerKind.PIPE_READER: FaultKind.FULL_PIPE}


def own_stall_kind(doing: Doing) -> FaultKind | None:
    """The fault of a rank that is held up by something other than its peers."""
    activity = doing.activity
    if doing.is_frozen and doing.on and doing.on.kind is BlockerKind.GIL:
        return FaultKind.GIL
    worker = doing.on.holder if doing.on else None
    if Act.COMPILE_AFTER_FORK in (activity.act, worker and worker.activity.act):
        return FaultKind.FORKED_RUNTIME
    if worker and worker.activity.act is Act.LOCK_AFTER_FORK:
        return FaultKind.FORKED_LOCK
    if doing.on and doing.on.kind in _BY_BLOCKER:
        return _BY_BLOCKER[doing.on.kind]
    return _BY_ACT.get((activity.state, activity.act)) or _BY_STATE.get(activity.state)


def lock_holder(graph: Graph, doing: Doing) -> Actor | Doing | None:
    held = graph.waits.lock_holders.get(doing.actor)
    if held is None:
        return None
    holders_doing = graph.facts.doing(held.actor)
    return holders_doing if holders_doing.is_seen else held.actor


def doubts(graph: Graph, *more: Doubt | None, culprits: Iterable[Actor] = ()) -> frozenset[Doubt]:
    """Those that any hang may have, and each of `more` that is not None."""
    facts, found = graph.facts, set(filter(None, more))
    if facts.samples < 2 and not _is_known_to_last(graph):
        found.add(Doubt.ONE_SAMPLE)
    if graph.waits.is_supposed:
        found.add(Doubt.WAIT_UNSEEN)
    only_culprits_unseen = bool(facts.unseen) and set(culprits).issuperset(facts.unseen)
    if facts.is_partial and not only_culprits_unseen:
        found.add(Doubt.RANKS_UNSEEN)
    return frozenset(found)


def _is_known_to_last(graph: Graph) -> bool:
    """Whether something other than our samples shows that the wait is no passing one."""
    return has_outlasted_a_limit(graph) or any(doing.seconds for doing in graph.facts.seen)


def has_outlasted_a_limit(graph: Graph) -> bool:
    """A timeout of the job's, or the one that its watcher was given."""
    is_stalled = graph.watched is not None and graph.watched.state is RunState.STALLED
    return is_stalled or bool(graph.facts.gave_up(Reason.TIMEOUT, Reason.STARTUP))


def doings(graph: Graph, actors: Iterable[Actor]) -> tuple[Doing, ...]:
    return tuple(graph.facts.seen_among(actors))


def whereabouts(graph: Graph, actors: Iterable[Actor]) -> Support:
    return Support(Point.WHEREABOUTS, doings(graph, actors))


def stillness(graph: Graph, actors: Iterable[Actor]) -> Support:
    sampled = doings(graph, actors) if graph.facts.samples > 1 else ()
    still = [doing for doing in sampled if not doing.is_moving and len(doing.history) > 1]
    return Support(Point.STILL, tuple(still))


def standing(graph: Graph) -> tuple[Support, ...]:
    """What every rank does, and that it does not move."""
    return whereabouts(graph, graph.facts.ranks), stillness(graph, graph.facts.ranks)


def biggest_op(graph: Graph, ops: Iterable[Op]) -> Op:
    return max(ops, key=lambda op: len(graph.waits.graph.pred.get(op, ())))
