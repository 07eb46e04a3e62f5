"""Whose a failure is, where its own lines may not say."""

from collections.abc import Sequence

from msgspec import Struct

from postmortem.analysis.facts.index import actors_of
from postmortem.analysis.graph import Graph
from postmortem.model.explanation import Point, Support
from postmortem.model.facts import Actor, EndKind, Failed, GaveUp, Report
from postmortem.model.reports import FailureKind, FailureTrait, Reporter, TimeoutOf


class Attribution(Struct, frozen=True):
    culprits: tuple[Actor, ...] = ()
    suspects: tuple[Actor, ...] = ()
    failed: int = 1
    """How many processes failed in this way."""
    all_alike: bool = False
    """Whether so many did that none stands out."""
    support: tuple[Support, ...] = ()
    """How the culprits were inferred. Empty where the reports name them."""


def attribute(graph: Graph, first: Failed, witnesses: Sequence[Failed]) -> Attribution:
    ranks = tuple(actor for actor in actors_of(witnesses) if actor.number is not None or actor.rank)
    failed, size = _count(witnesses, ranks), max(graph.job.size, len(graph.facts.ranks))
    if failed > 1 and (failed > len(ranks) or _is_widespread(graph, first, ranks, size)):
        named = _by_peers(graph, failed) if not ranks and failed < size else None
        all_alike = not ranks or 2 * failed >= size
        return named or Attribution(suspects=() if all_alike else ranks, failed=failed, all_alike=all_alike)
    return Attribution(ranks, failed=failed) if ranks else _of_one_unnumbered(graph, first, witnesses)


def _count(witnesses: Sequence[Failed], ranks: tuple[Actor, ...]) -> int:
    """How many processes these failures, which are alike, are of. One may be told by several lines."""
    unsigned = [fact for fact in witnesses if fact.is_own_death and not fact.actor.is_identified]
    of_one_witness = [fact.actor.ids for fact in witnesses if _witness(fact) == _witness(witnesses[0])]
    unnumbered = [ids for ids in of_one_witness if ids.rank is None]
    pids = {ids.pid for ids in unnumbered} - {None}
    hosts = {ids.host or ids.node for ids in unnumbered} - {None}
    repeated = max((fact.repeated for fact in witnesses), default=0)
    return max(len(ranks), len(unsigned), len(pids), len(hosts), repeated + 1)


def _witness(fact: Failed) -> tuple[bool, bool]:
    return fact.reporter.is_host, fact.reporter.is_launcher


def _is_widespread(graph: Graph, first: Failed, ranks: tuple[Actor, ...], size: int) -> bool:
    """With no victim in sight, the rest may have been ended just before they failed in the same way."""
    if len(ranks) >= size or first.trait is FailureTrait.DUPLICATE_GPU:
        return True
    is_in_the_code = first.kind in (FailureKind.EXCEPTION, FailureKind.DEVICE_OOM)
    return graph.victims.issubset(ranks) and (is_in_the_code or 2 * len(ranks) >= size)


def _of_one_unnumbered(graph: Graph, first: Failed, witnesses: Sequence[Failed]) -> Attribution:
    signed = [fact.actor for fact in witnesses if fact.actor.is_identified and not fact.reporter.is_host]
    by_launcher = None if signed else _by_launcher(graph, first, witnesses)
    if inferred := by_launcher or _by_peers(graph, 1) or _by_absence(graph, first):
        return inferred
    recorded = [fact.actor for fact in witnesses if fact.actor.ids.pid or _names_a_pod(fact)]
    return Attribution(tuple((signed or recorded)[:1]))


def _names_a_pod(fact: Failed) -> bool:
    return fact.reporter is Reporter.KUBERNETES and fact.actor.ids.host is not None


def _by_launcher(graph: Graph, first: Failed, witnesses: Sequence[Failed]) -> Attribution | None:
    """The one process that failed, by its launcher, and that is not known as a victim."""
    files = {fact.basis.source.file for fact in (first, *witnesses)}
    gave_up = graph.facts.of(GaveUp)
    if any(not fact.actor.is_identified and fact.basis.source.file in files for fact in gave_up):
        return None
    cleared = (fact for fact in graph.facts.ended(EndKind.CLEANUP) if fact.reporter is not Reporter.DEEPSPEED)
    victims = {fact.actor for fact in (*gave_up, *cleared)}
    deaths = [fact for fact in _deaths_like(graph, first) if fact.actor.is_identified and fact.actor not in victims]
    deaths = [fact for fact in deaths if fact.basis.source.file in files] or deaths
    actors = actors_of(deaths)
    numbers = zip(*((actor.ids.pid, actor.ids.rank, actor.ids.local_rank) for actor in actors), strict=True)
    if not actors or any(len(set(kind) - {None}) > 1 for kind in numbers):
        return None
    culprit = max(reversed(actors), key=lambda actor: actor.number is not None)
    return Attribution((culprit,), support=(Support(Point.ONLY_FAILED_CHILD, tuple(deaths), about=(culprit,)),))


def _deaths_like(graph: Graph, first: Failed) -> list[Report]:
    """The launchers' reports of a death that this failure could have ended in."""
    exits = [fact for fact in graph.facts.ended(EndKind.EXIT) if fact.status and first.reporter is Reporter.SELF]
    crashes = [fact for fact in graph.facts.of(Failed) if fact.kind is FailureKind.SIGNAL]
    deaths: list[Report] = [*exits, *(fact for fact in crashes if fact.is_bare_abort or fact.signal == first.signal)]
    return [fact for fact in deaths if fact.reporter.is_launcher]


def _by_peers(graph: Graph, failed: int) -> Attribution | None:
    """The ranks that the others miss, if they are as many as failed."""
    gave_up = graph.facts.of(GaveUp)
    naming = tuple(fact for fact in gave_up if fact.missing and fact.of is not TimeoutOf.SHUTDOWN)
    named = tuple(dict.fromkeys(actor for fact in naming for actor in fact.missing))
    if 0 < len(named) <= failed:
        return Attribution(named, failed=failed, support=(Support(Point.NAMED_MISSING, naming, about=named),))
    return _by_elimination(graph) if failed == 1 else None


def _by_elimination(graph: Graph) -> Attribution | None:
    gave_up = tuple(graph.facts.of(GaveUp))
    # A JAX process that has raised waits at the shutdown barrier, alone.
    for fact in gave_up:
        if fact.of is TimeoutOf.SHUTDOWN and fact.arrived == 1 and fact.first:
            return Attribution((fact.first,), support=(Support(Point.ALONE_AT_SHUTDOWN, (fact,), about=(fact.first,)),))
    if graph.sole_silent is None or not gave_up:
        return None
    silent = (graph.sole_silent.actor,)
    return Attribution(silent, support=(Support(Point.ALL_OTHERS_GAVE_UP, gave_up, about=silent),))


def _by_absence(graph: Graph, first: Failed) -> Attribution | None:
    """The one rank that was no longer there to be looked at, when the kernel has killed a process."""
    ranks = graph.facts.ranks
    absent = tuple(actor for actor in ranks if not graph.facts.doing(actor).is_alive)
    if len(absent) != 1 or len(ranks) < 2 or not first.reporter.is_host or first.is_of_loader:
        return None
    return Attribution(absent, support=(Support(Point.ONLY_ONE_WITHOUT_STACK, (first,), about=absent),))
