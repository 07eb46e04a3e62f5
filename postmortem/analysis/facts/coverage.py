"""Whether the logs are whole enough for a rank's silence to mean something."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from postmortem.analysis.facts.actors import Actors, ranks_in
from postmortem.analysis.facts.outline import JobOutline
from postmortem.model.events import GAVE_UP, TROUBLE, Aborted, DumpSignal, Event, LostPeer, Timeout
from postmortem.model.facts import Actor, Basis, CoverageFlaw, Covered
from postmortem.model.job import Job
from postmortem.model.reports import Reporter

_FEWEST_FOR_A_GUESS = 4
"""Ranks 1 and 2 alone are more likely a part of a bigger job's log than all but one of three."""


def facts(job: Job, actors: Actors, outline: JobOutline) -> Iterator[Covered]:
    reports: list[Event] = [event for event in job.events if isinstance(event, GAVE_UP)]
    may_be_whole = outline.size_is_known or (outline.size >= _FEWEST_FOR_A_GUESS and outline.size % 2 == 0)
    # Ray hides the lines that repeat another rank's.
    if not ranks_in(reports) or not may_be_whole or any(report.repeated for report in reports):
        return
    logs = _Logs(job, outline, reports)
    for actor in outline.ranks:
        if actor.number is not None and (covered := logs.coverage(actor, actor.number)):
            yield covered


class _Logs:
    def __init__(self, job: Job, outline: JobOutline, reports: list[Event]) -> None:
        self._outline = outline
        self._by_rank: dict[int | None, list[Event]] = defaultdict(list)
        self._reports_of: dict[int | None, list[Event]] = defaultdict(list)
        self._reports_in: dict[str, list[Event]] = defaultdict(list)
        for report in reports:
            self._reports_of[report.who.rank].append(report)
            self._reports_in[report.source.file].append(report)
        for event in (*job.events, *job.earlier_events):
            if event.who.rank not in self._reports_of:
                self._by_rank[event.who.rank].append(event)
        launchers = [event for event in job.events if event.reporter.is_launcher]
        self._ended = {event.source.file for event in launchers if isinstance(event, TROUBLE)}
        self._shared_report = self._report_in_shared_file({event.source.file for event in launchers})

    @cached_property
    def _flaw_of_files(self) -> CoverageFlaw | None:
        return next(filter(None, map(self._flaw_of_file, self._reports_in)), None)

    def coverage(self, actor: Actor, rank: int) -> Covered | None:
        if reports := self._reports_of.get(rank):
            return Covered(actor, Basis(reports[0].source)) if self._shows_no_timeout(reports) else None
        own = self._by_rank.get(rank, [])
        witness = own[0] if own else self._shared_report
        return Covered(actor, Basis(witness.source), self._flaw(actor, own)) if witness else None

    def _shows_no_timeout(self, reports: list[Event]) -> bool:
        """Whether a rank only tells of its peers' timeout, or came late and found them gone."""
        if isinstance(reports[0], Timeout):
            return False
        if all(isinstance(report, LostPeer) and report.frames for report in reports):
            return self._outline.size_is_stated
        return all(isinstance(report, DumpSignal) for report in reports)

    def _report_in_shared_file(self, launched: set[str]) -> Event | None:
        """A file to which the one rank that has no line at all would have written too."""
        if len(self._reports_of.keys() - {None}) != self._outline.size - 1:
            return None
        files = self._reports_in
        is_a_file_each = len(files) > 1 and all(len(ranks_in(reports)) <= 1 for reports in files.values())
        if is_a_file_each:
            return None
        shared = (reports for file, reports in files.items() if len(ranks_in(reports)) > 1 or file in launched)
        return next((reports[0] for reports in shared), None)

    def _flaw(self, actor: Actor, own: list[Event]) -> CoverageFlaw | None:
        if any(event.signal == "SIGABRT" for event in own):
            return CoverageFlaw.ABORTED
        own_files = {event.source.file for event in own if event.reporter is Reporter.SELF}
        has_samples = actor.rank is not None and bool(actor.rank.process.samples)
        if not (self._outline.size_is_known or own_files or has_samples):
            return CoverageFlaw.SIZE_UNKNOWN
        return None if own_files - self._reports_in.keys() else self._flaw_of_files

    def _flaw_of_file(self, file: str) -> CoverageFlaw | None:
        reports = self._reports_in[file]
        if reports[0].source.line == 1:
            return CoverageFlaw.CUT_AT_START
        has_launchers_end = file in self._ended or bool(self._ended - self._reports_in.keys())
        return None if has_launchers_end or _all_said_their_last(reports) else CoverageFlaw.CUT_AT_END


def _all_said_their_last(reports: list[Event]) -> bool:
    last_words = [
        report for report in reports if report.is_fatal or (isinstance(report, Aborted) and report.seq is None)
    ]
    lines = {report.source.line for report in last_words}
    likewise: list[Event] = [
        each for each in reports if isinstance(each, Timeout) and not lines.isdisjoint(each.restated_in)
    ]
    return ranks_in([*last_words, *likewise]) == ranks_in(reports)
