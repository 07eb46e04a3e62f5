"""What was reported, in order: before the trouble, at its start, and in consequence."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from datetime import datetime, timezone
from typing import Literal

from postmortem.analysis.facts.index import actors_of, earliest
from postmortem.analysis.graph import Graph
from postmortem.model.clock import Calendar, Time
from postmortem.model.diagnosis import Moment
from postmortem.model.explanation import Explanation
from postmortem.model.facts import Actor, Ended, EndKind, Fact, Failed, GaveUp, Reason, Report
from postmortem.model.reports import FailureKind
from postmortem.wording.names import name_actors

_Role = Literal["earlier", "first", "alike", "consequence"]
_Restaters = dict[tuple[str, tuple[int, ...]], list[Actor]]
"""For some lines of a file: who else has printed those, and has no report of its own for them."""
_MOST: dict[_Role, int] = {"earlier": 8, "first": 8, "consequence": 24}
_TROUBLES = (Failed, GaveUp, Ended)
_VARYING = re.compile(r"0x[0-9a-f]+|\d+")
_LATEST_DATE = 2e11


def timeline(graph: Graph, explanation: Explanation, calendar: Calendar) -> tuple[Moment, ...]:
    facts = graph.all_facts
    first = _first_reports(graph, explanation)
    rest = _troubles([fact for fact in facts.all if type(fact) in _TROUBLES and fact not in first])
    earlier = [fact for fact in (*_troubles(facts.set_aside), *rest) if _is_telling_record(fact)]
    earlier += [fact for fact in _troubles(facts.set_aside) if not fact.reporter.is_host]
    rest = [fact for fact in rest if not fact.reporter.is_host]
    if explanation.kind.outcome in ("healthy", "slow") and not first:
        earlier, rest = [*earlier, *rest], []
    if not (first or rest) and all(fact.reporter.is_host for fact in earlier):
        return ()
    roles: dict[_Role, list[Report]] = {"earlier": earlier, "first": list(first), "consequence": rest}
    noun = facts.job.runtime.noun
    lead = next((fact for fact in explanation.facts[:1] if fact in first), None)
    groups = [(role, alike) for role, reports in roles.items() for alike in _folded(reports, role, lead)]
    leading = next((alike for role, alike in groups if role == "first"), None)
    restaters = _restaters((*facts.of(GaveUp), *facts.set_aside))
    return tuple(
        _moment(alike, "alike" if role == "first" and alike is not leading else role, restaters, noun, calendar)
        for role, alike in groups
    )


def _restaters(reports: Iterable[Report]) -> _Restaters:
    restaters: _Restaters = defaultdict(list)
    for report in reports:
        if isinstance(report, GaveUp) and report.restated_in:
            restaters[report.basis.source.file, report.restated_in].append(report.actor)
    return restaters


def _likewise(alike: list[Report], restaters: _Restaters) -> Iterator[Actor]:
    if restaters:
        parsed = (report.basis.source for report in alike if isinstance(report, GaveUp) and not report.restated_in)
        quoted = {(source.file, source.line) for source in parsed}
        for (file, lines), actors in restaters.items():
            yield from actors if any((file, line) in quoted for line in lines) else ()


def _troubles(facts: Iterable[Fact]) -> list[Report]:
    reports = (fact for fact in facts if isinstance(fact, _TROUBLES))
    return [fact for fact in reports if not (isinstance(fact, Ended) and fact.kind is EndKind.FINISHED)]


def _is_telling_record(fact: Report) -> bool:
    is_routine = isinstance(fact, Ended) and fact.kind in (EndKind.EXIT, EndKind.SIGTERM)
    return fact.reporter.is_host and not is_routine


def _first_reports(graph: Graph, explanation: Explanation) -> dict[Report, None]:
    """Those of the root; or for a hang, the timeouts that it ended in."""
    if explanation.kind.outcome == "hang" and (timeouts := graph.facts.gave_up(Reason.TIMEOUT)):
        return dict.fromkeys(timeouts)
    return dict.fromkeys(_troubles(explanation.facts)) if explanation.kind.outcome != "healthy" else {}


def _likeness(fact: Report) -> Hashable:
    variety: Hashable = None
    if isinstance(fact, Failed):
        words = _VARYING.sub("", fact.basis.text[:60]) if fact.kind is FailureKind.EXCEPTION else ""
        variety = fact.kind, fact.trait, words
    elif isinstance(fact, GaveUp):
        variety = fact.reason, fact.of
    elif isinstance(fact, Ended):
        variety = fact.kind, fact.reason
    return variety, fact.signal, fact.reporter


def _folded(reports: list[Report], role: _Role, lead: Fact | None) -> list[list[Report]]:
    """Those that are alike together, each list with its earliest in front. What the verdict quotes leads all."""
    kinds: dict[Hashable, list[Report]] = {}
    for report in reports:
        kinds.setdefault(_likeness(report), []).append(report)
    groups = [list(dict.fromkeys((earliest(alike), *alike))) for alike in kinds.values()]
    # Those with a stamp go in its order; the others keep their places.
    stamped = [group for group in groups if group[0].basis.time.is_exact]
    in_order = iter(sorted(stamped, key=lambda group: group[0].basis.time.seconds or 0))
    groups = [next(in_order) if group[0].basis.time.is_exact else group for group in groups]
    groups = [sorted(group, key=lambda report: report is not lead) if lead else group for group in groups]
    groups.sort(key=lambda group: group[0] is not lead)
    return groups[-_MOST[role] :] if role == "earlier" else groups[: _MOST[role]]


def _moment(alike: list[Report], role: _Role, restaters: _Restaters, noun: str, calendar: Calendar) -> Moment:
    """A line names its own rank, pid and numbers, so it is given to its writer alone."""
    basis, (writer, *others) = alike[0].basis, dict.fromkeys((*actors_of(alike), *_likewise(alike, restaters)))
    tracebacks = sum(isinstance(report, Failed) and report.is_own_death for report in alike)
    times = max(1 + len(others), tracebacks)
    who, rest = name_actors([writer], noun), name_actors(others, noun)
    return Moment(_shown(basis.time, calendar), who, basis.text, role, basis.source, times, rest)


def _shown(time: Time, calendar: Calendar) -> str:
    if not time.is_exact or time.stamp is None:
        return ""
    if time.seconds is None:
        return f"{time.stamp.seconds:.0f} s after boot"
    date = "%Y-%m-%d " if calendar.has_year else "%m-%d "
    form = "%H:%M:%S" if time.stamp.clock == "daily" else date + "%H:%M:%S"
    seconds = min(max(time.seconds + calendar.utc_offset, 0), _LATEST_DATE)
    return datetime.fromtimestamp(seconds, timezone.utc).strftime(form)
