"""Some ranks wait, and the arrows lead to ranks that wait for nobody."""

from collections import Counter

from postmortem.analysis import claims, motion
from postmortem.analysis.graph import Meeting
from postmortem.analysis.position import rank_condition
from postmortem.analysis.rules.own_stall import OWN_CAUSES, own_topics, what_holds_it
from postmortem.analysis.rules.sides import lone_caller
from postmortem.analysis.scene import Ruling, Scene
from postmortem.analysis.subjects import Subject
from postmortem.analysis.wording import at, counted, sentence, verb
from postmortem.model.diagnosis import Cause, Claim, Outcome

_CHECKPOINT_BYTES = 1 << 20


def absent_rank(scene: Scene) -> Ruling | None:
    """Recognises a rank that its peers wait for, and that is behind by a number or plainly elsewhere."""
    sinks = [subject for subject in scene.awaited if subject.seen]
    proven = [s for s in sinks if _is_behind(scene, s)]
    plain = [s for s in sinks if _is_plainly_absent(s, others_proven=bool(proven))]
    culprits = _worst(scene, list(dict.fromkeys(proven + plain)))
    if not culprits and len(sinks) == 1 and _is_the_only_one_left(scene, sinks[0]):
        culprits = sinks
    if not culprits or not {s for s in scene.seen if s.activity.state == "stopped"}.issubset(sinks):
        return None  # a rank that was stopped inside a collective leaves some of its peers behind
    if all(culprit.ended for culprit in culprits) and (ruling := lone_caller(scene, culprits)):
        return ruling
    blamed = set(culprits)
    suspects = [s for s in (*sinks, *scene.unseen) if s not in blamed and scene.waits.awaited_at(s)]
    suspects += [subject for subject in laggards(scene) if subject not in blamed]
    return _ruling(scene, culprits, suspects, certain=bool(proven) or culprits[0].activity.plain)


def laggards(scene: Scene) -> list[Subject]:
    """Ranks that wait with their peers but have enqueued less than most of them.

    Such a rank's host thread may have stopped, or it may just have read a result that the others did not.
    """
    found = []
    for meeting in scene.meetings:
        waiters = [s for s in scene.waits.waiters(meeting) if scene.waits.meetings_of(s)[0] is meeting]
        if meeting.group and meeting.seq and len(waiters) > 2:
            counts = [waiter.groups[meeting.group.name].entered or 0 for waiter in waiters]
            usual = Counter(counts).most_common(1)[0][0]
            found += [waiter for waiter, count in zip(waiters, counts, strict=True) if count < usual]
    return found


def _is_behind(scene: Scene, subject: Subject) -> bool:
    if subject in scene.waits.overtaken:
        return True
    return bool(scene.waits.awaited_at(subject, proven=True)) and not _may_be_a_victim(subject)


def _may_be_a_victim(subject: Subject) -> bool:
    """Whether a rank that is behind has an unfinished operation that we could not follow."""
    unfinished = any(group.waiting for group in subject.groups.values())
    return unfinished and not subject.activity.plain


def _is_plainly_absent(subject: Subject, others_proven: bool) -> bool:
    if subject.activity.state == "exiting":
        return not others_proven
    return subject.activity.plain and not (others_proven and subject.groups)


def _is_the_only_one_left(scene: Scene, subject: Subject) -> bool:
    """Whether every other rank of a job that we have whole waits for this one."""
    return scene.is_whole and len(scene.waiting) == len(scene.subjects) - 1 and not _may_be_a_victim(subject)


def _worst(scene: Scene, candidates: list[Subject]) -> list[Subject]:
    """Without numbers, a rank that has merely ended may have given up on the one that failed or is stuck."""
    stuck = [s for s in candidates if not s.ended or scene.waits.awaited_at(s, proven=True)]
    failed = [s for s in stuck if s.activity.state == "failed"]
    return failed or stuck or candidates


def _ruling(scene: Scene, culprits: list[Subject], suspects: list[Subject], certain: bool) -> Ruling:
    causes = {culprit: _cause(scene, culprit) for culprit in culprits}
    cause = Counter(causes.values()).most_common(1)[0][0]
    culprits = sorted(culprits, key=lambda culprit: causes[culprit] != cause)
    first = culprits[0]
    meeting = _main_meeting(scene, first)
    victims = scene.waits.victims_of(culprits)

    outcome: Outcome = "crash" if cause == "exception" else "slow" if cause == "compiling" else "hang"
    topics = own_topics(first) if cause in OWN_CAUSES.values() else []
    if _is_working_through(first) and cause in ("missed-collective", "io-stall", "data-stall", "startup"):
        outcome, cause, topics = "slow", "slow", ["long-work"]
    elif scene.waits.has_stalled_device(first):
        topics = ["stuck-device"]
    elif cause == "missed-collective" and first.location is None:
        topics = ["no-stack"]
    elif cause == "missed-collective" and rank_condition(first.look, scene.code):
        topics = ["one-rank-work"]
    elif cause == "early-exit" and first.activity.state == "gone":
        topics = ["gone"]

    found = claims.whereabouts(scene, culprits) + claims.behind(scene, first, meeting)
    found += _left_loop_claim(scene, first, meeting) + _overtaken_claim(scene, first)
    found += claims.whereabouts(scene, victims) + claims.stillness(scene, [v for v in victims if not v.moving])
    guessed = not certain or outcome == "slow" or first.activity.state == "gone"
    return Ruling(
        outcome,
        cause,
        scene.confidence(guessed or first.moving),
        _summary(scene, cause, culprits, meeting, len(victims)),
        culprits,
        suspects,
        found,
        topics,
    )


