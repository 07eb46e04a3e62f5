"""Cores that all wait for their devices: whether they have launched the same program."""

from collections import Counter
from collections.abc import Iterator

from postmortem.analysis.explain import hangs
from postmortem.analysis.explain.disagreement import disagreement
from postmortem.analysis.graph import Graph
from postmortem.analysis.sides import sides
from postmortem.model.explanation import Explanation, Point, Side, Strength, Support, Trouble
from postmortem.model.facts import Actor, InFlight, Quantity, Value, alike
from postmortem.model.faults import FaultKind


def different_programs(graph: Graph) -> Iterator[Explanation]:
    """Some have a graph in flight that the others have not; or, failing that, have just compiled one."""
    queues = _of_stuck_cores(graph)
    if not queues or _have_the_same_candidates(queues):
        return
    if split := _by_graph(graph, queues) or _by_new_graph(graph, queues):
        members = max(graph.job.size, len(queues))
        yield disagreement(graph, split, members=members, kind=FaultKind.ANOTHER_GRAPH, strength=Strength.INFERRED)


def stuck_program(graph: Graph) -> Iterator[Explanation]:
    """All have launched the same, and it does not finish. No host can tell whose device or link holds it up."""
    facts = run_the_same_program(graph)
    if facts and graph.facts.samples > 1:
        waiting = tuple(graph.facts.ranks)
        yield Explanation(
            kind=FaultKind.STUCK_PROGRAM,
            root=Trouble.WAIT,
            strength=Strength.NONE,
            facts=facts,
            onset=graph.first_timeout,
            victims=waiting,
            place=alike(graph.facts.seen)[0][0].place,
            op=hangs.biggest_op(graph, graph.waits.ops),
            support=(Support(Point.SAME_PROGRAM, facts), *hangs.standing(graph)),
            doubts=hangs.doubts(graph),
        )


def run_the_same_program(graph: Graph) -> tuple[InFlight | Value, ...]:
    """The facts which show that of the whole job. Its hosts may then stand apart only because some ran ahead."""
    if not graph.facts.is_whole or not _all_wait_for_devices(graph):
        return ()
    queues = _of_stuck_cores(graph)
    if not queues:
        return _equal_launches(graph)
    usual = _usual_graph(queues)
    is_alike = all(usual in fact.queue.candidates for fact in queues)
    if not is_alike or not (_have_the_same_candidates(queues) or len({fact.queue.new_graphs for fact in queues}) == 1):
        return ()
    return tuple(queues)


def _all_wait_for_devices(graph: Graph) -> bool:
    seen = graph.facts.seen
    are_held = all(doing.activity.is_at_sync_point and not (doing.is_moving or doing.pending) for doing in seen)
    return len(seen) > 1 and are_held and bool(graph.waits.ops)


def _of_stuck_cores(graph: Graph) -> list[InFlight]:
    """Empty unless every core that we saw is held up by its device."""
    queues = graph.facts.of(InFlight)
    is_of_all = len(queues) == len(graph.facts.seen) and all(fact.queue.in_flight != 0 for fact in queues)
    return queues if is_of_all and _all_wait_for_devices(graph) else []


def _have_the_same_candidates(queues: list[InFlight]) -> bool:
    candidates = {fact.queue.candidates for fact in queues}
    return len(candidates) == 1 and all(candidates)


def _usual_graph(queues: list[InFlight]) -> str | None:
    latest = Counter(graph for fact in queues for graph in fact.queue.candidates[:1])
    return max(latest, key=latest.__getitem__, default=None)


def _by_graph(graph: Graph, queues: list[InFlight]) -> list[Side]:
    """Two cores are on one side if the graph that holds them up may be the same."""
    if not all(fact.queue.candidates for fact in queues):
        return []
    leaders: dict[str, InFlight] = {}
    values = []
    for fact in sorted(queues, key=lambda fact: -len(fact.queue.candidates)):
        leader = next((leaders[each] for each in fact.queue.candidates if each in leaders), fact)
        leaders = dict.fromkeys(fact.queue.candidates, leader) | leaders
        values.append(Value(fact.actor, fact.basis, Quantity.GRAPH, leader.queue.candidates[0]))
    split = sides(graph.facts, values)
    return [] if len(split) < 2 or _differ_by_design(split, {fact.actor: fact for fact in queues}) else split


def _differ_by_design(split: list[Side], queues: dict[Actor, InFlight]) -> bool:
    """In a rendezvous each core has a graph of its own. A pipeline's stages have long run theirs, and no other."""
    if len(split) == len(queues) > 2:
        return True
    first, *others = (queues[side.actors[0]].queue for side in split)
    if any(queue.new_graphs for queue in (first, *others)):
        return False
    return all(split[0].value.value not in queue.graphs for queue in others)


def _by_new_graph(graph: Graph, queues: list[InFlight]) -> list[Side]:
    """A graph that has never finished is in flight, however many others were launched after it."""
    values = (Value(fact.actor, fact.basis, Quantity.NEW_GRAPH, fact.queue.new_graphs) for fact in queues)
    split = sides(graph.facts, values)
    return split if len(split) == 2 else []


def _equal_launches(graph: Graph) -> tuple[Value, ...]:
    """JAX counts each program's launches. Those that only one process has run are its own, and do not count."""
    launches = [value for value in graph.facts.of(Value) if value.quantity is Quantity.LAUNCHES]
    holders = Counter(value.name for value in launches)
    shared = [value for value in launches if holders[value.name] > 1]
    counts = Counter((value.name, value.value) for value in shared)
    is_at_one_place = len(alike(graph.facts.seen)) == 1
    if not shared or not is_at_one_place or set(counts.values()) != {len(graph.facts.seen)}:
        return ()
    busiest = max(counts, key=lambda count: count[1] if isinstance(count[1], int) else 0)
    return tuple(value for value in shared if value.name == busiest[0])
