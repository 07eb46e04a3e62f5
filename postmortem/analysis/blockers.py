"""Follows a rank's wait beyond the rank: to a loader's worker, a file, a lock and its holder, the GIL."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from postmortem.analysis.activity import Activity, activity_of, is_on_cpu, native_call, read_native, waits_for_gil
from postmortem.analysis.frames import last_name, location_of, user_frames, user_indexes
from postmortem.analysis.looks import Look, look_at_main, other_user_threads, python_looks
from postmortem.analysis.source import Code
from postmortem.analysis.wording import at, quote_stack
from postmortem.model.diagnosis import Claim
from postmortem.model.job import Process, Sample
from postmortem.model.stacks import Frame


@dataclass(frozen=True, slots=True)
class Blocker:
    """What keeps a rank from going on."""

    kind: Literal["lock", "worker", "file"]
    label: str
    story: str
    """A sentence for the verdict."""
    claims: tuple[Claim, ...] = ()
    location: Frame | None = None
    """Where to look, if not at the rank's own line."""
    effect: str = ""
    holder_pid: int | None = None
    is_gil: bool = False


def _claim(text: str, look: Look) -> tuple[Claim, ...]:
    return (Claim(text, look.source, quote_stack(look.frames or look.native_frames)),) if look.source else ()


def _thread_name(look: Look) -> str:
    name = look.python and look.python.name
    return f"thread {name}" if name else f"thread {look.tid or ''}".strip()


def _where(look: Look) -> str:
    return at(location_of(look.frames or look.native_frames))


def gil_holder(looks: list[Look], last: Look, doing: Activity) -> Blocker | None:
    """The thread of this rank's process that keeps the GIL, and so holds up the others."""
    if not last.sample.python and not last.sample.native:
        return None
    if not any(thread.owns_gil for thread in last.sample.python) and last.sample.python:
        return None
    threads = list(python_looks(last.sample))
    waiters = [look for look in threads if waits_for_gil(look)]
    holder = next((look for look in threads if look.python and look.python.owns_gil), None)
    if holder is None and waiters:
        holder = _sole_thread_that_may_hold_it(threads)
    if holder is None or not _never_lets_go(holder, looks, bool(waiters)):
        return None
    if holder.python is last.python and holder.native is last.native and not waiters and doing.state != "sleeping":
        return None  # it keeps nobody waiting, and what it is blocked in says more
    if holder.python is last.python and not waiters and not doing.plain:
        return None
    where = _where(holder)
    claims = _claim(f"Its {_thread_name(holder)} holds the GIL, {where}.", holder)
    claims += _claim(f"Its {_thread_name(waiters[0])} waits for the GIL.", waiters[0]) if waiters else ()
    story = f"Its {_thread_name(holder)} never lets go of the GIL, {where}."
    location = location_of(holder.frames or holder.native_frames)
    return Blocker("lock", "the GIL", story, claims, location, "held up by the GIL", is_gil=True)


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


def loader_worker(process: Process, look: Look, code: Code) -> Blocker | None:
    """The worker that owes this rank its batch, if one is held up in the user's code or on a file."""
    workers = [
        (f"loader worker {child.who.pid}", look_at_main(child, child.samples[-1]))
        for child in process.children
        if child.role == "loader" and child.samples
    ]
    threads = [(f"loader {_thread_name(thread)}", thread) for thread in _loader_threads(look)]
    feeds_on_workers = any(last_name(frame) == "_try_get_data" for _, thread in threads for frame in thread.frames)
    for name, worker in workers + threads if feeds_on_workers or not threads else threads:
        if blocker := held_worker(name, worker, code):
            return blocker
    return None


def held_worker(name: str, worker: Look, code: Code) -> Blocker | None:
    doing = _worker_activity(worker, code)
    if doing is None:
        return None
    story = f"Its {name} is {doing}, {_where(worker)}."
    return Blocker("worker", name, story, _claim(story, worker), next(iter(user_frames(worker.frames)), None), doing)


