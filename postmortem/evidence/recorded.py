"""Completes the list of ranks from the torch_xla recorder, which knows each core even when no stack shows it."""

from postmortem.evidence.replicas import process_id
from postmortem.model.common import Who
from postmortem.model.job import Job, Process, Rank
from postmortem.model.progress import PoolResult
from postmortem.model.recorded import CoreLog

_ORIGIN = "the torch_xla recorder"


def add_recorded_cores(job: Job) -> None:
    """Keeps the latest copy of each ring of this job's processes, and gives each recorded core a rank."""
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
            who = Who(log.who.host, log.who.pid)
            rank.result = PoolResult(who, log.source, False, replica, log.exception, log.frames, log.who.rank)
    return list(ranks.values())
