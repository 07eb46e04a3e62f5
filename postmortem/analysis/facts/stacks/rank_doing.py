"""What a rank is doing, from its working thread and from what is true of it whatever that thread shows."""

from msgspec.structs import replace

from postmortem.activity.classify import Activity, activity_in, read_native, started_as_thread
from postmortem.activity.frames import holds, last_name
from postmortem.activity.ownership import location_of
from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.facts.stacks import motion, work
from postmortem.analysis.facts.stacks.gil import gil_effect
from postmortem.analysis.facts.stacks.thread_activity import activity_of
from postmortem.analysis.facts.stacks.thread_sample import ThreadSample
from postmortem.analysis.facts.stacks.threads import RankSamples, main_thread
from postmortem.knowledge import python, torch_xla
from postmortem.knowledge.acts import Act
from postmortem.model.clock import Time
from postmortem.model.events import GAVE_UP, Failure
from postmortem.model.facts import Actor, Basis, Doing, FrameValues, Observation
from postmortem.model.job import Process, Rank, Sample
from postmortem.model.progress import TrainerState
from postmortem.model.stacks import Thread

_ENDED = ("Z", "X")
_STOPPED = ("T", "t")
_NOWHERE = ("finished", "gone", "idle")
_NOT_SEEN = Observation(Activity.of(Act.NOT_SEEN), None, is_waiting=False, thread=None)


def doing_of(samples: RankSamples, outline: JobOutline) -> Doing:
    last, process = samples.last, samples.rank.process
    on_stack = activity_of(last, outline.code, outline.runtime.is_lazy)
    activity = _of_process(samples, on_stack) or _of_task(samples, on_stack) or on_stack
    is_moving = motion.is_moving(samples, on_stack, outline.code)
    blocker = None
    if activity.state not in ("stopped", "gone") and (effect := gil_effect(samples, activity, outline.code)):
        (activity, blocker), is_moving = effect, False
    caller = _waiting_main_thread(samples)
    doing = Doing(
        samples.actor,
        _basis(last, process),
        activity,
        last.python,
        last.native,
        location=None if activity.state in _NOWHERE else location_of(last.frames or last.native_frames),
        numbers=motion.FrameNumbers(last),
        awaited_from=caller.frames if caller else (),
        variables=_variables(last, caller),
        on=blocker,
        collective_under_way=_collective_under_way(process) if activity.may_wait_for_peers else "",
        task=last.task,
        task_source=last.sample.state.source if last.sample.state else None,
        is_alive=_was_seen_alive(process),
        is_moving=is_moving,
        is_working=work.is_working(samples, activity, is_moving, outline.code),
        is_in_a_long_call=not is_moving and work.is_in_a_long_call(samples, activity, outline.code),
        history=tuple([_observe(thread, outline) for thread in samples.history]),
        seconds=motion.span(samples.history),
    )
    return _at_its_exception(doing, samples.rank) if activity.act in (Act.RAISED, Act.TIMED_OUT) else doing


def has_no_threads(rank: Rank) -> bool:
    """Whether there is nothing of it but a log, or one dump of its recorder."""
    samples = rank.process.samples
    if len(samples) > 1 or rank.process.status == "gone" or rank.raised or rank.result:
        return False
    progress = samples[0].progress if samples else []
    return not samples or (samples[0] == Sample(progress=progress) and not any(each.phase for each in progress))


def seen_in_a_dump(actor: Actor, rank: Rank) -> Doing:
    """What `doing_of` would give for such a rank."""
    source = rank.process.source
    basis = Basis(source, Time(source.file, source.line), is_sampled=True)
    return Doing(actor, basis, _NOT_SEEN.activity, history=(_NOT_SEEN,))


def _basis(last: ThreadSample, process: Process) -> Basis:
    source = last.source or process.source
    if last.sample.capture is None:
        return Basis(source, Time(source.file, source.line), is_sampled=True)
    return Basis(source, Time(seconds=last.sample.time, is_exact=True, host=process.who.host), is_sampled=True)


def _waiting_main_thread(samples: RankSamples) -> ThreadSample | None:
    """Where the rank's work is done by another thread, whose future or end the main one waits for."""
    last = samples.last
    if samples.rank.replica is not None or len(last.sample.python) < 2 or not started_as_thread(last.frames):
        return None
    main = main_thread(samples.rank.process, last.sample)
    activity = activity_in(main.frames)
    return main if activity and activity.act is Act.THREAD else None


