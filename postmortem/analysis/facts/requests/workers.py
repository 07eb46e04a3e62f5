"""Each thread and task of a process that may wait or be waited for, and what it is doing."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from postmortem.activity.blocks import Code, enclosing
from postmortem.activity.classify import Activity, activity_in, delegation_in, is_background, runs_a_call
from postmortem.activity.frames import Stack, last_name
from postmortem.activity.ownership import location_of, user_frames
from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.facts.stacks import counters, motion, with_blocker
from postmortem.analysis.facts.stacks.rank_doing import doing_of
from postmortem.analysis.facts.stacks.thread_sample import ThreadSample
from postmortem.analysis.facts.stacks.threads import RankSamples, current_samples, samples_of, thread_by_id
from postmortem.knowledge import python
from postmortem.knowledge.acts import Act
from postmortem.model.facts import Actor, Advanced, Blocker, BlockerKind, Doing, Observation, RankOutput
from postmortem.model.job import Job, Process, Rank, Sample
from postmortem.model.waits import AsyncTask, Key, Links, RayResult, ThreadEnd

_NO_LINKS = Links()
_WAIT_TO_BE_WOKEN = (Act.EMPTY_QUEUE, Act.FULL_QUEUE, Act.EVENT, Act.FUTURE)


class Worker(Struct, frozen=True, eq=False):
    """A thread or a task."""

    process: Process
    doing: Doing
    links: Links
    counted: tuple[Advanced, ...] = ()
    is_task: bool = False
    holds_a_loop: bool = False
    """Whether it is a thread that stays in one task, so that its event loop stands still."""


def workers_of(
    process: Process, owner: Actor, output: RankOutput | None, job: Job, outline: JobOutline
) -> Iterator[Worker]:
    """`owner` stands for the first, which is the main thread or the one that does a rank's work."""
    samples = current_samples(process.samples)
    own = samples_of(owner, owner.rank or Rank(owner.id, None, "", process), outline)
    held_loops = _threads_that_hold_a_loop(samples)
    if owner.rank is None and not owner.is_driver and _is_a_call(own.last):
        own = replace(own, actor=_part(owner, process, own.last, "", is_call=True))
        yield Worker(process, Doing(owner, doing_of(own, outline).basis, Activity.of(Act.NO_CALL)), _NO_LINKS)
    main = _of_thread(own, held_loops, job, outline)
    yield main
    for thread in samples[-1].python:
        last = thread_by_id(samples[-1], thread.tid or thread.pthread, thread)
        is_wanted = _links_of(last) != _NO_LINKS or runs_a_call(thread.frames) or not is_background(thread.frames)
        if thread is not own.last.python and thread.frames and (is_wanted or thread.pthread in held_loops):
            actor = _part(owner, process, last, f"thread {thread.name or thread.tid}", runs_a_call(thread.frames))
            history = [thread_by_id(sample, thread.tid or thread.pthread) for sample in samples]
            yield _of_thread(RankSamples(actor, own.rank, history, last), held_loops, job, outline)
    for task in samples[-1].waits.tasks.values() if samples[-1].waits else ():
        yield _of_task(task, main.doing, replace(own, actor=owner), held_loops, output, outline.code)


def _is_a_call(thread: ThreadSample) -> bool:
    return runs_a_call(thread.frames) or bool(user_frames(thread.frames))


def _part(owner: Actor, process: Process, thread: ThreadSample, name: str, is_call: bool) -> Actor:
    """A call of an actor's goes by its class and method."""
    whose = owner.title or (f"rank {owner.number}" if owner.number is not None else "")
    title = f"{name} of {whose}" if name and whose else name or whose
    if is_call and process.ray and process.ray.actor and owner.rank is None:
        title = f"{whose}.{_method_in(thread.frames)}"
    return Actor(owner.id, owner.ids, title=title, whole=owner, is_call=is_call)


def _method_in(stack: Stack) -> str:
    entry = max((index for index, frame in enumerate(stack) if runs_a_call((frame,))), default=len(stack))
    called = tuple(frame for frame in stack[:entry] if not runs_a_call((frame,)))
    return last_name((user_frames(called) or called or stack)[-1])


def _links_of(thread: ThreadSample) -> Links:
    waits, pthread = thread.sample.waits, thread.python.pthread if thread.python else None
    return waits.threads.get(pthread or 0, _NO_LINKS) if waits else _NO_LINKS


def _threads_that_hold_a_loop(samples: Sequence[Sample]) -> set[int | None]:
    """Those that ran a task in every sample. Any task is caught running now and then."""
    running = [{task.loop_thread for task in sample.waits.tasks.values()} for sample in samples if sample.waits]
    return set.intersection(*running) - {None} if running else set()


def _of_thread(samples: RankSamples, held_loops: set[int | None], job: Job, outline: JobOutline) -> Worker:
    process, last = samples.rank.process, samples.last
    doing = doing_of(samples, outline)
    if (process.world_size or 1) == 1 and doing.activity.state not in ("in-collective", "starting"):
        doing = replace(doing, activity=doing.activity._replace(may_wait_for_peers=False))
    doing = with_blocker(doing, samples, set(), job)
    links = [_links_of(thread) for thread in samples.history]
    pthread = last.python.pthread if last.python else None
    own = _links_of(last)._replace(gives=(*_links_of(last).gives, ThreadEnd(pthread or 0)))
    doing, counted = _in_view_of_its_waits(doing, samples, links, outline.code)
    return Worker(process, doing, own, counted, holds_a_loop=pthread in held_loops)


