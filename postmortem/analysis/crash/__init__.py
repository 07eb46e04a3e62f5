"""Reasons on what logs and the kernel tell, and decides between that and what the stacks show."""

from dataclasses import replace

from postmortem.analysis.activity import activity_of
from postmortem.analysis.crash.failures import is_doubtful
from postmortem.analysis.crash.moments import timeline
from postmortem.analysis.crash.observed import was_seen_alive
from postmortem.analysis.crash.story import Conclusion, Story
from postmortem.analysis.crash.verdicts import conclude, ranks_meant, verdict_of
from postmortem.analysis.frames import location_of
from postmortem.analysis.looks import look_at_main
from postmortem.analysis.wording import at, quote_stack
from postmortem.model.diagnosis import Cause, Claim, Moment, State, Verdict
from postmortem.model.job import Job, Rank

_STALLS: dict[State, Cause] = {
    "waiting-for-data": "data-stall",
    "waiting-for-io": "io-stall",
    "waiting-for-lock": "lock-deadlock",
    "stopped": "stopped",
}


def judge(job: Job, looked: Verdict | None) -> tuple[Verdict | None, tuple[Moment, ...]]:
    """The final verdict and the timeline. `looked` is the verdict on the stacks, if any rank was seen."""
    story = Story(job)
    found = conclude(story)
    advances = looked is not None and looked.outcome in ("healthy", "slow") and bool(job.captures)
    if found is None or advances:
        return looked, timeline(story, [], ended=False)
    logged = verdict_of(story, found)
    if looked is None or _logs_know_better(story, found, logged, looked):
        return _with_culprits_stack(job, found, logged), timeline(story, found.first, ended=found.outcome != "healthy")
    if found.outcome == "healthy" or (found.outcome == "crash" and found.cause not in ("terminated", looked.cause)):
        return looked, timeline(story, [], ended=False)
    supported = replace(looked, evidence=tuple(dict.fromkeys((*looked.evidence, *found.claims))))
    return supported, timeline(story, found.first if found.cause != "terminated" else [], ended=True)


def _logs_know_better(story: Story, found: Conclusion, logged: Verdict, looked: Verdict) -> bool:
    alive = [rank for rank in story.job.ranks if was_seen_alive(rank.process)]
    if found.outcome == "healthy":
        return False
    if looked.outcome == "unknown":
        return True
    if looked.outcome == "crash":
        return (
            found.outcome == "crash"
            and found.cause not in ("exception", "undetermined")
            and bool(found.first)
            and (found.cause != "terminated" or _has_died(story.job, found))
        )
    if found.outcome == "crash":
        return _failure_came_first(story, found, logged, looked, alive)
    if looked.cause == "undetermined":
        return found.cause != "undetermined"
    return not looked.culprit_ids and (bool(logged.culprit_ids) or (not alive and found.cause != "undetermined"))


def _has_died(job: Job, found: Conclusion) -> bool:
    """Whether it has culprits, and none of them was alive when the job was looked at."""
    meant = ranks_meant(job, found.culprits)
    return bool(meant) and not any(isinstance(rank, Rank) and was_seen_alive(rank.process) for rank in meant)


def _failure_came_first(story: Story, found: Conclusion, logged: Verdict, looked: Verdict, alive: list[Rank]) -> bool:
    """Whether a failure in the logs is what the stacks wait for, and not what ended their wait."""
    if not alive and not any(sample.progress for rank in story.job.ranks for sample in rank.process.samples):
        return True
    if found.cause == "undetermined" or not found.first:
        return False
    agrees = not looked.culprit_ids or not set(looked.culprit_ids).isdisjoint(logged.culprit_ids)
    if found.cause == "terminated":
        return agrees and _has_died(story.job, found)
    if found.cause in ("fabric", "device-fault"):
        return agrees or found.confidence == "high"
    if is_doubtful(found.first[0]):
        return agrees and looked.cause == "undetermined"
    if _has_died(story.job, found):
        return True
    if found.culprits:
        # A process lives on after an exception, in its exit hooks, but not after a signal.
        return agrees and found.first[0].signal is None and found.first[0].witness == "self"
    departed = not set(looked.culprit_ids) & {rank.id for rank in alive}
    return departed or looked.cause in ("early-exit", "shutdown")


def _with_culprits_stack(job: Job, found: Conclusion, verdict: Verdict) -> Verdict:
    """Where the logs name the rank that was missed and we have its stack, that tells what it did instead."""
    meant = ranks_meant(job, found.culprits) if verdict.cause == "missed-collective" else []
    if len(meant) != 1 or not isinstance(rank := meant[0], Rank) or not rank.process.samples:
        return verdict
    look = look_at_main(rank.process, rank.process.samples[-1])
    activity, where = activity_of(look, job.code, lazy_device=False), location_of(look.frames)
    if where is None or look.source is None:
        return verdict
    shown = Claim(f"Rank {rank.number} is {activity.phrase}, {at(where)}.", look.source, quote_stack(look.frames))
    cause = _STALLS.get(activity.state, verdict.cause) if activity.plain else verdict.cause
    return replace(verdict, cause=cause, location=where, evidence=(shown, *verdict.evidence))
