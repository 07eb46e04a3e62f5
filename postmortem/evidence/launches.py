"""What recordings add to the join: which captures are of one launch, and the cores that no stack shows."""

from bisect import bisect_right

from postmortem.evidence.captured import CaptureFindings
from postmortem.evidence.identity.replicas import process_id
from postmortem.model.common import ProcessIds
from postmortem.model.job import Job, Process, Rank
from postmortem.model.progress import PoolResult
from postmortem.model.recorded import CoreLog, Run

_ORIGIN = "the torch_xla recorder"
_SECONDS_BETWEEN_WRITINGS = 90.0
_SECONDS_TO_LAUNCH = 60.0


def split_launches(folders: list[CaptureFindings]) -> list[list[CaptureFindings]]:
    """The captures by launch, newest first. A `run` that starts where another has ended begins a new one."""
    run_of = {folder: found for folder in folders for found in folder.rest if isinstance(found, Run)}
    runs = {run.id: run for run in sorted(run_of.values(), key=lambda run: (run.ended, run.written))}
    starts: list[float] = []
    launch_of: dict[str, int] = {}
    last_on_host: dict[str, float] = {}
    for run in sorted(runs.values(), key=lambda run: run.started):
        if last_on_host.get(run.host, run.started) < run.started:
            starts.append(run.started)
            last_on_host.clear()
        last_on_host[run.host] = max(last_on_host.get(run.host, 0.0), _end_of(run))
    for run in runs.values():
        # One that started just before a new launch, on a host of its own, and lived on, is of the new one.
        launch_of[run.id] = bisect_right(starts, max(run.started, min(run.written, run.started + _SECONDS_TO_LAUNCH)))
    launches: dict[int, list[CaptureFindings]] = {}
    for folder in folders:
        made = folder.manifest.started if folder.manifest else float("inf")
        index = launch_of[run_of[folder].id] if folder in run_of else bisect_right(starts, made)
        launches.setdefault(index, []).append(folder)
    return [launches[index] for index in sorted(launches, reverse=True)] or [[]]


def _end_of(run: Run) -> float:
    return run.written if run.ended else run.written + _SECONDS_BETWEEN_WRITINGS


def add_recorded_cores(job: Job) -> None:
    """Keeps the latest copy of each ring of this job's processes, and gives each recorded core a rank."""
    if not job.core_logs:
        return
    processes = {(process.who.host, process.who.pid): process for process in job.processes}
    latest: dict[Process, dict[int, CoreLog]] = {}
    for log in sorted(job.core_logs, key=lambda log: (log.alive, log.entries[-1].time if log.entries else 0)):
        process = processes.get((log.who.host, log.who.pid))
        if process and log.alive >= (process.started or 0):
            latest.setdefault(process, {})[log.replica] = log
    job.core_logs = [log for logs in latest.values() for log in logs.values()]

    known: dict[Process, dict[int, Rank]] = {}
    for rank in job.ranks:
        known.setdefault(rank.process, {})[rank.replica or 0] = rank
    job.ranks = [rank for rank in job.ranks if rank.process not in latest]
    for process, logs in latest.items():
        job.ranks += _cores(process, logs, known.get(process, {}))


def _cores(process: Process, logs: dict[int, CoreLog], ranks: dict[int, Rank]) -> list[Rank]:
    process.role = "rank"
    if len(ranks) < 2 and any(log.replicas > 1 for log in logs.values()):
        ranks = {}  # no stack showed its threads, so it was taken for one rank
    for replica, log in logs.items():
        if replica not in ranks:
            shares = log.replicas > 1
            name = process_id(process) + (f"/replica{replica}" if shares else "")
            ranks[replica] = Rank(name, None, "", process, replica=replica if shares else None)
        rank = ranks[replica]
        if log.world_size and log.world_size > 1:
            process.world_size = log.world_size
            if rank.number != log.who.rank:
                rank.number, rank.origin = log.who.rank, _ORIGIN
        if rank.result is None and (log.returned or log.exception):
            who = ProcessIds(log.who.host, log.who.pid)
            rank.result = PoolResult(who, log.source, False, replica, log.exception, log.frames, log.who.rank)
    return list(ranks.values())