def _variables(own: ThreadSample, caller: ThreadSample | None) -> FrameValues | None:
    stored = own.sample.variables
    if stored is None:
        return None
    threads = filter(None, (own, caller))
    keys = [(each.python and each.python.pthread) or (each.task and each.task.pthread) or 0 for each in threads]
    if not any(key in stored.values or key in stored.trainers for key in keys):
        return None
    by_function = {function: values for key in keys for function, values in stored.values.get(key, {}).items()}
    return FrameValues(stored.source, by_function, stored.trainers.get(keys[-1], TrainerState()))


def _at_its_exception(doing: Doing, rank: Rank) -> Doing:
    """A rank that has raised no longer stands where it did."""
    if rank.raised is None:
        return doing
    frames, source = rank.raised.frames, rank.raised.source
    basis = replace(doing.basis, source=source, lines=(rank.raised.text,))
    return replace(
        doing,
        basis=basis,
        python=Thread("python", frames, source),
        location=location_of(frames),
        numbers={},
        variables=None,
    )


def _observe(thread: ThreadSample, outline: JobOutline) -> Observation:
    activity = activity_of(thread, outline.code, outline.runtime.is_lazy)
    is_parked = activity.may_wait_for_peers and activity.state not in ("unknown", "running") and not thread.is_on_cpu
    is_spinning = activity.may_wait_for_peers and thread.is_on_cpu and _has_work_on_gpu(thread.sample)
    return Observation(
        activity,
        location_of(thread.frames),
        is_waiting=activity.state == "in-collective" or is_parked or is_spinning,
        thread=(thread.native or thread.python) if activity.act is Act.COMPILING else thread.python,
        has_native_stack=thread.native is not None,
    )


def _has_work_on_gpu(sample: Sample) -> bool:
    groups = (group for progress in sample.progress for group in progress.groups)
    return any(group.has_work_on_device for group in groups)


def _of_process(samples: RankSamples, on_stack: Activity) -> Activity | None:
    """What the kernel's state of the process says."""
    states = [thread.sample.state for thread in samples.history if thread.sample.state]
    letter = states[-1].state[:1] if states else ""
    if samples.rank.process.status == "gone" or (letter in _ENDED and not samples.last.frames):
        return Activity.of(Act.GONE)
    if letter in _STOPPED and all(state.state[:1] in _STOPPED for state in states[-2:]):
        tracer = states[-1].tracer
        return Activity.of(Act.TRACED, target=str(tracer)) if tracer else Activity.of(Act.STOPPED)
    if letter == "D" and on_stack.act is Act.NOT_SEEN:
        return Activity.of(Act.UNINTERRUPTIBLE)
    return None


def _of_task(samples: RankSamples, on_stack: Activity) -> Activity | None:
    """Whether the rank's function has ended, and how."""
    rank = samples.rank
    if isinstance(rank.raised, GAVE_UP):
        return Activity.of(Act.TIMED_OUT)
    if isinstance(rank.raised, Failure):
        return Activity.of(Act.RAISED)
    if rank.result:
        return Activity.of(Act.RETURNED)
    if _has_left_pool(rank, samples.last):
        return Activity.of(Act.LEFT_POOL)
    destroyed = any(progress.phase == "destroyed" for progress in samples.last.sample.progress)
    return on_stack._replace(state="exiting") if destroyed and not on_stack.may_wait_for_peers else None


def _has_left_pool(rank: Rank, thread: ThreadSample) -> bool:
    """Whether it is a worker of torch_xla's pools that has no task any more."""
    if rank.replica is not None:
        return bool(thread.sample.python) and not holds(thread.frames, torch_xla.REPLICA)
    waits_for_task = holds(thread.frames, python.POOL_WORKER) and "get" in map(last_name, thread.frames)
    return waits_for_task and not holds(thread.frames, torch_xla.POOL_OWNER)


def _collective_under_way(process: Process) -> str:
    for thread in process.native_threads:
        activity = read_native(thread.frames)
        if activity and activity.state == "in-collective" and activity.name:
            return activity.name
    return ""


def _was_seen_alive(process: Process) -> bool:
    if not process.samples or process.status != "seen" or process.fatal_signal:
        return False
    last = process.samples[-1]
    is_zombie = last.state is not None and last.state.state[:1] in _ENDED
    return bool(last.python or last.native) and not is_zombie
