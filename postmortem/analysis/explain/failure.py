"""A job that crashed of a process's own failure."""

from collections.abc import Hashable, Iterator, Sequence

from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.analysis.explain.blame import Attribution, attribute
from postmortem.analysis.facts.index import earliest, hosts_of, numbered_actors
from postmortem.analysis.graph import Graph, reports
from postmortem.analysis.sides import outside_the_majority, sides
from postmortem.model.clock import before
from postmortem.model.explanation import Doubt, Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import Ended, EndKind, Failed, GaveUp, Quantity, Value
from postmortem.model.faults import FaultKind
from postmortem.model.reports import FailureKind, FailureTrait, Reporter

_MOST_SORTS = 32
_KINDS = {
    FailureKind.EXCEPTION: FaultKind.EXCEPTION,
    FailureKind.SIGNAL: FaultKind.SIGNAL,
    FailureKind.HOST_OOM: FaultKind.HOST_OOM,
    FailureKind.DEVICE_OOM: FaultKind.DEVICE_OOM,
    FailureKind.DEVICE_FAULT: FaultKind.DEVICE_FAULT,
    FailureKind.MISMATCH: FaultKind.RAISED_MISMATCH,
}


def failed_processes(graph: Graph) -> Iterator[Explanation]:
    """One explanation for each sort of failure that nothing else accounts for."""
    sorts: dict[Hashable, list[Failed]] = {}
    for fact in (*graph.roots(graph.own_failures), *_crashes_in_the_kernels_record(graph)):
        sorts.setdefault(fact.sort, []).append(fact)
    firsts = {_first(alike): alike for alike in sorts.values()}
    for first in sorted(firsts, key=_weakness)[:_MOST_SORTS]:
        if first.kind is FailureKind.MISMATCH:
            yield _raised_mismatch(graph, first, firsts[first])
        elif first.trait is FailureTrait.TPU_BAD_CHIP:
            yield _bad_chip(first)
        else:
            yield death(graph, first, _witnesses(graph, first, firsts[first]))


def _crashes_in_the_kernels_record(graph: Graph) -> list[Failed]:
    """Those that name a pid of the job; or the latest, where a worker may have died of a signal that no log tells."""
    facts = graph.facts
    crashes = [fact for fact in graph.roots(facts.records(Failed)) if fact.kind is FailureKind.SIGNAL]
    if named := [fact for fact in crashes if fact.same_process]:
        return named
    has_relay = bool(facts.ended(EndKind.RELAY, EndKind.BROKEN_POOL))
    allowed = (EndKind.FINISHED, *((EndKind.RELAY, EndKind.BROKEN_POOL, EndKind.SIGTERM) if has_relay else ()))
    tells_more = any((facts.of(Failed), facts.of(GaveUp))) or any(fact.kind not in allowed for fact in facts.of(Ended))
    return [] if tells_more or graph.job.was_captured else crashes[:1]


def _weakness(fact: Failed) -> tuple[bool, bool, bool]:
    """Sorts the better witness first."""
    return fact.is_doubtful, fact.is_bare_abort, fact.reporter is not Reporter.SELF


def _first(alike: list[Failed]) -> Failed:
    ordered = sorted(alike, key=_weakness)
    return earliest([fact for fact in ordered if _weakness(fact)[:2] == _weakness(ordered[0])[:2]])


def _witnesses(graph: Graph, first: Failed, alike: list[Failed]) -> list[Failed]:
    """The reports that tell whose failure it is."""
    if first.kind is FailureKind.DEVICE_FAULT:
        # A core that halts stops its peers' programs too, and those say so in vaguer words.
        return [fact for fact in alike if not fact.is_generic] or alike
    if first.kind is FailureKind.HOST_OOM:
        alike = _killed_for_memory(graph, alike)
    if (first.kind is FailureKind.HOST_OOM or first.trait is FailureTrait.LOADER_CRASH) and not numbered_actors(alike):
        # A loader's worker speaks with no rank, and its rank then finds it gone.
        gone = [fact for fact in graph.own_failures if fact.trait is FailureTrait.LOADER_GONE]
        return [fact for fact in gone if fact.actor.number is not None] or alike
    return [*alike, *_later_twins(graph, first, alike)]


def _later_twins(graph: Graph, first: Failed, alike: list[Failed]) -> list[Failed]:
    """Ranks that raise the same error at the same line share a bug, even if the job was being ended by then."""
    known = set(alike)
    same = (fact for fact in graph.facts.of(Failed) if fact.stack and fact.sort == first.sort and fact not in known)
    return [fact for fact in same if fact.stack[:1] == first.stack[:1] and fact.location == first.location]


def _killed_for_memory(graph: Graph, told: list[Failed]) -> list[Failed]:
    """Slurm marks whichever task ends after a kill for memory, so that a task reported as killed before is the one."""
    marked = next((fact for fact in told if fact.actor.number is not None), None)
    kills = [fact for fact in graph.own_failures if fact.is_kill and fact.kind is FailureKind.SIGNAL]
    earlier = [fact for fact in kills if marked is None or before(fact.basis.time, marked.basis.time)]
    unmarked = [fact for fact in told if not (fact.reporter.is_launcher and fact.actor in graph.victims)]
    return [fact for fact in earlier if fact.actor.is_identified] or unmarked