def _loader_threads(look: Look) -> list[Look]:
    """The threads of the `ParallelLoader` that this thread reads from; or else the user's own producer threads."""
    mine = _loader_address(look, "next_item")
    threads = [
        other for other in python_looks(look.sample) if any(last_name(f) == "_loader_worker" for f in other.frames)
    ]
    if mine:
        return [other for other in threads if _loader_address(other, "_loader_worker") == mine]
    if any(last_name(frame) == "next_item" for frame in look.frames):
        return threads if len(threads) == 1 else []
    if any(last_name(frame) == "_next_data" for frame in look.frames):
        return []
    producers = other_user_threads(look)
    return producers if len(producers) == 1 else []


def _loader_address(look: Look, function: str) -> str | None:
    for index, frame in enumerate(look.frames):
        if last_name(frame) == function and look.python:
            return look.python.locals.get(index, {}).get("self")
    return None


def _worker_activity(worker: Look, code: Code) -> str | None:
    """What a worker is held up in; None for one that waits for its next order."""
    state = worker.sample.state.state[:1] if worker.sample.state else ""
    if state in ("T", "t"):
        return "stopped"
    names = [last_name(frame) for frame in worker.frames]
    loop = next((index for index, name in enumerate(names) if name in ("_worker_loop", "_loader_worker")), len(names))
    if "fetch" not in names[:loop] and not any(index < loop for index in user_indexes(worker.frames)):
        return None
    fetching = next((index for index, name in enumerate(names) if name in ("fetch", "_next_data")), loop)
    # Without the loader's own frames, which would only say that it loads data.
    own = worker.python and replace(worker.python, frames=worker.frames[:fetching])
    alone = Look(Sample(), own, worker.native, worker.task)
    return activity_of(alone, code, lazy_device=False).phrase


def file_wait(look: Look) -> Blocker | None:
    task = look.task
    if task is None or not (task.target or task.lock_holder):
        return None
    if task.lock_holder or task.syscall in ("flock", "fcntl"):
        return Blocker("lock", f"lock on {task.target or 'a file'}", "", holder_pid=task.lock_holder)
    return Blocker("file", task.target or "", "")


def thread_lock(look: Look, code: Code) -> Blocker | None:
    """The rank's other threads that wait for a lock too, or may hold the one that it waits for."""
    others = [(other, activity_of(other, code, lazy_device=False)) for other in other_user_threads(look)]
    others = [(other, doing) for other, doing in others if not _is_replica(other)]
    locked = [other for other, doing in others if doing.state == "waiting-for-lock"]
    if locked:
        told = " and ".join(f"its {_thread_name(other)} waits for a lock {_where(other)}" for other in locked[:3])
        claims = tuple(
            claim for other in locked[:3] for claim in _claim(f"Its {_thread_name(other)} waits for a lock.", other)
        )
        return Blocker("lock", "a thread lock", f"Meanwhile {told}.", claims)
    if len(others) == 1:
        other, doing = others[0]
        story = f"Its only other thread, {_thread_name(other)}, is {doing.phrase} {_where(other)}."
        return Blocker("lock", "a thread lock", story, _claim(story, other))
    return Blocker("lock", "a thread lock", "" if others else "It has no other thread that could release it.")


def deadlocked_threads(look: Look, code: Code) -> Blocker | None:
    """For a rank that waits for its own threads: the lock that all of them wait for."""
    others = [other for other in other_user_threads(look) if not _is_replica(other)]
    if not others or any(activity_of(other, code, lazy_device=False).state != "waiting-for-lock" for other in others):
        return None
    found = thread_lock(look, code)
    return found and Blocker(found.kind, found.label, found.story, found.claims, location_of(others[0].frames))


def _is_replica(look: Look) -> bool:
    return any(last_name(frame) in ("_thread_fn", "_process_worker") for frame in look.frames)
