"""Finds a thread that never lets go of the GIL, and what that does to a rank."""

import re

from postmortem.analysis.activity import Activity, activity_of, is_on_cpu, native_call, read_native, waits_for_gil
from postmortem.analysis.blockers import Blocker, claim_on, is_replica, thread_name, whereabouts
from postmortem.analysis.frames import location_of
from postmortem.analysis.looks import Look, python_looks
from postmortem.analysis.source import Code


def gil_effect(looks: list[Look], last: Look, doing: Activity, code: Code) -> tuple[Activity, Blocker | None] | None:
    """What a rank is really doing, if a thread of its process keeps the GIL."""
    if not any(thread.owns_gil for thread in last.sample.python) and (last.sample.python or not last.sample.native):
        return None
    threads = list(python_looks(last.sample))
    waiters = [look for look in threads if waits_for_gil(look)]
    holder = next((look for look in threads if look.python and look.python.owns_gil), None)
    if holder is None and waiters:
        holder = _sole_thread_that_may_hold_it(threads)
    if holder is None or not _never_lets_go(holder, looks, bool(waiters)):
        return None

    blocker = _blocker(holder, waiters)
    if holder.python is last.python if holder.python else holder.native is last.native:
        if not doing.plain:
            return (doing, blocker) if waiters else None  # its wait for the others may come first
        # If it keeps nobody waiting, a read or a lock that it is blocked in says more.
        return (doing._replace(state="waiting-for-lock"), blocker) if waiters or doing.state == "sleeping" else None
    if last.native and not waits_for_gil(last):
        return None
    if is_replica(holder) and activity_of(holder, code, lazy_device=True).plain:
        return Activity("waiting-for-device", "waiting for the GIL, which another core keeps", plain=False), None
    return Activity("waiting-for-lock", "waiting for the GIL"), blocker


def _blocker(holder: Look, waiters: list[Look]) -> Blocker:
    where = whereabouts(holder)
    claims = claim_on(f"Its {thread_name(holder)} holds the GIL, {where}.", holder)
    claims += claim_on(f"Its {thread_name(waiters[0])} waits for the GIL.", waiters[0]) if waiters else ()
    story = f"Its {thread_name(holder)} never lets go of the GIL, {where}."
    location = location_of(holder.frames or holder.native_frames)
    return Blocker("lock", "the GIL", story, claims, location, f"held by {thread_name(holder)}", is_gil=True)


def _sole_thread_that_may_hold_it(threads: list[Look]) -> Look | None:
    """With only native stacks: the one thread that neither waits for the GIL nor is known to have released it."""

    def released(look: Look) -> bool:
        doing = read_native(look.native_frames)
        polls = any(re.search(r"poll|select", frame.function) for frame in native_call(look.native_frames)[:3])
        return waits_for_gil(look) or polls or bool(doing and doing.plain and doing.state != "compiling")

    rest = [look for look in threads if not released(look)]
    return rest[0] if len(rest) == 1 and read_native(rest[0].native_frames) else None


def _never_lets_go(holder: Look, looks: list[Look], others_wait: bool) -> bool:
    if holder.python is None:
        return others_wait
    key = holder.python.tid or holder.python.pthread
    seen = []
    for look in looks:
        owner = next((other for other in python_looks(look.sample) if other.python and other.python.owns_gil), None)
        if look.sample.python:
            if not (owner and owner.python) or (owner.python.tid or owner.python.pthread) != key:
                return False
            seen.append(owner)
    first = seen[0].python if seen else None
    if first is None or any((o.frames, o.python and o.python.locals) != (first.frames, first.locals) for o in seen):
        return False
    asleep = not any(map(is_on_cpu, seen))
    return (others_wait and (asleep or len(seen) > 1)) or (asleep and len(seen) > 1)
