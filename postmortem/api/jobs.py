"""Which job a report is on, where several were alive together."""

from dataclasses import replace

from postmortem.analysis.diagnose import diagnose_job
from postmortem.evidence.join import join
from postmortem.model.diagnosis import Diagnosis, JobView
from postmortem.model.findings import ParsedFile
from postmortem.model.job import Job

_WORST_FIRST = ("hang", "crash", "slow", "unknown", "healthy")


def diagnose_worst(files: list[ParsedFile], wanted: str | None) -> Diagnosis:
    """The job that is wanted, or else the worst of the newest and those beside it. Each of them gets a line."""
    first = join(files, wanted)
    jobs = [first, *(join(files, other) for other in first.beside)]
    diagnoses = list(map(diagnose_job, jobs))
    if len(jobs) == 1:
        return diagnoses[0]
    views = sorted(map(_view, jobs, diagnoses), key=lambda view: _WORST_FIRST.index(view.outcome))
    chosen = next(each for each in diagnoses if wanted or each.job == views[0].id)
    return replace(chosen, jobs=tuple(views))


def _view(job: Job, diagnosis: Diagnosis) -> JobView:
    commands = (process.command for role in ("launcher", "rank") for process in job.processes if process.role == role)
    verdict = diagnosis.verdict
    return JobView(job.id, next(filter(None, commands), ""), verdict.outcome, verdict.cause, verdict.summary)
