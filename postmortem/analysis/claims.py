"""The claims that several rules make, each with the place in the input that bears it out."""

from collections.abc import Sequence

from postmortem.analysis.frames import user_frames
from postmortem.analysis.graph import Meeting
from postmortem.analysis.position import loop_left, turns
from postmortem.analysis.scene import Scene
from postmortem.analysis.subjects import Subject
from postmortem.analysis.trainers import hook_on, left_the_steps
from postmortem.analysis.wording import at, counted, duration, place, quote_stack, sentence, verb
from postmortem.model.diagnosis import Claim

_MOST_KINDS = 4


def alike(subjects: Sequence[Subject]) -> list[list[Subject]]:
    """The subjects that do the same at the same place, together; the most common first."""
    kinds: dict[object, list[Subject]] = {}
    for subject in subjects:
        kinds.setdefault((subject.activity, user_frames(subject.look.frames)), []).append(subject)
    return sorted(kinds.values(), key=lambda kind: -len(kind))


def doing(subject: Subject) -> str:
    """`sleeping, in publish(), train.py:88`."""
    location = None if subject.blocker and subject.blocker.location == subject.own_location else subject.own_location
    hook = hook_on(subject.look.frames)
    return subject.activity.phrase + (f" within {hook}" if hook else "") + (f", {at(location)}" if location else "")


def are_doing(scene: Scene, subjects: Sequence[Subject]) -> str:
    """`cores 0-4 are sleeping, in publish(), train.py:88`, going by the first."""
    return f"{scene.names(subjects)} {verb(len(subjects), 'is', 'are')} {doing(subjects[0])}"


def whereabouts(scene: Scene, subjects: Sequence[Subject]) -> list[Claim]:
    """What the subjects are doing, and where."""
    claims = []
    for kind in alike(subjects)[:_MOST_KINDS]:
        first = kind[0]
        text = f"{sentence(are_doing(scene, kind))}."
        if first.raised:
            claims.append(Claim(text, first.raised[2], (first.raised[0], *quote_stack(first.raised[1]))))
        else:
            claims.append(Claim(text, first.source, _quote(first)))
        claims += first.blocker.claims if first.blocker else ()
    return claims


def _quote(subject: Subject) -> tuple[str, ...]:
    look = subject.look
    lines = quote_stack(look.frames or look.native_frames)
    task = look.task
    if task and task.syscall and subject.activity.plain:
        left = f", for at most {duration(task.timeout)} more" if task.timeout else ""
        lines += (f"thread {task.tid}: state {task.state}, in {task.syscall}({task.target or ''}){left}",)
    if not lines:
        pending = [(name, e) for name, group in subject.groups.items() for e in group.recent if not e.done]
        lines = tuple(f"group {name}: {entry.op} #{entry.seq} unfinished" for name, entry in pending[:4])
    return lines


def behind(scene: Scene, subject: Subject, meeting: Meeting) -> list[Claim]:
    """The numbers that show `subject` not to have come as far as those who wait in `meeting`."""
    waiters = scene.waits.waiters(meeting)
    view = subject.groups.get(meeting.group.name) if meeting.group else None
    if meeting.group and view and view.entered is not None and meeting.seq and subject.progress_source:
        text = (
            f"In {meeting.group.title}, {scene.names([subject])} has entered {counted(view.entered, 'collective')}; "
            f"{scene.names(waiters)} {verb(len(waiters), 'waits', 'wait')} in number {meeting.seq:,}."
        )
        quote = tuple(f"{e.op} #{e.seq}: {'finished' if e.done else 'unfinished'}" for e in view.recent[-3:])
        return [Claim(text, subject.progress_source, quote)]
    mine, theirs = turns(subject.look, scene.code), turns(waiters[0].look, scene.code) if waiters else {}
    for key, value in mine.items():
        if theirs.get(key, value) != value:
            text = f"{sentence(scene.names([subject]))} is at {key[1]} = {value}; its peers are at {theirs[key]}."
            return [Claim(text, subject.source)]
    return []


def left_the_loop(scene: Scene, subject: Subject, peer: Subject) -> Claim | None:
    if left := loop_left(subject.look, peer.look, scene.code):
        frame, header = left
        text = f"It has left the loop at {place(frame._replace(line=header.line))}, which its peers are still in."
        return Claim(text, subject.source, (header.text,))
    if not subject.activity.plain and left_the_steps(subject.look, peer.look):
        text = "It has come to the end of the epoch, while its peers are in one more step of it."
        return Claim(text, subject.source, quote_stack(subject.look.frames))
    return None


def stillness(scene: Scene, subjects: Sequence[Subject]) -> list[Claim]:
    if not subjects or scene.samples < 2:
        return []
    over = f" over {duration(scene.seconds)}" if scene.seconds else ""
    return [
        Claim(f"{sentence(scene.names(subjects))} did not move in {scene.samples} samples{over}.", subjects[0].source)
    ]