def death(graph: Graph, first: Failed, witnesses: Sequence[Failed]) -> Explanation:
    """`first` says what the failure was, and `witnesses` whose."""
    whose = attribute(graph, first, witnesses)
    kind = FaultKind.KILLED if first.is_kill and first.kind is FailureKind.SIGNAL else _KINDS[first.kind]
    told = tuple(sorted((fact for fact in witnesses if not fact.reporter.is_host), key=lambda fact: fact is not first))
    if _is_abort_without_a_word(graph, first, witnesses):
        # A watchdog aborts the ranks that wait, so that an abort with no word of its reason blames nobody.
        kind, whose = FaultKind.BARE_ABORT, replace(whose, culprits=(), suspects=whose.culprits, support=())
    is_told = first.reporter.is_host or first in told
    return Explanation(
        kind=kind,
        root=Trouble.DOUBTFUL_FAILURE if first.is_doubtful else Trouble.FAILURE,
        strength=_strength(first, kind),
        facts=tuple(dict.fromkeys((first, *witnesses))),
        onset=first,
        culprits=whose.culprits,
        suspects=whose.suspects,
        victims=tuple(actor for actor in graph.facts.ranks if actor in graph.victims and actor not in whose.culprits),
        hosts=_hosts([first, *witnesses], whose) if kind is FaultKind.DEVICE_FAULT else (),
        place=_place(graph, [first, *witnesses]),
        count=whose.failed,
        total=whose.failed if whose.all_alike else 0,
        support=(
            Support(Point.HOST_RECORD, (first,) if first.reporter.is_host else ()),
            Support(Point.FIRST_FAILURE, told),
            Support(Point.FAILURES_REASON, () if is_told else (first,)),
            *whose.support,
            _misleading_root_cause(graph, whose),
        ),
        doubts=frozenset([Doubt.WRITER_INFERRED] if whose.support else []),
    )


def _is_abort_without_a_word(graph: Graph, first: Failed, witnesses: Sequence[Failed]) -> bool:
    return first.is_bare_abort and not graph.facts.of(GaveUp) and all(fact.reporter.is_launcher for fact in witnesses)


def _strength(first: Failed, kind: FaultKind) -> Strength:
    if kind is FaultKind.BARE_ABORT:
        return Strength.NONE
    is_a_guess = first.trait in (FailureTrait.LOADER_KILLED, FailureTrait.OOM_COUNTER)
    if first.is_doubtful or is_a_guess or kind is FaultKind.KILLED:
        return Strength.INFERRED
    return Strength.PROVEN if first.reporter is Reporter.SELF else Strength.SEEN


def _place(graph: Graph, failures: list[Failed]) -> Frame | None:
    """By preference in Python. Frames that are mixed with a victim's may be the victim's."""
    placed = [fact for fact in failures if fact.location and (fact.stack or not graph.facts.of(GaveUp))]
    best = min(placed, key=lambda fact: (not fact.stack, bool(fact.location and fact.location.native)), default=None)
    return best.location if best else None


def _hosts(failures: list[Failed], whose: Attribution) -> tuple[str, ...]:
    """A TPU's core halts for a bug in a kernel or in the compiler more often than for a fault of its own."""
    is_no_sign = whose.all_alike or failures[0].trait is FailureTrait.TPU_HALT
    actors = () if is_no_sign else (*(fact.actor for fact in failures), *whose.culprits)
    return hosts_of(actors)


def _misleading_root_cause(graph: Graph, whose: Attribution) -> Support:
    is_numbered = any(actor.number is not None for actor in whose.culprits)
    others = [fact for fact in reports.root_causes(graph.facts) if fact.actor not in whose.culprits]
    return Support(Point.MISLEADING_ROOT_CAUSE, tuple(others) if is_numbered else ())


def _bad_chip(digest: Failed) -> Explanation:
    """Its writer is the coordinator, which is no more to blame than any other."""
    return Explanation(
        kind=FaultKind.BAD_CHIP,
        root=Trouble.HOST_FAULT,
        strength=Strength.INFERRED,
        facts=(digest,),
        onset=digest,
        hosts=digest.named_hosts,
        support=(Support(Point.RUNTIME_REPORTS, (digest,)),),
    )


def _raised_mismatch(graph: Graph, first: Failed, raised: list[Failed]) -> Explanation:
    """A runtime has compared the calls itself."""
    split = sides(graph.facts, (value for value in graph.facts.of(Value) if value.quantity is Quantity.CALL))
    culprits = outside_the_majority(split, graph.job.size)
    told = [fact for fact in raised if fact.actor in culprits] or raised
    return Explanation(
        kind=FaultKind.RAISED_MISMATCH,
        root=Trouble.DOUBTFUL_FAILURE if first.is_doubtful else Trouble.FAILURE,
        strength=Strength.PROVEN,
        facts=tuple(dict.fromkeys((first, *raised))),
        onset=first,
        culprits=culprits,
        place=next((fact.location for fact in told if fact.stack and (not culprits or fact.actor in culprits)), None),
        sides=tuple(split) if len(split) > 1 else (),
        support=(Support(Point.RUNTIME_REPORTS, tuple(told)),),
        doubts=frozenset([Doubt.VOTE if culprits else Doubt.TIE]),
    )
