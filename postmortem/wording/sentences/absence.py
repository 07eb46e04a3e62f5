"""A rank is somewhere else than its peers need it."""

from collections.abc import Callable

from postmortem.model.explanation import Point
from postmortem.model.facts import Actor, BlockerKind, Doing, GaveUp, Reached, Stepped, alike
from postmortem.model.faults import FaultKind
from postmortem.model.reports import TimeoutOf
from postmortem.wording.activities import doing_and_where, doing_phrase, other_end, side_threads
from postmortem.wording.case import Case
from postmortem.wording.english import counted, duration, sentence
from postmortem.wording.operations import op_label, op_title
from postmortem.wording.places import at
from postmortem.wording.steps import how_far


def _victims_wait(case: Case) -> str:
    """`7 cores wait for it`."""
    count = len(case.explanation.victims)
    victims = counted(count, case.noun) if count else "the others"
    wait = "waits" if count == 1 else "wait"
    if isinstance(case.explanation.onset, GaveUp):
        wait = "gave up waiting"
    return f"{victims} {wait} for {case.verb('it', 'them')}"


def _whereabouts(case: Case) -> str:
    """What the culprits do instead, as far as that is known."""
    doings = case.facts(Doing)
    if not doings or (doings[0].activity.state == "unknown" and not case.explanation.unfinished):
        return ""
    first, subject, is_or_are = doings[0], "It", "is"
    if len(doings) > 1:
        subject, is_or_are = ("They", "are") if len(alike(doings)) == 1 else (sentence(case.owners([first])), "is")
    if case.explanation.unfinished:
        return f"{subject} never finished {op_label(case.explanation.unfinished)}, which the others did."
    if first.activity.state in ("sleeping", "running", "waiting") and first.location:
        return f"{subject} {is_or_are} {at(first.location)}, {doing_phrase(first)}. {_what_holds_it(case)}"
    return f"{subject} {is_or_are} {doing_and_where(first)}. {_what_holds_it(case)}"


def _what_holds_it(case: Case) -> str:
    holder, blocker = case.explanation.lock_holder, case.explanation.lead(Doing).on
    if isinstance(holder, Actor):
        return f"The lock is held by pid {holder.ids.pid}, which is not one {case.noun} of this job."
    if holder:
        pid = "" if holder.actor.number is None else f" (pid {holder.actor.ids.pid})"
        return f"The lock is held by {case.owners([holder])}{pid}, which is {doing_and_where(holder)}."
    if blocker and (sentence_on_it := other_end(blocker)):
        return sentence_on_it
    told = side_threads(blocker) if blocker else []
    is_gil = blocker is not None and blocker.kind is BlockerKind.GIL
    return " ".join(text for _, text in (told[:1] if is_gil else told))


def _at_step(case: Case) -> str:
    """The culprits, after the step at which the recorder saw their peers come to the collective."""
    op = case.explanation.op
    awaited = (doing.pending[1] for doing in case.cited(Point.WHEREABOUTS, Doing) if doing.pending)
    step = next((entry.step for entry in awaited if op and entry.seq == op.seq), None)
    return case.subject if step is None else f"At step {step:,} {case.who}"


def _never_reached(case: Case) -> str:
    op = case.explanation.op
    missed = "never answered in a send or a receive" if op and op.peer else f"never reached {op_title(op)}"
    return f"{_at_step(case)} {missed}; {_victims_wait(case)}. {_place_in_group(case)}{_whereabouts(case)}"


def _place_in_group(case: Case) -> str:
    """For a culprit that has no global rank."""
    places = [fact.group.place for fact in case.cited(Point.BEHIND, Reached) if fact.actor.number is None]
    return "".join(f"It is rank {place} of that group. " for place in places[:1] if place is not None)


def _not_yet_there(case: Case) -> str:
    goal, waiting = op_title(case.explanation.op), f" {sentence(_victims_wait(case))}." * bool(case.explanation.victims)
    if case.explanation.op is None:
        return f"The job gets on with long work: {case.are_doing(alike(case.facts(Doing))[0])}.{waiting}"
    return (
        f"{case.subject} {case.verb('has', 'have')} not yet reached {goal}; {_victims_wait(case)}. {_whereabouts(case)}"
    )


def _long_call(case: Case) -> str:
    doing = case.explanation.lead(Doing)
    return (
        f"{case.subject} {case.verb('is', 'are')} busy on the CPU in one call, {at(doing.location)}, and "
        f"{_victims_wait(case)} in {op_title(case.explanation.op)}. That call did not return in "
        f"{duration(doing.seconds or 0)}. From outside, nothing shows whether it ever will."
    )


def _own_stall(case: Case) -> str:
    """Nobody need be seen to wait for it."""
    if case.explanation.op:
        return _not_yet_there(case) if case.explanation.kind.outcome == "slow" else _never_reached(case)
    doings = case.facts(Doing)
    stalled = sentence(case.are_doing(doings))
    if not case.explanation.culprits and len(doings) > 1:
        stalled = f"All {len(doings):,} are {doing_and_where(doings[0])}"
    return f"{stalled}. {_what_holds_it(case)}"


def _left_early(case: Case) -> str:
    goal = op_title(case.explanation.op)
    return f"{case.subject} left the loop early; {_victims_wait(case)} in {goal}. {_whereabouts(case)}"


