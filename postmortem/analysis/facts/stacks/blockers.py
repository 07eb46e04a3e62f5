"""Follows a rank's own wait beyond its thread: to a loader's worker, another thread, a file or a lock."""

from msgspec.structs import replace

from postmortem.activity.blocks import Code
from postmortem.activity.classify import Activity
from postmortem.activity.frames import holds, index_of
from postmortem.activity.ownership import location_of, user_frames, user_indexes
from postmortem.analysis.facts.stacks.thread_activity import activity_of, in_view_of_a_fork
from postmortem.analysis.facts.stacks.thread_sample import ThreadSample
from postmortem.analysis.facts.stacks.threads import RankSamples, main_thread, other_user_threads, python_threads
from postmortem.knowledge import python, torch, torch_xla
from postmortem.knowledge.acts import Act
from postmortem.knowledge.framework import Mark
from postmortem.model.facts import Blocker, BlockerKind, Doing, SideThread
from postmortem.model.job import Sample

_MOST_WAITERS = 3


def is_replica(thread: ThreadSample) -> bool:
    return holds(thread.frames, torch_xla.REPLICA, python.POOL_WORKER)


def side_threads(own: ThreadSample, code: Code) -> list[tuple[object, ThreadSample]]:
    """The user's other threads beside a rank's own, each with a key that is equal for threads that do the same."""

    def key(thread: ThreadSample) -> object:
        functions = tuple(frame.function for frame in user_frames(thread.frames))
        return functions, activity_of(thread, code, is_lazy=False).state

    return [(key(thread), thread) for thread in other_user_threads(own) if not is_replica(thread)]


def follow_wait(
    activity: Activity, samples: RankSamples, own: list[ThreadSample], code: Code
) -> tuple[Activity, Blocker | None]:
    """What a rank waits on, and its activity in that light. `own` are the threads that its peers do not have."""
    if activity.state == "waiting-for-data":
        return activity, _loader(samples, own, code) or _file(activity, samples.last)
    if activity.state == "waiting-for-io":
        return activity, _file(activity, samples.last)
    others = [thread.as_side_thread(activity_of(thread, code, is_lazy=False)) for thread in own]
    if activity.state == "waiting-for-lock":
        return activity, _thread_lock(others)
    if activity.state == "waiting" and others and all(map(_waits_for_lock, others)):
        deadlock = replace(_thread_lock(others), location=location_of(others[0].stack))
        return activity._replace(state="waiting-for-lock"), deadlock
    if activity.act is Act.THREAD and (communicating := _thread_in_a_collective(samples.last, code)):
        return communicating.activity, Blocker(BlockerKind.THREAD, holder=communicating)
    if activity.act in (Act.THREAD, Act.THREADS_AT_EXIT) and len(others) == 1:
        return _through_thread(activity, others[0])
    return activity, None


def _thread_in_a_collective(own: ThreadSample, code: Code) -> SideThread | None:
    """A library's thread, such as that of a checkpoint which is saved in the background."""
    others = (thread for thread in python_threads(own.sample) if thread.python is not own.python)
    busy = (thread.as_side_thread(activity_of(thread, code, is_lazy=False)) for thread in others)
    return next((thread for thread in busy if thread.activity.state == "in-collective"), None)


def dead_producer(doing: Doing, samples: RankSamples) -> Blocker | None:
    """For a rank that waits on a queue or an event: a task of its own that has raised, and that no thread runs now."""
    if doing.activity.act not in (Act.EMPTY_QUEUE, Act.EVENT, Act.FULL_QUEUE):
        return None
    sample = samples.last.sample
    running = {frame[:2] for thread in sample.python for frame in user_frames(thread.frames)}
    kept, printed = sample.variables.dead_tasks if sample.variables else (), doing.output
    for task in (*kept, *reversed(printed.dead_threads if printed else ())):
        frames = user_frames(task.frames)
        if frames and frames[-1][:2] not in running:
            return Blocker(BlockerKind.DEAD_PRODUCER, location=frames[0], dead=task)
    return None


def _through_thread(activity: Activity, thread: SideThread) -> tuple[Activity, Blocker]:
    """A rank that joins a thread which waits for a file, waits for that file."""
    if activity.state == "waiting" and thread.activity.state in ("waiting-for-io", "waiting-for-data"):
        activity = activity._replace(state=thread.activity.state)
    return activity, Blocker(BlockerKind.THREAD, holder=thread, location=location_of(thread.stack))


