"""Reasons on what logs and the kernel tell, and decides between that and what the stacks show."""

from postmortem.model.diagnosis import Moment, Verdict
from postmortem.model.job import Job


def judge(job: Job, looked: Verdict | None) -> tuple[Verdict | None, tuple[Moment, ...]]:
    """The final verdict and the timeline. `looked` is the verdict on the stacks, if any rank was seen."""
    return looked, ()