def _gone(case: Case) -> str:
    goal = op_title(case.explanation.op)
    return f"{case.subject} {case.verb('has', 'have')} ended, or never started; {_victims_wait(case)} in {goal}."


def _never_joined(case: Case) -> str:
    return f"{case.subject} never joined the job; {_victims_wait(case)} in the rendezvous. {_whereabouts(case)}"


def _not_shut_down(case: Case) -> str:
    has = case.verb("has", "have")
    return (
        f"The job is shutting down, but {case.who} {has} not come so far; {_victims_wait(case)}. {_whereabouts(case)}"
    )


def _silent(case: Case) -> str:
    goal = op_title(case.explanation.op)
    return f"{case.subject} never reached {goal}: every other {case.noun} waited for a peer, and it alone did not."


def _busy_past_timeout(case: Case) -> str:
    bar = case.explanation.lead(Stepped)
    return (
        f"{case.subject} was still at work when {case.names(case.explanation.victims, 'the others')} gave up on "
        f"{op_title(case.explanation.op)}: after {duration(bar.elapsed or 0)} it had come to {how_far(bar)}."
    )


def _no_dump(case: Case) -> str:
    goal = op_title(case.explanation.op)
    return f"{case.subject} alone wrote no recorder dump, and {_victims_wait(case)}, in {goal}."


def _gil_held_in_wait(case: Case) -> str:
    return f"A thread waits for the device with the GIL held, and another needs the GIL. {_what_holds_it(case)}"


def _input_timeout(case: Case) -> str:
    if case.explanation.lead(GaveUp).of is TimeoutOf.OTHERS_INPUT:
        return f"Some hosts of the job are starved of input: {case.message}"
    return f"{sentence(case.owners(case.explanation.facts))} gave up waiting for input: {case.message}"


def _alone_at_shutdown(case: Case) -> str:
    return f"{case.subject} alone reached the end and waited to shut down, while the others were still at work."


def _finished_alone(case: Case) -> str:
    return f"{case.subject} finished, and the others then logged nothing until the job was ended."


def _stuck_gpu(case: Case) -> str:
    views = case.facts(Reached)
    first, device = views[0].actor.ids, views[0].group.device
    gpu = "its GPU" if device is None else f"GPU {device}"
    where = f"{gpu} on {first.host}" if first.host else gpu
    if len(views) > 1:
        where = "their GPUs"
    return (
        f"{case.subject} enqueued {op_title(case.explanation.op)}, but {where} never began it; {_victims_wait(case)}. "
        "An earlier kernel there has not ended, or the device has stopped."
    )


def _fabric(case: Case) -> str:
    members = counted(len(case.explanation.victims), "member")
    return (
        f"All {members} entered {op_title(case.explanation.op)} with the same operation and size, and it "
        f"{'did' if case.explanation.onset else 'does'} not finish. "
        "That points to the network or a device, not to the code."
    )


SENTENCES: dict[FaultKind, Callable[[Case], str]] = {
    FaultKind.ABSENT: _never_reached,
    FaultKind.ABSENT_IN_BRANCH: _never_reached,
    FaultKind.ABSENT_UNSEEN: _never_reached,
    FaultKind.STALLED_DEVICE: _never_reached,
    FaultKind.STUCK_GPU: _stuck_gpu,
    FaultKind.UNFINISHED_ALONE: _never_reached,
    FaultKind.SILENT: _silent,
    FaultKind.BUSY_PAST_TIMEOUT: _busy_past_timeout,
    FaultKind.NO_DUMP: _no_dump,
    FaultKind.DEVICE_NEVER_CAME: lambda case: f"The job waits at a collective that some device lacks: {case.message}",
    FaultKind.LEFT_EARLY: _left_early,
    FaultKind.GONE: _gone,
    FaultKind.ALONE_AT_SHUTDOWN: _alone_at_shutdown,
    FaultKind.FINISHED_ALONE: _finished_alone,
    FaultKind.DATA_STALL: _own_stall,
    FaultKind.INPUT_TIMEOUT: _input_timeout,
    FaultKind.LOADER_STUCK: lambda case: f"The job waits for input. {_what_holds_it(case)}",
    FaultKind.DEAD_PRODUCER: _own_stall,
    FaultKind.IO_STALL: _own_stall,
    FaultKind.FULL_PIPE: _own_stall,
    FaultKind.FORKED_LOCK: _own_stall,
    FaultKind.LONG_CALL: _long_call,
    FaultKind.CHECKPOINT_STALL: _own_stall,
    FaultKind.WARNED_OF_STORAGE: lambda case: f"A process waits in the kernel, most often for storage: {case.message}",
    FaultKind.FILE_LOCK: _own_stall,
    FaultKind.THREAD_LOCK: _own_stall,
    FaultKind.FORKED_RUNTIME: _own_stall,
    FaultKind.GIL: _own_stall,
    FaultKind.GIL_HELD_IN_WAIT: _gil_held_in_wait,
    FaultKind.STOPPED: _own_stall,
    FaultKind.DEBUGGER: _own_stall,
    FaultKind.BREAKPOINT: _own_stall,
    FaultKind.COMPILING: _own_stall,
    FaultKind.LONG_WORK: _not_yet_there,
    FaultKind.NEVER_JOINED: _never_joined,
    FaultKind.NOT_SHUT_DOWN: _not_shut_down,
    FaultKind.FABRIC: _fabric,
}
