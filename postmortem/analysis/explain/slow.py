"""A job that advances, but is held back by compiling or by a straggler."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import comb

from postmortem.activity.frames import Frame
from postmortem.analysis.explain import hangs
from postmortem.analysis.graph import Graph
from postmortem.knowledge.acts import Act
from postmortem.model.explanation import Doubt, Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import Advanced, Compiled, Doing, Observation, Recompiles, Warned
from postmortem.model.faults import FaultKind
from postmortem.model.reports import StallOn

_LAGGING_SHARE = 0.6
_FEWEST_LAGS = 3
_ENOUGH_SAMPLES = 6
_ENOUGH_PEERS = 512
_CHANCE = 0.002
"""How often a healthy job may look as if it had a straggler."""


def recompiling(graph: Graph) -> Iterator[Explanation]:
    """Compiles that do not cease: by the recorder, by samples and counters, or by the runtime's own warnings."""
    if recorded := graph.facts.of(Recompiles):
        yield _recorded_recompiles(graph, recorded)
    if graph.advances:
        yield from _sampled_compiles(graph)
    elif warnings := tuple(fact for fact in reversed(graph.facts.of(Warned)) if fact.on is StallOn.RECOMPILES):
        yield Explanation(
            kind=FaultKind.RECOMPILING,
            root=Trouble.COMPILING,
            strength=Strength.INFERRED,
            facts=warnings,
            support=(Support(Point.RUNTIME_REPORTS, warnings),),
            doubts=frozenset([Doubt.ONLY_A_WARNING] if len(warnings) < _FEWEST_LAGS else []),
        )


def _recorded_recompiles(graph: Graph, recorded: list[Recompiles]) -> Explanation:
    worst = max(recorded, key=lambda fact: len(fact.entries))
    are_most = 2 * len(recorded) > len(graph.facts.ranks) > 1
    return Explanation(
        kind=FaultKind.RECOMPILING,
        root=Trouble.COMPILING,
        strength=Strength.PROVEN,
        facts=(worst,),
        culprits=() if are_most else tuple(fact.actor for fact in recorded),
        place=worst.entries[-1].site,
        support=(Support(Point.RECOMPILES, (worst,)),),
    )


def _compiling_in(doing: Doing) -> list[Observation]:
    return [observation for observation in doing.history if observation.activity.act is Act.COMPILING]


def _keeps_compiling(doing: Doing, compiled: Compiled | None) -> bool:
    seen = len(_compiling_in(doing))
    could_show = sum(observation.has_native_stack for observation in doing.history) or len(doing.history)
    has_new_graphs = compiled is not None and sum(compiled.counts) >= 2
    return seen > 0 and (has_new_graphs or (seen > 1 and 2 * seen >= could_show))


def _sampled_compiles(graph: Graph) -> Iterator[Explanation]:
    seen = graph.facts.seen
    compiled = {fact.actor: fact for fact in graph.facts.of(Compiled)}
    counting = [graph.facts.doing(actor) for actor, fact in compiled.items() if sum(map(bool, fact.counts)) >= 2]
    culprits = [doing for doing in seen if _keeps_compiling(doing, compiled.get(doing.actor))]
    if not culprits and not counting:
        return
    culprits = culprits or _compilers_among(graph, counting)
    first = (culprits or counting)[0]
    samples, counter = _compiling_in(first), compiled.get(first.actor)
    yield Explanation(
        kind=FaultKind.RECOMPILING,
        root=Trouble.COMPILING,
        strength=Strength.SEEN if samples and counter else Strength.INFERRED,
        facts=(first, counter) if counter else (first,),
        culprits=() if len(culprits) == len(seen) > 1 else tuple(doing.actor for doing in culprits),
        place=samples[-1].location if samples else _usual_place(first.history),
        support=(
            Support(Point.COMPILED, (counter,) if counter else ()),
            Support(Point.SEEN_COMPILING, (first,) if samples else ()),
        ),
        doubts=hangs.doubts(graph),
    )


def _compilers_among(graph: Graph, counting: list[Doing]) -> list[Doing]:
    """The count is a process's. Where that holds several cores, the one that compiles is the one that lags."""
    if len({doing.actor.ids.host_and_pid for doing in counting}) == len(counting):
        return counting
    lagging = _stragglers(graph)
    return [doing for doing in counting if doing in lagging]


def straggler(graph: Graph) -> Iterator[Explanation]:
    """A rank that is nearly always the one at work while the others wait."""
    stragglers = _stragglers(graph) if graph.advances else {}
    if not stragglers:
        return
    first, lags = next(iter(stragglers.items()))
    yield Explanation(
        kind=FaultKind.STRAGGLER,
        root=Trouble.STRAGGLER,
        strength=Strength.SEEN,
        facts=tuple(stragglers),
        culprits=tuple(doing.actor for doing in stragglers),
        place=_usual_place(lags),
        count=len(lags),
        total=len(first.history),
        support=(Support(Point.LAGGED, (first,)), Support(Point.ADVANCED, tuple(graph.facts.of(Advanced)[:1]))),
        doubts=hangs.doubts(graph, Doubt.FEW_SAMPLES if len(first.history) < _ENOUGH_SAMPLES else None),
    )


def _usual_place(observations: Sequence[Observation]) -> Frame | None:
    return Counter(observation.location for observation in reversed(observations)).most_common(1)[0][0]


def _stragglers(graph: Graph) -> dict[Doing, list[Observation]]:
    """Each with the samples in which it worked while most others waited."""
    doings = [doing for doing in graph.facts.seen if len(doing.history) > 1]
    count = min((len(doing.history) for doing in doings), default=0)
    lagging: dict[Doing, list[Observation]] = {}
    for index in range(-count, 0):
        working = [doing for doing in doings if not doing.history[index].is_waiting]
        for doing in working if 2 * len(working) <= len(doings) else ():
            lagging.setdefault(doing, []).append(doing.history[index])
    share = sum(map(len, lagging.values())) / max(1, count * len(doings))

    def stands_out(doing: Doing, lags: list[Observation]) -> bool:
        is_lopsided = _tail(count, len(lags), share) * len(doings) < _CHANCE
        return is_lopsided or _has_a_place_of_its_own(doing, lags, doings[:_ENOUGH_PEERS])

    least = max(_FEWEST_LAGS, _LAGGING_SHARE * count)
    return {doing: lags for doing, lags in lagging.items() if len(lags) >= least and stands_out(doing, lags)}


def _tail(trials: int, hits: int, chance: float) -> float:
    """The chance of so many hits or more."""
    return sum(comb(trials, n) * chance**n * (1 - chance) ** (trials - n) for n in range(hits, trials + 1))


def _has_a_place_of_its_own(doing: Doing, lags: list[Observation], peers: list[Doing]) -> bool:
    """Whether it lags mostly at one line, where hardly a peer was ever seen."""
    usual = _usual_place(lags)
    if sum(lag.location == usual for lag in lags) < max(_FEWEST_LAGS, _LAGGING_SHARE * len(doing.history)):
        return False
    visitors = sum(any(observation.location == usual for observation in peer.history) for peer in peers)
    return visitors <= max(1, len(peers) // 4)
