"""Ranks that are held up by something other than their peers, while nobody is seen to wait for them."""

from collections import Counter

from postmortem.analysis import claims
from postmortem.analysis.blockers import held_worker
from postmortem.analysis.looks import look_at_main
from postmortem.analysis.scene import Ruling, Scene
from postmortem.analysis.subjects import Subject
from postmortem.analysis.wording import at, sentence, verb
from postmortem.model.diagnosis import Cause, State

OWN_CAUSES: dict[State, Cause] = {
    "stopped": "stopped",
    "compiling": "compiling",
    "waiting-for-data": "data-stall",
    "waiting-for-io": "io-stall",
    "waiting-for-lock": "lock-deadlock",
}


def own_topics(subject: Subject) -> list[str]:
    blocker, detail = subject.blocker, subject.activity.detail
    if subject.activity.state == "stopped":
        return ["breakpoint" if "breakpoint" in detail else "debugger" if "debugger" in detail else "stopped"]
    if blocker and blocker.is_gil:
        return ["gil"]
    if subject.activity.state == "waiting-for-io" and "lock" in detail:
        return ["file-lock"]
    return ["checkpoint"] if "torch.save" in detail else []


def lock_holder(scene: Scene, subject: Subject) -> Subject | None:
    pid = subject.blocker and subject.blocker.holder_pid
    host = subject.rank.process.who.host
    return next((s for s in scene.subjects if pid and s.rank.process.who[:2] == (host, pid)), None)


def lock_holder_story(scene: Scene, subject: Subject) -> str:
    if not (subject.blocker and subject.blocker.holder_pid):
        return ""
    holder = lock_holder(scene, subject)
    if holder is None:
        return f"The lock is held by pid {subject.blocker.holder_pid}, which is no rank of this job."
    named = f"{scene.names([holder])} (pid {subject.blocker.holder_pid})"
    return f"The lock is held by {named}, which is {claims.doing(holder)}."


def frozen_rank(scene: Scene) -> Ruling | None:
    """Recognises a rank that is stopped, has raised, or has lost the GIL for good: a fault whatever its peers do."""
    frozen = [s for s in scene.seen if s.activity.state in ("stopped", "failed") or (s.blocker and s.blocker.is_gil)]
    if not frozen:
        return None
    ruling = _ruling(scene, frozen)
    if frozen[0].raised and frozen[0].activity.state == "failed":
        ruling.outcome, ruling.cause = "crash", "exception"
        ruling.summary = f"{sentence(scene.names(frozen))} raised {frozen[0].raised[0]}, {at(frozen[0].location)}."
    return ruling


def stalled_alone(scene: Scene) -> Ruling | None:
    """Recognises ranks that stay in a wait for data, a file or a lock, in a job where nothing moves."""
    stalled = [s for s in scene.seen if s.activity.state in OWN_CAUSES and not s.moving]
    if not stalled or any(subject.moving and subject.activity.state != "running" for subject in scene.seen):
        return None
    others = [s for s in scene.seen if s.activity.state not in OWN_CAUSES]
    if len(others) > 1 and len(claims.alike(others)) > 1 and scene.samples < 2:
        return None  # one look at ranks that are all over the place is no sign of a hang
    ruling = _ruling(scene, stalled)
    if ruling.cause == "compiling":
        ruling.outcome = "slow"
    return ruling


def stuck_worker(scene: Scene) -> Ruling | None:
    """Recognises a paste of just a loader's worker, which its sender found stuck."""
    for process in scene.job.processes if not scene.seen else ():
        if process.role == "loader" and process.samples:
            look = look_at_main(process, process.samples[-1])
            if worker := held_worker(f"loader worker {process.who.pid}", look, scene.code):
                summary = f"The job waits for input. {worker.story}"
                return Ruling("hang", "data-stall", "low", summary, claims=[*worker.claims], location=worker.location)
    return None


def _ruling(scene: Scene, stalled: list[Subject]) -> Ruling:
    state = Counter(subject.activity.state for subject in stalled).most_common(1)[0][0]
    stalled = sorted(stalled, key=lambda subject: subject.activity.state != state)
    first = stalled[0]
    everyone = len(stalled) == len(scene.seen) > 1 and len(claims.alike(stalled)) == 1
    who = (
        f"All {len(stalled)} are" if everyone else f"{sentence(scene.names(stalled))} {verb(len(stalled), 'is', 'are')}"
    )
    parts = (f"{who} {claims.doing(first)}.", first.blocker and first.blocker.story, lock_holder_story(scene, first))
    told = set(stalled)
    rest = [subject for subject in scene.seen if subject not in told]
    return Ruling(
        "hang",
        OWN_CAUSES.get(state, "undetermined"),
        scene.confidence(state != "stopped"),
        " ".join(filter(None, parts)),
        [] if everyone else stalled,
        claims=claims.whereabouts(scene, stalled) + claims.whereabouts(scene, rest) + claims.stillness(scene, stalled),
        topics=own_topics(first),
        location=first.location,
    )