def _waits_for_lock(thread: SideThread) -> bool:
    return thread.activity.state == "waiting-for-lock"


def _thread_lock(others: list[SideThread]) -> Blocker:
    waiters = tuple(filter(_waits_for_lock, others))[:_MOST_WAITERS]
    holder = others[0] if len(others) == 1 and not waiters else None
    return Blocker(BlockerKind.THREAD_LOCK, holder=holder, waiters=waiters)


def _file(activity: Activity, thread: ThreadSample) -> Blocker | None:
    path = thread.task.target if thread.task else None
    if activity.act is Act.FILE_LOCK or (thread.task and thread.task.lock_holder):
        return Blocker(BlockerKind.FILE_LOCK, path)
    if thread.task and thread.task.pipe_reader:
        return Blocker(BlockerKind.PIPE_READER, path, reader=thread.task.pipe_reader)
    return Blocker(BlockerKind.FILE, path) if path else None


def _loader(samples: RankSamples, own: list[ThreadSample], code: Code) -> Blocker | None:
    """The worker that owes this rank its batch, if one is held up in the user's code or on a file."""
    threads = _loader_threads(samples.last, own)
    blockers = [held_worker(thread, code) for thread in threads]
    if not threads or any(holds(thread.frames, torch.LOADER_AWAITS_WORKERS) for thread in threads):
        children = (child for child in samples.rank.process.children if child.role == "loader" and child.samples)
        blockers[:0] = [held_worker(main_thread(child, child.samples[-1]), code, child.who.pid) for child in children]
    return next(filter(None, blockers), None)


def _loader_threads(reader: ThreadSample, own: list[ThreadSample]) -> list[ThreadSample]:
    """The threads of the `ParallelLoader` that this thread reads from; or else the user's own producer thread."""
    threads = [thread for thread in python_threads(reader.sample) if holds(thread.frames, torch_xla.LOADER_THREAD)]
    if loader := _self_in(reader, torch_xla.LOADER_NEXT):
        return [thread for thread in threads if _self_in(thread, torch_xla.LOADER_THREAD) == loader]
    if holds(reader.frames, torch_xla.LOADER_NEXT):
        return threads if len(threads) == 1 else []
    return own if len(own) == 1 and not holds(reader.frames, torch.LOADER_NEXT) else []


def _self_in(thread: ThreadSample, method: Mark) -> str | None:
    index = index_of(thread.frames, method)
    return thread.python.locals.get(index, {}).get("self") if thread.python and index is not None else None


def held_worker(worker: ThreadSample, code: Code, pid: int | None = None) -> Blocker | None:
    """None for a worker that waits for its next order."""
    activity = _worker_activity(worker, code)
    if activity is None:
        return None
    if activity.act is Act.THREAD_LOCK and _is_alone_since_its_fork(worker):
        activity = Activity.of(Act.LOCK_AFTER_FORK)
    location = next(iter(user_frames(worker.frames)), None)
    return Blocker(BlockerKind.LOADER, holder=worker.as_side_thread(activity, pid), location=location)


def _is_alone_since_its_fork(worker: ThreadSample) -> bool:
    """Then no thread is there to release the lock that it waits for, unless another process shares that."""
    frames = (*worker.frames, *worker.native_frames)
    is_shared = any(python.SHARED_LOCK.search(f"{frame.file} {frame.function}") for frame in frames)
    return holds(worker.frames, python.FORK) and not is_shared and not other_user_threads(worker)


def _worker_activity(worker: ThreadSample, code: Code) -> Activity | None:
    if worker.sample.state and worker.sample.state.state[:1] in ("T", "t"):
        return Activity.of(Act.STOPPED)
    frames = worker.frames
    loop = _innermost(worker, torch.LOADER_WORKER, torch_xla.LOADER_THREAD)
    if not holds(frames[:loop], torch.LOADER_FETCH) and not any(index < loop for index in user_indexes(frames)):
        return None
    # Without the loader's own frames, which would only say that it loads data.
    fetching = min(loop, _innermost(worker, torch.LOADER_FETCH, torch.LOADER_NEXT))
    alone = worker.python and replace(worker.python, frames=frames[:fetching])
    activity = activity_of(ThreadSample(Sample(), alone, worker.native, worker.task), code, is_lazy=False)
    return in_view_of_a_fork(activity, worker)


def _innermost(thread: ThreadSample, *marks: Mark) -> int:
    indexes = (index_of(thread.frames, mark) for mark in marks)
    return min((index for index in indexes if index is not None), default=len(thread.frames))
