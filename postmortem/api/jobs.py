"""Which job a report is on, where several were alive together."""

from msgspec.structs import replace

from postmortem.analysis.diagnose import diagnose_job
from postmortem.evidence.join import join
from postmortem.model.diagnosis import Diagnosis, JobView
from postmortem.model.findings import ParsedFile

_WORST_FIRST = ("hang", "crash", "slow", "unknown", "healthy")


def diagnose_worst(files: list[ParsedFile], wanted: str | None) -> Diagnosis:
    """The job that is wanted, or else the worst of the newest and those beside it. Each of them gets a line."""
    first = join(files, wanted)
    jobs = [first, *(join(files, other) for other in first.beside)]
    diagnoses = list(map(diagnose_job, jobs))
    if len(jobs) == 1:
        return diagnoses[0]
    views = list(map(_view, sorted(diagnoses, key=_urgency)))
    chosen = next(each for each in diagnoses if wanted or each.job == views[0].id)
    return replace(chosen, jobs=tuple(views))


def _urgency(diagnosis: Diagnosis) -> tuple[int, bool, bool]:
    """The worlds of one Ray job hang together, and the one that holds the fault says most."""
    verdict = diagnosis.verdict
    return _WORST_FIRST.index(verdict.outcome), not verdict.culprits, not verdict.culprit_ids


def _view(diagnosis: Diagnosis) -> JobView:
    verdict = diagnosis.verdict
    return JobView(diagnosis.job, next(iter(diagnosis.commands), ""), verdict.outcome, verdict.cause, verdict.summary)
