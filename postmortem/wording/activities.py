"""What a rank or a thread is doing, in words."""

from postmortem.activity.classify import Activity
from postmortem.activity.ownership import location_of
from postmortem.activity.trainers import hook_on
from postmortem.knowledge.acts import STATE_OF, Act
from postmortem.model.facts import Blocker, BlockerKind, Doing, SideThread
from postmortem.wording.english import brief
from postmortem.wording.operations import pending_title
from postmortem.wording.places import at

PHRASES: dict[Act, str] = {
    Act.COLLECTIVE: "in a collective",
    Act.SEND_OR_RECEIVE: "in a send or a receive",
    Act.TIMED_OUT: "in a collective that then failed",
    Act.DEVICE: "waiting for the device",
    Act.READING_RESULT: "reading a result",
    Act.GIL_OF_ANOTHER_CORE: "waiting for the GIL, which another core keeps",
    Act.BATCH: "waiting for a batch",
    Act.EMPTY_QUEUE: "waiting on an empty queue",
    Act.STOPPING_LOADER: "stopping its loader",
    Act.FILE_LOCK: "waiting for a file lock",
    Act.SAVING: "writing a checkpoint",
    Act.OPENING: "opening a file",
    Act.READING: "reading a file",
    Act.WRITING: "writing a file",
    Act.FILE: "waiting for a file",
    Act.POLLING: "waiting for input on a pipe or a socket",
    Act.NETWORK: "waiting on the network",
    Act.PIPE: "waiting on a pipe",
    Act.UNINTERRUPTIBLE: "in an uninterruptible wait (state D)",
    Act.THREAD_LOCK: "waiting for a lock",
    Act.GIL: "waiting for the GIL",
    Act.COMPILE_AFTER_FORK: "deadlocked in a compile, since it was forked after the runtime had started",
    Act.LOCK_AFTER_FORK: "waiting for a lock that was most likely held at its fork, so that nothing will release it",
    Act.THREAD: "waiting for a thread",
    Act.CHILD_PROCESS: "waiting for a child process",
    Act.EVENT: "waiting for an event",
    Act.FULL_QUEUE: "waiting for a queue to drain",
    Act.ANY_PYTHON_WAIT: "waiting for a lock, an event or a thread",
    Act.BLOCKED: "blocked",
    Act.RESULT: "waiting for a result",
    Act.EVENT_LOOP: "in its event loop",
    Act.FUTURE: "awaiting a future",
    Act.NO_CALL: "idle, with no call to run",
    Act.SERVING: "idle, waiting for a request",
    Act.SLEEPING: "sleeping",
    Act.COMPILING: "compiling",
    Act.RUNNING: "running",
    Act.JOINING: "in the rendezvous",
    Act.LEAVING: "shutting down",
    Act.EXIT_HOOK: "in an exit hook",
    Act.THREADS_AT_EXIT: "waiting for its threads to end",
    Act.CHILDREN_AT_EXIT: "waiting for its children to end",
    Act.RETURNED: "finished: its function has returned",
    Act.LEFT_POOL: "out of the user's function: it has returned or raised",
    Act.ENDED_IN_ORDER: "finished: it has ended in order",
    Act.RAISED: "ended by an exception",
    Act.DIED: "dead",
    Act.GONE: "gone: it has ended, or was never started",
    Act.STOPPED: "stopped by a signal (state T)",
    Act.TRACED: "held by a debugger",
    Act.BREAKPOINT: "stopped at a breakpoint",
    Act.IN_NO_COLLECTIVE: "in no collective",
    Act.NOT_SEEN: "not seen",
}
_WITH_TARGET: dict[Act, str] = {
    Act.FILE_LOCK: "waiting for the lock on {}",
    Act.OPENING: "opening {}",
    Act.READING: "reading {}",
    Act.WRITING: "writing {}",
    Act.POLLING: "waiting for input on {}",
    Act.CHILD_PROCESS: "waiting for its child, {}",
    Act.TRACED: "held by a debugger, pid {}",
}
_WITH_NAME: dict[Act, str] = {
    Act.FILE_LOCK: "waiting for the lock file of {}",
    Act.THREAD_LOCK: "waiting for a lock in {}",
    Act.SAVING: "writing a file in {}",
    Act.FILE: "waiting for a file in {}",
}


