"""What one thread is doing at one moment, from its Python frames, native frames, system call and line of source."""

from functools import lru_cache

from postmortem.activity.blocks import Code, enclosing, source_line
from postmortem.activity.classify import (
    Activity,
    PythonCalls,
    is_in_coordinator,
    native_call,
    read_native,
    read_python,
    within_context,
)
from postmortem.activity.frames import Frame, Stack, holds
from postmortem.activity.ownership import user_indexes
from postmortem.analysis.facts.stacks.thread_sample import ThreadSample
from postmortem.knowledge import nccl, python, torch_xla
from postmortem.knowledge.acts import Act
from postmortem.model.system import Task

_SCRIPT_ROOTS = ("<module>", "_run_module_as_main")
_LINES_OF_A_POLL = 8


def activity_of(thread: ThreadSample, code: Code, is_lazy: bool) -> Activity:
    """`is_lazy`: whether any line of this job may block on its device, as under XLA."""
    if is_lazy not in thread.activities:
        thread.activities[is_lazy] = _activity_of(thread, code, is_lazy)
    return thread.activities[is_lazy]


def _activity_of(thread: ThreadSample, code: Code, is_lazy: bool) -> Activity:
    calls = read_python(thread.frames)
    inner = _innermost_call(thread, calls) or _bare_line(thread, code, is_lazy)
    if inner.act is Act.THREAD_LOCK and not thread.frames and _is_python_lock(thread.native_frames):
        inner = Activity.of(Act.ANY_PYTHON_WAIT)
    if inner.act is Act.SLEEPING and thread.frames:
        inner = _polled_for(thread.frames[0], code) or inner
    context = calls.context or _exit_context(thread)
    if context and context.act is Act.BATCH and inner.state == "waiting-for-io" and _is_on_users_line(thread):
        return inner._replace(state=context.state)
    return in_view_of_a_fork(within_context(inner, context) or inner, thread)


def in_view_of_a_fork(activity: Activity, thread: ThreadSample) -> Activity:
    """A compile keeps some thread on the CPU. In a forked child it waits for threads that stayed with the parent."""
    is_forked = activity.act is Act.COMPILING and holds(thread.frames, python.FORK)
    if not is_forked or holds(thread.frames, torch_xla.REPLICA):  # its pool forks before the runtime starts
        return activity
    tasks = thread.sample.state.tasks if thread.sample.state else ()
    is_idle = all(task.state == "S" for task in tasks) if tasks else thread.python and thread.python.active is False
    return Activity.of(Act.COMPILE_AFTER_FORK) if is_idle else activity


def _is_on_users_line(thread: ThreadSample) -> bool:
    return user_indexes(thread.frames)[:1] == (0,)


def _innermost_call(thread: ThreadSample, calls: PythonCalls) -> Activity | None:
    native = read_native(thread.native_frames)
    if native and native.act is Act.COMPILING:
        return native
    if calls.call and calls.call.state == "in-collective":
        return calls.call
    if native and native.may_wait_for_peers:
        return calls.call if calls.call and calls.call.state == native.state else native
    return _own_call(calls, _system_call(thread.task)) or native


def _own_call(calls: PythonCalls, system_call: Activity | None) -> Activity | None:
    """The kernel knows which file it is, and the library what for."""
    if system_call is None:
        return calls.call or calls.primitive
    if calls.call:
        names_a_file = system_call.state == "waiting-for-io" and system_call.target
        return system_call if names_a_file and calls.call.state != "waiting-for-data" else calls.call
    return calls.primitive if calls.primitive and calls.primitive.state != system_call.state else system_call


def _system_call(task: Task | None) -> Activity | None:
    if task is None or task.state == "R":
        return None
    if task.sleeping:
        return Activity.of(Act.SLEEPING)
    if task.syscall in python.SYSTEM_CALLS:
        return Activity.of(python.SYSTEM_CALLS[task.syscall], target=task.target or "")
    if task.state == "D" and task.syscall != "ioctl":
        return Activity.of(Act.UNINTERRUPTIBLE, target=task.target or "")
    return None


