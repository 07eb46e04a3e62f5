"""A job that was ended from outside, or by its user."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from msgspec.structs import replace

from postmortem.analysis.facts.index import earliest, numbered_actors
from postmortem.analysis.graph import Graph, reports
from postmortem.knowledge.acts import Act
from postmortem.model.clock import zone_in
from postmortem.model.explanation import Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import Actor, Ended, EndKind, Fact, Failed, GaveUp, Stepped
from postmortem.model.faults import FaultKind
from postmortem.model.reports import EndReason, FinishOf, Reporter

_KINDS = {
    EndReason.NODE_FAILURE: FaultKind.NODE_FAILURE,
    EndReason.PREEMPTED: FaultKind.PREEMPTED,
    EndReason.EVICTED: FaultKind.EVICTED,
    EndReason.TIME_LIMIT: FaultKind.TIME_LIMIT,
    EndReason.CANCELLED: FaultKind.CANCELLED,
}
_LONG_SILENCE = 600.0
_STEPS_OF_SILENCE = 10


def scheduler_notice(graph: Graph) -> Iterator[Explanation]:
    """A scheduler says why it ended the job."""
    notices = graph.roots(reports.notices(graph.facts))
    reason = min((fact.reason for fact in notices if fact.reason), key=lambda reason: reason.value, default=None)
    told = tuple(fact for fact in notices if fact.reason is reason)
    if reason is None or (reason is EndReason.CANCELLED and told[0].reporter.is_host and not _has_any_trouble(graph)):
        return
    hosts = {fact.host for fact in told if fact.host} if reason is EndReason.NODE_FAILURE else set()
    struck = () if reason.comes_last else _struck(graph, told)
    yield Explanation(
        kind=_KINDS[reason],
        root=Trouble.LATE_NOTICE if reason.comes_last else Trouble.NOTICE,
        strength=Strength.PROVEN,
        facts=told,
        onset=earliest(told),
        culprits=struck,
        hosts=tuple(sorted(hosts)),
        support=(Support(Point.SCHEDULER_REPORTS, told), _missed_by_peers(graph, struck)),
    )


def _has_any_trouble(graph: Graph) -> bool:
    facts = graph.facts
    return bool(
        facts.of(Failed) or facts.of(GaveUp) or any(fact.kind is not EndKind.FINISHED for fact in facts.of(Ended))
    )


def _struck(graph: Graph, endings: Sequence[Ended]) -> tuple[Actor, ...]:
    """The ranks that an ending hit, if it spared most."""
    missed = dict.fromkeys(actor for fact in reports.lost_peers(graph.facts) for actor in fact.missing)
    struck = numbered_actors(endings) or tuple(missed)
    return struck if 2 * len(struck) <= graph.job.size else ()


def _missed_by_peers(graph: Graph, struck: tuple[Actor, ...]) -> Support:
    naming = (fact for fact in reports.lost_peers(graph.facts) if not set(fact.missing).isdisjoint(struck))
    return Support(Point.NAMED_MISSING, tuple(naming), about=struck)


def signalled(graph: Graph) -> Iterator[Explanation]:
    """A SIGTERM that came first, and not from a launcher that was clearing up."""
    cleared = {fact.actor for fact in reports.cleanups(graph.facts) if fact.actor.is_identified}
    signals = [fact for fact in graph.facts.ended(EndKind.TERMINATED, EndKind.SIGTERM) if fact.actor not in cleared]
    signals = [fact for fact in signals if fact.reason is None]
    if not signals:
        return
    first = earliest(signals)
    by_launcher = [fact for fact in signals if fact.reporter.is_launcher]
    may_be_singled_out = first.kind is EndKind.SIGTERM and bool(numbered_actors(by_launcher) or graph.facts.of(GaveUp))
    struck = _struck(graph, by_launcher or signals) if may_be_singled_out else ()
    yield Explanation(
        kind=FaultKind.HANGUP if first.signal == "SIGHUP" else FaultKind.SIGNALLED,
        root=Trouble.SIGTERM,
        strength=Strength.INFERRED,
        facts=tuple(dict.fromkeys((first, *signals))),
        onset=first,
        culprits=struck,
        support=(Support(Point.SIGNALLED, tuple(signals)), _missed_by_peers(graph, struck)),
    )


def interrupted(graph: Graph) -> Iterator[Explanation]:
    """A user gave up. The tracebacks are stacks like any other, so this explains only what those do not."""
    interrupts = graph.facts.ended(EndKind.INTERRUPT)
    if not interrupts:
        return
    own = [fact for fact in interrupts if fact.reporter is Reporter.SELF and not fact.is_launchers]
    explanation = Explanation(
        kind=FaultKind.INTERRUPTED,
        root=Trouble.INTERRUPT,
        strength=Strength.NONE,
        facts=tuple(dict.fromkeys((*own, *interrupts))),
        place=next((fact.location for fact in own if fact.location), None),
        onset=interrupts[0],
        support=(Support(Point.INTERRUPTED, tuple(interrupts)),),
    )
    has_trained = graph.was_interrupted_in_training
    if graph.was_ended_first:
        yield explanation
    elif waiting := next((fact for fact in own if _may_be_stuck(fact, has_trained)), None):
        is_compiling = waiting.activity is not None and waiting.activity.state == "compiling"
        kind = FaultKind.SLOW_COMPILE if is_compiling else FaultKind.INTERRUPTED_IN_WAIT
        support = Support(Point.INTERRUPTED, (waiting,))
        yield replace(explanation, kind=kind, facts=(waiting,), place=waiting.location, support=(support,))
    elif not (own or has_trained) and any(fact.is_launchers for fact in interrupts):
        yield replace(explanation, kind=FaultKind.LAUNCHER_INTERRUPTED)
    else:
        yield explanation


def _may_be_stuck(interrupt: Ended, has_trained: bool) -> bool:
    activity = interrupt.activity
    if activity is None or activity.act is Act.CHILD_PROCESS:
        return False
    return not has_trained or activity.state in ("waiting-for-lock", "compiling")


def steps_ceased(graph: Graph) -> Iterator[Explanation]:
    """Steps came at a steady pace, and then not at all until the job was ended."""
    endings = graph.roots(reports.late_endings(graph.facts))
    steps = [fact for fact in graph.facts.of(Stepped) if fact.basis.time.is_exact]
    times = sorted({round(seconds) for seconds in _stamps(steps)})
    ends = _stamps([*endings, *graph.facts.ended(EndKind.TERMINATED, EndKind.SIGTERM, EndKind.CLEANUP)])
    if not (endings and ends) or len(times) < 2:
        return
    pace = median(later - earlier for earlier, later in pairwise(times))
    silence = min((end - times[-1] for end in ends), key=abs)
    if silence >= max(_LONG_SILENCE, _STEPS_OF_SILENCE * pace) and not zone_in(silence, 2 * pace + 30):
        yield _after_silence(graph, steps[-1], tuple(endings), silence)


def _stamps(facts: Sequence[Fact]) -> list[float]:
    times = (fact.basis.time for fact in facts)
    return [time.seconds for time in times if time.is_exact and time.seconds is not None]


def _after_silence(graph: Graph, last_step: Stepped, endings: tuple[Ended, ...], silence: float) -> Explanation:
    done = tuple(fact for fact in graph.facts.ended(EndKind.FINISHED) if fact.of in (FinishOf.JOB, FinishOf.PROCESS))
    left = numbered_actors(done)
    # A script may say on rank 0 alone that it is done, when all are.
    are_few = 0 < 2 * len(left) < graph.job.size and [actor.number for actor in left] != [0]
    have_left_early = are_few and all(fact.actor.number is not None for fact in done)
    kind = FaultKind.FINISHED_ALONE if have_left_early else FaultKind.NO_EXIT if done else FaultKind.STEPS_CEASED
    last_word = Support(Point.ENDED_IN_ORDER, done) if done else Support(Point.LAST_STEP, (last_step,))
    return Explanation(
        kind=kind,
        root=Trouble.STANDSTILL,
        strength=Strength.NONE,
        facts=done or (last_step,),
        culprits=left if have_left_early else (),
        seconds=silence,
        support=(last_word, Support(Point.THEN_ENDED, endings)),
    )