def _of_task(
    task: AsyncTask,
    main: Doing,
    owner: RankSamples,
    held_loops: set[int | None],
    output: RankOutput | None,
    code: Code,
) -> Worker:
    process, stack = owner.rank.process, task.thread.frames
    samples = [thread.sample for thread in owner.history if thread.sample.waits]
    seen = [(sample, sample.waits.tasks.get(task.key)) for sample in samples if sample.waits]
    history = [ThreadSample(sample, each and each.thread) for sample, each in seen]
    is_call = any(isinstance(key, RayResult) for key in task.links.gives)
    actor = _part(owner.actor, process, history[-1], _task_name(task), is_call)
    activity = _task_activity(task)
    links = Links((ThreadEnd(task.loop_thread or 0),), ()) if task.loop_thread in held_loops else task.links
    # A task that is always found asleep may only be polling. One that waits for others and has been woken gets on.
    states = {each.state if each else None for _, each in seen}
    own = RankSamples(actor, owner.rank, history, history[-1])
    doing = Doing(
        actor,
        replace(main.basis, source=task.thread.source),
        activity,
        task.thread,
        location=location_of(stack),
        on=_dead_task(activity, samples[-1], output),
        is_alive=main.is_alive,
        is_moving=len(states) > 1 and (activity.act is not Act.SLEEPING or motion.is_moving(own, activity, code)),
        history=tuple(Observation(activity, location_of(each.frames), False, each.python) for each in history),
        seconds=main.seconds,
    )
    doing, counted = _in_view_of_its_waits(doing, own, [each.links for _, each in seen if each], code)
    return Worker(process, doing, Links(links.awaits, (*task.links.gives, task.key)), counted, is_task=True)


def _task_name(task: AsyncTask) -> str:
    """asyncio's own names, such as `Task-7`, say less than the coroutine's."""
    name, stack = task.thread.name or "", task.thread.frames
    outermost = (user_frames(stack) or stack)[-1:]
    return f"task {last_name(outermost[0])}()" if outermost and python.UNNAMED_TASK.fullmatch(name) else f"task {name}"


def _task_activity(task: AsyncTask) -> Activity:
    known = activity_in(task.thread.frames)
    if known:
        return known._replace(may_wait_for_peers=known.state == "in-collective")
    return Activity.of(Act.RESULT if task.links.awaits else Act.FUTURE)


def _dead_task(activity: Activity, sample: Sample, output: RankOutput | None) -> Blocker | None:
    """For a task that waits to be woken: one of the user's in its process that has died, and that none has replaced."""
    if activity.act not in _WAIT_TO_BE_WOKEN or sample.waits is None:
        return None
    for dead in (*sample.waits.dead_tasks, *reversed(output.dead_threads if output else ())):
        frames = user_frames(dead.frames)
        if frames and (dead.future or frames[-1][:2] not in _functions_under_way(sample)):
            return Blocker(BlockerKind.DEAD_PRODUCER, location=frames[0], dead=dead)
    return None


def _functions_under_way(sample: Sample) -> set[tuple[str, str | None]]:
    tasks = (task.thread for task in sample.waits.tasks.values()) if sample.waits else ()
    return {frame[:2] for thread in (*sample.python, *tasks) for frame in user_frames(thread.frames)}


def _in_view_of_its_waits(
    doing: Doing, samples: RankSamples, links: list[Links], code: Code
) -> tuple[Doing, tuple[Advanced, ...]]:
    """What it waits for, and what it works on, tell better than its variables whether it gets on."""
    counted = tuple(counters.changed_numbers(samples, doing.basis, code))[:1] if samples.history else ()
    awaited, given = ([_ray_results(keys) for keys in part] for part in zip(*links or [_NO_LINKS], strict=True))
    if len(set(filter(None, awaited))) > 1 or len(set(given)) > 1:
        return replace(doing, is_moving=True), counted
    if all(awaited) or all(delegation_in(thread.frames) for thread in samples.history):
        return replace(doing, is_moving=False, is_working=False), ()
    loop = _loop_slept_in(doing, code) if not counted else None
    if loop is None:
        return doing, counted
    is_endless = loop.startswith(("while True", "while 1"))
    return replace(doing, is_periodic=is_endless, is_moving=doing.is_moving and is_endless), ()


def _ray_results(keys: tuple[Key, ...]) -> frozenset[Key]:
    return frozenset(key for key in keys if isinstance(key, RayResult))


def _loop_slept_in(doing: Doing, code: Code) -> str | None:
    """The header of the `while`, where every sample found it asleep there."""
    is_asleep = all(seen.activity.act is Act.SLEEPING and seen.location == doing.location for seen in doing.history)
    loops = [header for header in enclosing(doing.location, code) if header.is_loop] if doing.location else []
    return loops[-1].text if is_asleep and loops and not loops[-1].targets else None
