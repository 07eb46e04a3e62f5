"""Picks the job to report on, and the captures that still speak of it."""

from postmortem.evidence.attempts import Attempt
from postmortem.evidence.captured import CaptureFindings
from postmortem.evidence.log_jobs import LoggedJob
from postmortem.model.common import Gap
from postmortem.model.errors import UsageError
from postmortem.model.job import Process


def choose_log(logs: list[LoggedJob], wanted: str | None) -> LoggedJob | None:
    return next((log for log in logs if log.id == wanted), logs[0] if logs else None)


def choose(attempts: list[Attempt], wanted: str | None, ids_of_logs: list[str]) -> Attempt | None:
    if wanted is None:
        return attempts[0] if attempts else None
    for attempt in attempts:
        if attempt.id == wanted or attempt.id.startswith(f"{wanted}-"):
            return attempt
    known = ", ".join([*(attempt.id for attempt in attempts), *ids_of_logs]) or "none that bears an id"
    raise UsageError(f"no job {wanted!r} in the input. Its jobs are: {known}.")


def folders_of(attempt: Attempt, attempts: list[Attempt], folders: list[CaptureFindings]) -> list[CaptureFindings]:
    """The captures that saw `attempt`, and those that saw no rank at all but were made in its time."""
    members = set(attempt.members)
    jobs = {member.ray.job for member in members if member.ray}
    newer = attempts[: attempts.index(attempt)]
    until = min((other.started for other in newer if other.started), default=float("inf"))

    def belongs(folder: CaptureFindings) -> bool:
        ranks = [process for process in folder.processes.values() if process.role == "rank"]
        if jobs and any(process.ray and process.ray.job in jobs for process in folder.processes.values()):
            return True
        if ranks:
            return not members.isdisjoint(ranks)
        if folder.manifest is None:
            return not newer
        return (len(attempts) == 1 or (attempt.started or 0) <= folder.manifest.started) and (
            folder.manifest.started < until
        )

    return [folder for folder in folders if belongs(folder)]


def mark_gone(processes: list[Process], folders: list[CaptureFindings]) -> None:
    """A process that a later search of its host did not find has ended.

    Where that search found none at all, the job was ended after we saw it, and what we saw still stands.
    """
    searches = (folder for folder in folders if folder.manifest and folder.manifest.whole_host and folder.processes)
    last_search = {folder.host: folder for folder in searches}
    last_seen = {process: folder for folder in folders for process in folder.processes.values()}
    for process in processes:
        search = last_search.get(process.who.host or "")
        if search and process in last_seen and last_seen[process].order < search.order:
            process.status = "gone"


def forget_mended_failures(folders: list[CaptureFindings]) -> None:
    """A host that could not be reached is no gap if a later call tried it again. What it had sent is kept."""
    tried_later: set[str | None] = set()
    for folder in reversed(folders):
        if manifest := folder.manifest:
            names = {manifest.address or manifest.host, manifest.host}
            if manifest.status != "seen" and not names.isdisjoint(tried_later):
                folder.manifest = None
                folder.rest = [finding for finding in folder.rest if not isinstance(finding, Gap)]
            tried_later |= names