def _main_meeting(scene: Scene, culprit: Subject) -> Meeting:
    meetings = scene.waits.awaited_at(culprit, proven=True) or scene.waits.awaited_at(culprit)
    return max(meetings, key=scene.waits.graph.in_degree.__getitem__)


def _cause(scene: Scene, culprit: Subject) -> Cause:
    state = culprit.activity.state
    meeting = _main_meeting(scene, culprit)
    if state == "stopped":
        return "stopped"
    if state == "failed":
        return "exception"
    if meeting.phase != "in-collective":
        return "startup" if meeting.phase == "starting" else "shutdown"
    if culprit.ended or _left_loop_claim(scene, culprit, meeting):
        return "early-exit"
    if culprit in scene.waits.overtaken and not scene.waits.has_stalled_device(culprit):
        return "mismatched-collective"
    return OWN_CAUSES.get(state, "missed-collective")


def _is_working_through(culprit: Subject) -> bool:
    """Whether the culprit gets on with real work, such as a checkpoint, an evaluation or its imports."""
    if culprit.activity.state not in ("running", "waiting-for-io", "waiting-for-data"):
        return False
    looks = culprit.looks
    if motion.bytes_moved(looks[-2:]) and motion.bytes_moved(looks) > _CHECKPOINT_BYTES:
        return True
    importing = any("importlib" in (frame.file or "") for frame in culprit.look.frames)
    in_model = any("torch/nn/modules" in (frame.file or "") for look in looks for frame in look.frames)
    return culprit.moving and (importing or in_model)


def _left_loop_claim(scene: Scene, culprit: Subject, meeting: Meeting) -> list[Claim]:
    found = (claims.left_the_loop(scene, culprit, waiter) for waiter in scene.waits.waiters(meeting, most=1))
    return list(filter(None, found))


def _overtaken_claim(scene: Scene, culprit: Subject) -> list[Claim]:
    meeting = scene.waits.overtaken.get(culprit)
    if meeting is None:
        return []
    why = "its device has stopped" if meeting.on_device else "it brought another size or operation than they did"
    text = f"Its {meeting.title} is unfinished, though its peers have finished theirs: {why}."
    return [Claim(text, culprit.progress_source or culprit.source)]


def named_meeting(meeting: Meeting) -> str:
    if meeting.seq is not None or meeting.phase != "in-collective":
        return meeting.title
    return "the " + (meeting.title.replace("_", "-") if meeting.op.startswith("all_") else meeting.title)


def _summary(scene: Scene, cause: Cause, culprits: list[Subject], meeting: Meeting, victims: int) -> str:
    first, many = culprits[0], len(culprits)
    who, goal = sentence(scene.names(culprits)), named_meeting(meeting)
    wait = f"{counted(victims, scene.noun)} {verb(victims, 'waits', 'wait')} for {verb(many, 'it', 'them')}"
    subject = "It" if many == 1 else sentence(scene.names([first]))
    if len(claims.alike(culprits)) == 1 and many > 1:
        subject = "They"
    where = f"{subject} {'are' if subject == 'They' else 'is'} {claims.doing(first)}."
    if first.activity.state == "unknown":
        where = ""
    elif first in scene.waits.overtaken:
        where = f"{subject} never finished {scene.waits.overtaken[first].label}, which the others did."
    elif first.activity.state in ("sleeping", "running", "waiting") and first.location:
        where = f"{subject} {'are' if subject == 'They' else 'is'} {at(first.location)}, {first.activity.phrase}."
    story = f"{where} {what_holds_it(scene, first)}".strip()

    if cause == "exception" and first.raised:
        hidden = " torch_xla's pool hides the exception until they return." if first.rank.result else ""
        kind, _, message = first.raised[0].partition(": ")
        said = f": {message.rstrip('.')}" if message else ""
        return f"{who} raised {kind}; {wait} in {goal}. It was raised {at(first.location)}{said}.{hidden}"
    if cause == "early-exit":
        return f"{who} left the loop early; {wait} in {goal}. {story}"
    if cause == "startup":
        return f"{who} never joined the job; {wait} in {goal}. {story}"
    if cause == "shutdown":
        return (
            f"The work is done, but {scene.names(culprits)} {verb(many, 'has', 'have')} not shut down; {wait}. {story}"
        )
    if cause in ("slow", "compiling"):
        return f"{who} {verb(many, 'has', 'have')} not yet reached {goal}; {wait}. {story}"
    if meeting.p2p:
        return (
            f"{who} never answered {scene.names(scene.waits.waiters(meeting))} in a send or a receive; {wait}. {story}"
        )
    return f"{who} never reached {goal}; {wait}. {story}"
