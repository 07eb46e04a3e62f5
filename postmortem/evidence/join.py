"""Joins what the parsers found into one job."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from postmortem.evidence.attempts import Attempt, split_attempts, were_seen_together, with_relatives
from postmortem.evidence.captured import CaptureFindings, close_folders
from postmortem.evidence.events import add_events
from postmortem.evidence.filing import AboutProcess, AboutSample
from postmortem.evidence.identity.coordinator_ids import renumber_events, renumber_processes
from postmortem.evidence.identity.log_ranks import LogRanks
from postmortem.evidence.identity.numbering import list_ranks
from postmortem.evidence.identity.roles import assign_roles
from postmortem.evidence.launches import split_launches
from postmortem.evidence.log_jobs import had_other_ranks, split_logs, without_earlier_runs
from postmortem.evidence.other_files import without_other_files
from postmortem.evidence.selection import choose, choose_log, folders_of, forget_mended_failures, mark_gone
from postmortem.evidence.uncaptured import ProcessTable
from postmortem.model.common import Gap, Identity, ProcessIds, merged
from postmortem.model.errors import PostmortemError
from postmortem.model.events import Event
from postmortem.model.findings import Finding, ParsedFile
from postmortem.model.job import Job, Process
from postmortem.model.recorded import CoreLog, MemoryCurve, Run
from postmortem.model.system import Capture, HostFacts, OutputTail, ProcessFacts, SourceLines
from postmortem.model.waits import ClusterStatus
from postmortem.schema.layout import locate

_OfAProcess = AboutProcess | AboutSample


class _Launch(NamedTuple):
    folders: list[CaptureFindings]
    processes: list[Process]
    attempts: list[Attempt]

    @classmethod
    def of(cls, folders: list[CaptureFindings]) -> "_Launch":
        processes = close_folders(folders)
        renumber_processes(processes)
        assign_roles(processes)
        return cls(folders, processes, split_attempts(processes))


def join(files: Iterable[ParsedFile], wanted: str | None = None) -> Job:
    """The newest job in `files`, or the one whose id starts with `wanted`."""
    files = list(files)
    _require_readable(files)
    files, skipped = without_other_files(files)
    logs = split_logs(files)
    log = choose_log(logs, wanted)
    other_logs = [other for other in logs if other is not log]
    left_out = {file.name for other in other_logs for file in other.files}
    files = [file for file in files if file.name not in left_out]

    job = _of_last_run(files, None if log and wanted == log.id else wanted, [each.id for each in logs])
    job.id = job.id or (log.id if log and other_logs else "")
    job.others += [other.id for other in other_logs]
    job.gaps += skipped
    return job


def _of_last_run(files: list[ParsedFile], wanted: str | None, ids_of_logs: list[str]) -> Job:
    """Runs are told apart only once their ranks are numbered. If an earlier one was bigger, start again without it."""
    job = _joined(files, wanted, ids_of_logs)
    if job.captures or not had_other_ranks(job):
        return job
    earlier = job.earlier_runs
    job = _joined(without_earlier_runs(files, earlier), wanted, ids_of_logs)
    job.earlier_events[:0] = earlier
    return job


def _joined(files: list[ParsedFile], wanted: str | None, ids_of_logs: list[str]) -> Job:
    folders, loose = _sort_out(files)
    job = Job()
    launches = list(map(_Launch.of, split_launches(folders)))
    every = [attempt for launch in launches for attempt in launch.attempts]
    attempt = choose(every if wanted else launches[0].attempts, wanted, ids_of_logs)
    folders, captured, attempts = next((launch for launch in launches if attempt in launch.attempts), launches[0])
    job.others = [other.id for other in every if other is not attempt]
    if attempt:
        job.id = attempt.id
        job.beside = [other.id for other in attempts if other is not attempt and were_seen_together(attempt, other)]
        captured = with_relatives(attempt, captured)
        folders = folders_of(attempt, attempts, folders)
    mark_gone(captured, folders)
    forget_mended_failures(folders)

    findings = [*(_on_host(finding, folder) for folder in folders for finding in folder.rest), *loose]
    job.captures = [folder.manifest for folder in folders if folder.manifest]
    _take_in(job, captured, findings, [file.name for file in files if file.readable])
    return job


def _sort_out(files: Iterable[ParsedFile]) -> tuple[list[CaptureFindings], list[Finding]]:
    """Each capture's findings, oldest capture first, and those that belong to none."""
    folders: dict[str, CaptureFindings] = {}
    loose: list[Finding] = []
    for file in files:
        place = locate(file.name)
        if place is None:
            loose += file.findings
            continue
        folder = folders.get(place.capture) or folders.setdefault(place.capture, CaptureFindings(place))
        for finding in file.findings:
            if isinstance(finding, Capture):
                folder.manifest = finding
            elif place.pid is not None and isinstance(finding, _OfAProcess):
                folder.add(place.pid, place.sample, finding)
            elif place.pid is not None and isinstance(finding, Event | CoreLog | MemoryCurve):
                folder.rest.append(replace(finding, who=merged(finding.who, ProcessIds(pid=place.pid))))
            else:
                folder.rest.append(finding)
    return sorted(folders.values(), key=lambda folder: folder.order), loose


