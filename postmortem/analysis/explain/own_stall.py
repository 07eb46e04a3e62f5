"""Ranks that are held up by something other than their peers, while nobody is seen to wait for them."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.analysis.explain import hangs
from postmortem.analysis.graph import Graph
from postmortem.model.explanation import Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import BlockerKind, Doing, alike
from postmortem.model.faults import FaultKind


def frozen_ranks(graph: Graph) -> Iterator[Explanation]:
    """A rank that is stopped, or has lost the GIL for good: a fault whatever its peers do.

    One that was stopped inside a collective leaves some of its peers behind, so that the arrows lead to those.
    """
    frozen = [doing for doing in graph.facts.seen if doing.is_frozen]
    if frozen:
        explanation = _explanation(graph, frozen)
        is_awaited = set(graph.waits.awaited).issuperset(doing.actor for doing in frozen)
        is_certain = frozen[0].activity.state == "stopped" and not is_awaited
        yield replace(
            explanation, root=Trouble.FROZEN_RANK, strength=Strength.PROVEN if is_certain else Strength.INFERRED
        )


def gil_held_in_a_wait(graph: Graph) -> Iterator[Explanation]:
    """A thread waits for a device with the GIL held, while the thread that it needs waits for that."""
    held = [
        doing for doing in graph.facts.seen if doing.on and doing.on.kind is BlockerKind.GIL and not doing.is_frozen
    ]
    if not held or graph.facts.is_partial:
        return
    actors = tuple(doing.actor for doing in held)
    is_alone = len(graph.facts.seen) == 1
    yield Explanation(
        kind=FaultKind.GIL_HELD_IN_WAIT,
        root=Trouble.WAIT,
        strength=Strength.INFERRED,
        facts=tuple(held),
        culprits=actors if is_alone else (),
        suspects=() if is_alone else actors,
        place=held[0].place,
        support=hangs.standing(graph),
        doubts=hangs.doubts(graph),
    )


def stalled_alone(graph: Graph) -> Iterator[Explanation]:
    """Ranks that stay in a wait for data, a file or a lock, in a job where nothing moves."""
    seen = [doing for doing in graph.facts.seen if doing.basis.is_sampled]
    stalled = [doing for doing in seen if hangs.own_stall_kind(doing) and not (doing.is_moving or doing.is_frozen)]
    if not stalled or any(doing.is_moving and doing.activity.state != "running" for doing in seen):
        return
    if graph.was_interrupted_in_training and all(doing.activity.state != "compiling" for doing in stalled):
        return
    others = [doing for doing in seen if not hangs.own_stall_kind(doing)]
    if len(alike(others)) > 1 and graph.facts.samples < 2:
        return  # one look at ranks that are all over the place is no sign of a hang
    yield _explanation(graph, stalled)


def _explanation(graph: Graph, stalled: list[Doing]) -> Explanation:
    state = Counter(doing.activity.state for doing in stalled).most_common(1)[0][0]
    stalled = sorted(stalled, key=lambda doing: doing.activity.state != state)
    first, actors = stalled[0], dict.fromkeys(doing.actor for doing in stalled)
    is_everyone = len(stalled) == len(graph.facts.seen) > 1 and len(alike(stalled)) == 1
    return Explanation(
        kind=hangs.own_stall_kind(first) or FaultKind.STANDSTILL,
        root=Trouble.WAIT,
        strength=Strength.INFERRED,
        facts=tuple(stalled),
        culprits=() if is_everyone else tuple(actors),
        place=first.place,
        lock_holder=hangs.lock_holder(graph, first),
        support=(
            hangs.whereabouts(graph, actors),
            hangs.whereabouts(graph, (actor for actor in graph.facts.ranks if actor not in actors)),
            hangs.stillness(graph, actors),
        ),
        doubts=hangs.doubts(graph),
    )


def stuck_loader(graph: Graph) -> Iterator[Explanation]:
    """A paste of just a loader's worker, which its sender found stuck."""
    others = (doing for doing in graph.facts.of(Doing) if doing.actor.rank is None)
    workers = [doing for doing in others if doing.on and doing.on.kind is BlockerKind.LOADER]
    for worker in workers[:1]:
        is_deadlocked = hangs.own_stall_kind(worker) is FaultKind.FORKED_RUNTIME
        yield Explanation(
            kind=FaultKind.FORKED_RUNTIME if is_deadlocked else FaultKind.LOADER_STUCK,
            root=Trouble.WAIT,
            strength=Strength.INFERRED,
            facts=(worker,),
            place=worker.place,
            support=(Support(Point.WHEREABOUTS, (worker,)),),
            doubts=hangs.doubts(graph),
        )