def activity_phrase(activity: Activity) -> str:
    """Completes "it is ..."."""
    act, phrase = activity.act, PHRASES[activity.act]
    if activity.target:
        phrase = _WITH_TARGET.get(act, phrase + " on {}").format(activity.target)
    elif activity.name:
        phrase = _WITH_NAME.get(act, "in {}").format(activity.name)
    if activity.state == "waiting-for-data" and STATE_OF[act] == "waiting-for-io":
        return f"{phrase} for its next batch"
    if activity.state == "exiting" and STATE_OF[act] != "exiting":
        return f"{phrase}, after destroy_process_group"
    return phrase


def doing_phrase(doing: Doing) -> str:
    return f"in {pending_title(*doing.pending)}" if doing.pending else activity_phrase(doing.activity)


def doing_and_where(doing: Doing) -> str:
    """`sleeping, in publish(), train.py:88`."""
    hook = hook_on(doing.stack)
    within = f" within {hook.trainer}'s {hook.function.rpartition('.')[2]}" if hook else ""
    within += "" if doing.trainer_step is None else f" after step {doing.trainer_step:,}"
    is_told_with_blocker = doing.on is not None and doing.on.location == doing.location
    where = f", {at(doing.location)}" if doing.location and not is_told_with_blocker else ""
    return doing_phrase(doing) + within + where


def thread_name(thread: SideThread) -> str:
    if thread.pid:
        return f"loader worker {thread.pid}"
    return f"thread {thread.name or thread.tid or ''}".strip()


def blocker_label(blocker: Blocker) -> str:
    if blocker.kind in (BlockerKind.LOADER, BlockerKind.THREAD) and blocker.holder:
        return thread_name(blocker.holder)
    if blocker.dead or blocker.reader:
        return blocker.reader or "its producer"
    if blocker.kind is BlockerKind.FILE_LOCK:
        return f"lock on {blocker.path or 'a file'}"
    return {BlockerKind.GIL: "the GIL", BlockerKind.THREAD_LOCK: "a thread lock"}.get(blocker.kind, blocker.path or "")


def blocker_detail(blocker: Blocker) -> str:
    if blocker.dead or blocker.reader:
        return f"died of {brief(blocker.dead.exception, 60)}" if blocker.dead else "reads nothing"
    if blocker.holder is None or blocker.kind is BlockerKind.THREAD_LOCK:
        return ""
    is_gil = blocker.kind is BlockerKind.GIL
    return f"held by {thread_name(blocker.holder)}" if is_gil else activity_phrase(blocker.holder.activity)


def other_end(blocker: Blocker) -> str:
    """A sentence on the producer that has died, or the reader of a full pipe. Empty for any other blocker."""
    if blocker.dead:
        kept = " Its future keeps that, and nothing reads it." if blocker.dead.future else ""
        return f"Its producer has died, {at(blocker.location)}, of {brief(blocker.dead.exception)}.{kept}"
    return f"That pipe is full: its reader, {blocker.reader}, does not take what is in it." if blocker.reader else ""


def side_threads(blocker: Blocker) -> list[tuple[SideThread, str]]:
    """Each thread or worker that has a part in a rank's wait, with a sentence on it."""
    told = [(waiter, _thread_is(waiter, "is")) for waiter in blocker.waiters]
    holder = blocker.holder
    if holder is None:
        return told
    if blocker.kind is BlockerKind.GIL:
        return [(holder, f"Its {thread_name(holder)} never lets go of the GIL, {at(blocker.location)}."), *told]
    is_or_may_hold = "may hold the lock, and is" if blocker.kind is BlockerKind.THREAD_LOCK else "is"
    return [(holder, _thread_is(holder, is_or_may_hold)), *told]


def _thread_is(thread: SideThread, is_or_more: str) -> str:
    return (
        f"Its {thread_name(thread)} {is_or_more} {activity_phrase(thread.activity)}, {at(location_of(thread.stack))}."
    )
