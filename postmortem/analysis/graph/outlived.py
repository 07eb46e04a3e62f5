"""Orders the reports of failure against the samples of a job that was already stuck, and still alive."""

from collections.abc import Iterator

from postmortem.analysis.facts.index import Facts, earliest
from postmortem.analysis.graph.waits import Waits
from postmortem.model.clock import before
from postmortem.model.facts import Doing, Ended, EndKind, Failed, Reason, Report, Stepped
from postmortem.model.reports import FailureKind, Reporter

_STUCK = ("in-collective", "waiting-for-device", "waiting-for-data", "waiting-for-io", "waiting-for-lock", "starting")


def seen_alive_after(facts: Facts, waits: Waits) -> Iterator[tuple[Report, Doing]]:
    """Each report that the hang does not follow from, with the sample that shows so.

    Either the job lived through it, or it is how the hang was ended.
    """
    reports = _failures_and_endings(facts)
    if not reports:
        return
    alive = [doing for doing in facts.seen if doing.is_alive]
    holding_up = [doing for doing in (*alive, *facts.others) if _holds_others_up(doing, waits)]
    stuck = next(iter(holding_up), None) or next(filter(_is_stuck, alive), None)
    if stuck is None or _was_interrupted_first(facts):
        return
    all_alive = facts.is_whole and len(alive) == len(facts.ranks) and not any(doing.has_ended for doing in alive)
    for report in reports:
        if _is_outlived(facts, report, holding_up, all_alive, stuck):
            yield report, stuck


def _was_interrupted_first(facts: Facts) -> bool:
    """Then the stacks in its log are of ranks that were told to end, and of those that waited for them afterwards."""
    interrupts, timeouts = facts.ended(EndKind.INTERRUPT), facts.gave_up(Reason.TIMEOUT)
    if facts.job.was_captured or not interrupts:
        return False
    return before(interrupts[0].basis.time, earliest(timeouts).basis.time) if timeouts else bool(facts.of(Stepped))


def _is_stuck(doing: Doing) -> bool:
    return doing.activity.state in _STUCK and not doing.is_moving


def _failures_and_endings(facts: Facts) -> list[Report]:
    ended = [fact for fact in (*facts.of(Ended), *facts.records(Ended)) if fact.kind is not EndKind.FINISHED]
    return [*facts.of(Failed), *facts.records(Failed), *ended]


def _is_outlived(facts: Facts, report: Report, holding_up: list[Doing], all_alive: bool, sample: Doing) -> bool:
    own = [facts.doing(actor) for actor in report.actor.cores or (report.actor,)]
    if any(doing.is_alive for doing in own):
        return _is_death(report) or _is_beside_the_point(own, holding_up)
    if any(doing.actor.number is not None or doing.is_seen for doing in own):
        return False
    # It is of no rank that we know, while the ranks themselves are seen to be there.
    is_refuted = bool(holding_up) or (all_alive and _is_death(report))
    return is_refuted and not _came_first(report, sample)


def _holds_others_up(doing: Doing, waits: Waits) -> bool:
    is_awaited = bool(waits.graph.pred.get(doing.actor)) and not waits.ops_of(doing.actor)
    return doing.is_frozen or (is_awaited and doing.is_elsewhere and not doing.has_ended)


def _is_death(report: Report) -> bool:
    """A process lives on after an exception, in its exit hooks, but not after a signal."""
    if isinstance(report, Failed) and report.kind in (FailureKind.DEVICE_FAULT, FailureKind.TRANSPORT):
        return False
    return report.signal is not None or report.reporter is not Reporter.SELF


def _is_beside_the_point(own: list[Doing], holding_up: list[Doing]) -> bool:
    """Whether the rank that reported an error went on, while another is the one that the job waits for."""
    return bool(holding_up) and not any(doing.has_ended or doing in holding_up for doing in own)


def _came_first(report: Report, sample: Doing) -> bool:
    """In one log, a stack that Ctrl-C printed may stand below the failure that made the user press it."""
    time = report.basis.time
    return time.file == sample.basis.time.file and before(time, sample.basis.time) and isinstance(report, Failed)
