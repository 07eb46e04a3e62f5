"""A job that stands still, though no rank that we saw is to blame."""

from postmortem.analysis import claims
from postmortem.analysis.activity import activity_of
from postmortem.analysis.graph import Meeting
from postmortem.analysis.looks import look_at_main
from postmortem.analysis.rules.absent import laggards, named_meeting
from postmortem.analysis.scene import Ruling, Scene
from postmortem.analysis.wording import counted, quote_stack, sentence, verb
from postmortem.model.diagnosis import Claim


def _biggest_meeting(scene: Scene) -> Meeting:
    return max(scene.meetings, key=scene.waits.graph.in_degree.__getitem__)


def _standing(scene: Scene) -> list[Claim]:
    return claims.whereabouts(scene, scene.seen) + claims.stillness(scene, [s for s in scene.seen if not s.moving])


def silent_rank(scene: Scene) -> Ruling | None:
    """Recognises the one rank that wrote no recorder dump, when every other rank's dump shows a wait for it."""
    if len(scene.unseen) != 1 or scene.job.captures or not all(subject.groups for subject in scene.seen):
        return None
    silent = scene.unseen[0]
    victims = scene.waits.victims_of([silent])
    meetings = [m for m in scene.waits.awaited_at(silent) if scene.waits.graph.out_degree[m] == 1]
    # A lone waiter may itself have called the wrong thing, and nobody's dump would show it.
    if len(victims) != len(scene.seen) or not meetings or any(len(scene.waits.waiters(m)) < 2 for m in meetings):
        return None
    meeting = meetings[0]
    summary = (
        f"{sentence(scene.names([silent]))} alone wrote no recorder dump, and the other "
        f"{counted(len(victims), scene.noun)} wait for it, in {meeting.title}."
    )
    return Ruling("hang", "missed-collective", "low", summary, [silent], claims=_standing(scene), topics=["no-dump"])


def stuck_teardown(scene: Scene) -> Ruling | None:
    """Recognises a job whose work is done, but of which some process does not end."""
    ended = [subject for subject in scene.seen if subject.ended]
    left = [subject for subject in scene.seen if subject.activity.state not in ("gone", "finished")]
    if not ended or not left or any(subject.waits_for_peers or subject.moving for subject in left):
        return None
    if len(ended) < len(scene.seen) and 2 * len(ended) < len(scene.seen):
        return None
    own = [subject for subject in left if subject.activity.plain]
    stands_out = len(left) < len(scene.seen) or len(claims.alike(left)) > 1 or len(scene.seen) == 1
    # A rank that we saw held up by its own doing is at fault whatever the unseen ones do.
    certain = not scene.is_partial or bool(own and scene.job.captures)
    culprits = (own or (left if len(left) < len(scene.seen) else [])) if stands_out and certain else []
    shown = culprits or left
    summary = f"The work is done, but the job does not end: {claims.are_doing(scene, claims.alike(shown)[0])}."
    confidence = scene.confidence(len(ended) < len(scene.seen))
    return Ruling(
        "hang", "shutdown", confidence, summary, culprits, scene.unseen, _standing(scene), [], shown[0].location
    )


def unfinished_rendezvous(scene: Scene) -> Ruling | None:
    """Recognises ranks that wait at start-up for a rank that we did not see."""
    starting = [subject for subject in scene.seen if subject.activity.state == "starting"]
    if not starting:
        return None
    suspects = list(scene.awaited)
    summary = f"The job never started: {claims.are_doing(scene, starting)}."
    if suspects:
        summary += f" We have nothing to show that {scene.names(suspects)} joined."
    return Ruling(
        "hang", "startup", scene.confidence(True), summary, [], suspects, _standing(scene), [], starting[0].location
    )


def waiting_launcher(scene: Scene) -> Ruling | None:
    """Recognises torchrun's agents waiting for the other nodes, before they have started any rank."""
    for process in scene.job.processes if not scene.seen else ():
        look = look_at_main(process, process.samples[-1]) if process.samples else None
        if look and look.source and activity_of(look, scene.code, lazy_device=False).state == "starting":
            summary = "The job never started: its launcher waits in the rendezvous for the other nodes."
            claim = Claim(f"Pid {process.who.pid} is in the rendezvous.", look.source, quote_stack(look.frames))
            return Ruling("hang", "startup", scene.confidence(True), summary, claims=[claim], topics=["nodes"])
    return None


def stuck_fabric(scene: Scene) -> Ruling | None:
    """Recognises a collective that all its members entered, with the same shapes, and that does not finish."""
    if not scene.waiting or scene.awaited or laggards(scene):
        return None
    for meeting in scene.meetings:
        group, waiters = meeting.group, scene.waits.waiters(meeting)
        if not (group and group.listed and meeting.seq and len(waiters) == group.size > 1):
            continue
        if all(any(e.seq == meeting.seq and not e.done for e in w.groups[group.name].recent) for w in waiters):
            summary = (
                f"All {counted(group.size, 'member')} entered {meeting.title} with the same operation and shapes, "
                "and it does not finish. That points to the network or a device, not to the code."
            )
            found = _standing(scene)
            return Ruling("hang", "fabric", scene.confidence(True), summary, claims=found, location=waiters[0].location)
    return None


def undetermined(scene: Scene) -> Ruling:
    """What can be said when no other rule holds."""
    if not scene.seen:
        summary = "The input shows neither a failure nor what any rank is doing."
        return Ruling("unknown", "undetermined", "low", summary, topics=["nothing-recognised"])
    suspects = list(scene.awaited) if scene.waiting else []
    if suspects:  # one that waits for nobody may be holding up a rank that we did not see
        suspects = [subject for subject in scene.subjects if not scene.waits.meetings_of(subject)]
    suspects += laggards(scene)
    topics = [
        *(["unseen-ranks"] if scene.is_partial else []),
        *(["one-sample"] if scene.samples < 2 or not scene.job.captures else []),
        "undetermined",
    ]
    if not scene.waiting:
        first = claims.alike(scene.seen)[0]
        summary = (
            f"No {scene.noun} is seen to wait for another, and none to advance. "
            f"{sentence(claims.are_doing(scene, first))}."
        )
        still = (
            bool(scene.job.captures) and scene.samples > 1 and all(s.activity.state == "waiting" for s in scene.seen)
        )
        return Ruling("hang" if still else "unknown", "undetermined", "low", summary, [], [], _standing(scene), topics)

    meeting, count = _biggest_meeting(scene), len(scene.waiting)
    summary = f"{counted(count, scene.noun)} {verb(count, 'waits', 'wait')} in {named_meeting(meeting)}"
    if suspects:
        why = (
            "we could not look at" if not any(suspect.seen for suspect in suspects) else "we cannot tell what holds up"
        )
        summary += f", and {why} {scene.names(suspects)}. Nothing proves who is at fault."
    else:
        summary += ", and nothing that we saw sets one apart from the rest."
    location = scene.waits.waiters(meeting)[0].location
    return Ruling("hang", "undetermined", "low", summary, [], suspects, _standing(scene), topics, location)