def _is_python_lock(stack: Stack) -> bool:
    """Python builds its events, queues and joins on the same lock, so that only Python frames tell them apart."""
    return any(frame.function.startswith(python.LOCK_FUNCTIONS) for frame in native_call(stack))


def _polled_for(top: Frame, code: Code) -> Activity | None:
    """What a sleep is for, where its loop asks whether a handle is done, or tries a file lock without blocking."""
    blocks = enclosing(top, code)
    if any(map(python.HANDLE_WAIT.search, (source_line(top, code), *(header.text for header in blocks[-1:])))):
        return Activity.of(Act.COLLECTIVE)
    loops = [header for header in blocks if header.is_loop]
    line = top.line or 0
    body = range(max(loops[-1].line, line - _LINES_OF_A_POLL), line) if loops else ()
    tries_lock = any("LOCK_NB" in source_line(top._replace(line=number), code) for number in body)
    return Activity.of(Act.FILE_LOCK) if tries_lock else None


@lru_cache(maxsize=1 << 14)
def _is_finalizing(stack: Stack) -> bool:
    return any(python.FINALIZATION.match(frame.function) for frame in stack)


def _exit_context(thread: ThreadSample) -> Activity | None:
    if _is_finalizing(thread.native_frames):
        native = read_native(thread.native_frames)
        return native if native and native.state == "exiting" else Activity.of(Act.EXIT_HOOK)
    # A paste may be cut short, but our own stack of the main thread starts at the script for as long as that runs.
    is_our_main = thread.sample.capture is not None and thread.python and thread.python.name == "MainThread"
    if is_our_main and thread.frames and thread.frames[-1].function not in _SCRIPT_ROOTS:
        return Activity.of(Act.EXIT_HOOK)
    return None


def _bare_line(thread: ThreadSample, code: Code, is_lazy: bool) -> Activity:
    """A thread in none of the calls that we know."""
    if not thread.python and not thread.native:
        return Activity.of(Act.NOT_SEEN)
    line = source_line(thread.frames[0], code) if thread.frames else ""
    if act := _act_on_line(thread, line):
        return Activity.of(act)
    in_driver = any(nccl.DRIVER_LIBRARY.search(frame.file or "") for frame in native_call(thread.native_frames))
    if thread.is_on_cpu:
        # A wait for a GPU spins, so that a thread on the CPU is only plainly at work if it is seen to be.
        is_at_work = (thread.owns_gil or thread.native is not None) and not in_driver
        return Activity.of(Act.RUNNING)._replace(may_wait_for_peers=not is_at_work)
    if in_driver:
        return Activity.of(Act.BLOCKED)._replace(may_wait_for_peers=True)
    return _blocked(thread, line, is_lazy)


def _act_on_line(thread: ThreadSample, line: str) -> Act | None:
    if thread.owns_gil and thread.is_on_cpu:
        return None
    acts = (act for pattern, act in python.SOURCE_LINES if pattern.search(line))
    # A native stack would have shown a wait for the device.
    return next((act for act in acts if not (thread.native and act is Act.READING_RESULT)), None)


def _blocked(thread: ThreadSample, line: str, is_lazy: bool) -> Activity:
    task = thread.task if _is_on_users_line(thread) else None
    if task and task.syscall in python.POLLS:
        return Activity.of(Act.POLLING, target=task.target or "")
    if task and task.syscall == "futex" and is_lazy and not thread.native:
        return Activity.of(Act.DEVICE)
    # Nothing of torch's blocks on a bare line but a handle's wait(), which the source or gdb would have shown.
    is_idle = bool(thread.frames and thread.python and thread.python.active is False)
    may_wait = not is_idle or is_lazy or bool(python.HANDLE_WAIT.search(line)) or is_in_coordinator(thread.frames[0])
    return Activity.of(Act.BLOCKED)._replace(may_wait_for_peers=may_wait)