def _require_readable(files: list[ParsedFile]) -> None:
    if any(file.readable for file in files):
        return
    gaps = (finding for file in files for finding in file.findings if isinstance(finding, Gap))
    reasons = [f"\n  {gap.what}: {gap.why.rstrip('.')}. {gap.remedy}" for gap in gaps]
    raise PostmortemError(
        "no readable file was found. Give a folder that `postmortem collect --pid-all` wrote, or a log."
        + "".join(reasons[:5])
    )


def _on_host(finding: Finding, folder: CaptureFindings) -> Finding:
    """A record that the probe took of its own host is about that host. A job's log may be about any."""
    if isinstance(finding, CoreLog | MemoryCurve) or (
        isinstance(finding, Event) and finding.who.pid in folder.processes
    ):
        return replace(finding, who=merged(finding.who, ProcessIds(host=folder.host)))
    return finding


def _take_in(job: Job, captured: list[Process], findings: list[Finding], files: list[str]) -> None:
    identities = [finding for finding in findings if isinstance(finding, Identity)]
    logged = renumber_events([finding for finding in findings if isinstance(finding, Event)], captured)
    log_ranks = LogRanks(logged, identities, captured, files)

    table = ProcessTable(captured, log_ranks.index)
    by_file: dict[str, list[AboutSample | ProcessFacts]] = {}
    for finding in findings:
        if isinstance(finding, AboutSample | ProcessFacts):
            by_file.setdefault(finding.source.file, []).append(finding)
        else:
            _keep(job, finding)
    for of_one_file in by_file.values():
        table.add_file(of_one_file)
    table.link_children()
    assign_roles(table.processes[len(captured) :])
    job.processes = table.processes

    events = log_ranks.events()
    log_ranks.add_ranks(table, events)
    list_ranks(job, log_ranks.sizes(events))
    add_events(job, events)


def _keep(job: Job, finding: Finding) -> None:
    if isinstance(finding, Gap):
        job.gaps.append(finding)
    elif isinstance(finding, HostFacts):
        job.hosts.append(finding)
    elif isinstance(finding, CoreLog):
        job.core_logs.append(finding)
    elif isinstance(finding, MemoryCurve):
        job.memory_curves.append(finding)
    elif isinstance(finding, Run):
        job.runs.append(finding)
    elif isinstance(finding, SourceLines):
        job.code.setdefault(finding.file, {}).update(finding.lines)
        job.code_sources.update({(finding.file, number): finding.source for number in finding.lines})
        job.statements.setdefault(finding.file, {}).update(dict.fromkeys(finding.statements))
    elif isinstance(finding, OutputTail):
        job.output_tails.append(finding)
    elif isinstance(finding, ClusterStatus):
        job.cluster = finding
