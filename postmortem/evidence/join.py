"""Joins what the parsers found into one job."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from postmortem.evidence.attempts import Attempt, split_attempts, were_seen_together, with_relatives
from postmortem.evidence.captured import CaptureFindings, close_folders, sort_into_captures
from postmortem.evidence.events import add_events
from postmortem.evidence.filing import AboutSample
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
from postmortem.model.system import HostFacts, OutputTail, ProcessFacts, SourceLines
from postmortem.model.waits import ClusterStatus

_Uncaptured = AboutSample | ProcessFacts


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
    folders, loose = sort_into_captures(files)
    loose, skipped = without_other_files(loose, files)
    logs = split_logs(loose)
    log = choose_log(logs, wanted)
    other_logs = [other for other in logs if other is not log]
    left_out = {file.name for other in other_logs for file in other.files}
    loose = [file for file in loose if file.name not in left_out]

    ids_of_logs, wanted = [each.id for each in logs], None if log and wanted == log.id else wanted
    job = _joined(folders, loose, wanted, ids_of_logs)
    # Runs are told apart only once their ranks are numbered. If an earlier one was bigger, start again without it.
    if not job.captures and had_other_ranks(job):
        earlier = job.earlier_runs
        folders = sort_into_captures(without_earlier_runs(files, earlier))[0]
        job = _joined(folders, without_earlier_runs(loose, earlier), wanted, ids_of_logs)
        job.earlier_events[:0] = earlier
    job.id = job.id or (log.id if log and other_logs else "")
    job.others += [other.id for other in other_logs]
    job.gaps += skipped
    return job


def _joined(folders: list[CaptureFindings], loose: list[ParsedFile], wanted: str | None, ids_of_logs: list[str]) -> Job:
    names = [
        *(name for folder in folders for name in folder.other_files),
        *(file.name for file in loose if file.readable),
    ]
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

    findings = [_on_host(finding, folder) for folder in folders for finding in folder.rest]
    findings += [finding for file in loose for finding in file.findings]
    job.captures = [folder.manifest for folder in folders if folder.manifest]
    _take_in(job, captured, findings, names)
    return job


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
        if isinstance(finding, _Uncaptured):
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
