"""Whether the job advances, and so whether a sample of it still speaks of the present."""

from postmortem.analysis.facts.index import Facts
from postmortem.analysis.graph.requests import Requests
from postmortem.knowledge.acts import Act
from postmortem.model.clock import before, seconds_between
from postmortem.model.facts import Doing, Ended, EndKind, Failed, GaveUp, Report, Stepped, Watched

_MOMENTS = 30.0
"""In seconds. Nobody gives up on a job that made a step so shortly before."""


def at_work(facts: Facts, requests: Requests) -> list[Doing]:
    """Those on which the job's progress turns: its ranks, and where a wait for a result leads."""
    awaiting = {waiter for waiter, _ in requests.graph.edges}
    ranks = [doing for doing in facts.seen if not (doing.is_idle or doing.actor in awaiting)]
    return list(dict.fromkeys((*ranks, *requests.ends)))


def advances(facts: Facts, requests: Requests) -> bool:
    """Whether the job as a whole moves: some rank does, and those that wait for others do not stay in one wait."""
    if not any(doing.is_moving for doing in facts.of(Doing)):
        return False
    sampled = [doing for doing in at_work(facts, requests) if doing.history]
    if not any(doing.is_moving for doing in sampled) or requests.is_deadlocked:
        return False
    if any(doing.is_frozen or doing.activity.act in (Act.RAISED, Act.TIMED_OUT) for doing in sampled):
        return False
    if waiting := [doing for doing in sampled if is_seen_waiting(facts, doing)]:
        return all(doing.is_moving for doing in waiting)
    if any(doing.is_moving for doing in sampled if doing.actor.rank is None):
        return True
    working = [doing for doing in sampled if doing.actor.rank and doing.activity.state not in ("finished", "gone")]
    return 2 * sum(doing.is_moving for doing in working) > len(working)


def is_seen_waiting(facts: Facts, doing: Doing) -> bool:
    """A wait for the device may be for the peers, unless the rank's numbers would show that, and do not."""
    if doing.activity.state == "in-collective" or doing.activity.act is Act.JOINING:
        return True
    views = (fact.group for fact in facts.reached(doing.actor).values())
    return doing.activity.is_at_sync_point and not any(view.entered and view.waiting is not None for view in views)


def without_outdated_samples(facts: Facts) -> Facts:
    """A sample of a job that then went on catches some rank behind its peers, and says nothing of the job's end."""
    is_outdated = any(fact.outdates_samples for fact in facts.of(Watched)) or (
        advances(facts, Requests(facts)) and _has_failed_since(facts)
    )
    if not is_outdated:
        return facts
    return Facts(facts.job, [fact for fact in facts.all if not fact.basis.is_sampled], facts.set_aside)


def _has_failed_since(facts: Facts) -> bool:
    times = [doing.basis.time for doing in (*facts.seen, *facts.others) if doing.basis.is_sampled]
    last = max(times, key=lambda time: time.seconds or 0)
    reports: list[Report] = [*facts.of(Failed), *facts.of(Ended), *facts.of(GaveUp)]
    final = [report.basis.time for report in reports if is_final(report)]
    if last.seconds is None:  # pastes, which no stamp places
        return any(not before(time, last) for time in final)
    return any(time.is_exact and (time.seconds or 0) > last.seconds for time in final)


def is_final(report: Report) -> bool:
    if isinstance(report, Ended) and report.kind is EndKind.FINISHED:
        return False
    return report.reporter.is_launcher or (isinstance(report, GaveUp) and report.by_watchdog)


def was_advancing_when_interrupted(facts: Facts) -> bool:
    """By the time of its last step, or by a bar that Ctrl-C drew once more just after it had moved."""
    steps, interrupts = facts.of(Stepped), facts.ended(EndKind.INTERRUPT)
    if not (steps and interrupts):
        return False
    last, interrupt = steps[-1], interrupts[0].basis.time
    if last.basis.time.is_exact and interrupt.is_exact:
        return abs(seconds_between(last.basis.time, interrupt) or 0) < _MOMENTS
    drawn = [step.elapsed for step in steps if step.elapsed is not None and step.number == last.number]
    return len(drawn) > 1 and drawn[-1] - drawn[0] < _MOMENTS and last.elapsed is not None
