"""What a stack says that its thread is doing."""

from __future__ import annotations

import re
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from ..knowledge import FRAMEWORKS, libraries, python, torch, torch_xla
from ..knowledge.acts import STATE_OF, UNCLEAR, WAITS_FOR_PEERS, Act, State
from ..knowledge.framework import Call, Delegation, NativeCall, Reach
from .frames import Frame, Stack, holds, last_name
from .ownership import find_function, inside_users_call, library_path, package_of, user_indexes


class Activity(NamedTuple):
    act: Act
    state: State
    """That of `act`, unless more is known: a read on behalf of a loader is a wait for data."""
    may_wait_for_peers: bool
    """False where it is certainly no wait for the other ranks."""
    name: str = ""
    """The call or the operation, as users spell it."""
    target: str = ""
    """What it waits on: a path, a pipe, a socket."""

    @staticmethod
    def of(act: Act, name: str = "", target: str = "") -> Activity:
        return _activity(act, name, target)

    @property
    def is_at_sync_point(self) -> bool:
        """Whether it is in a collective, or where an earlier collective would hold it."""
        return self.state in ("in-collective", "waiting-for-device")


@lru_cache(maxsize=1024)
def _activity(act: Act, name: str, target: str) -> Activity:
    return Activity(act, STATE_OF[act], act in WAITS_FOR_PEERS or act in UNCLEAR, name, target)


class PythonCalls(NamedTuple):
    """The calls that we know on a Python stack, by the reach of their rows."""

    context: Activity | None
    call: Activity | None
    primitive: Activity | None


_CALLS = tuple(row for framework in FRAMEWORKS for row in framework.calls)
_BACKGROUND = tuple(row for framework in FRAMEWORKS for row in framework.background)
_PREPARING = tuple(row for framework in FRAMEWORKS for row in framework.preparing)
_COMPUTING = tuple(row for framework in FRAMEWORKS for row in framework.computing)
_IDLE_LOOPS = tuple(row for framework in FRAMEWORKS for row in framework.idle_loops)
_CALL_ENTRIES = tuple(row for framework in FRAMEWORKS for row in framework.call_entries)
_DELEGATIONS = tuple(row for framework in FRAMEWORKS for row in framework.delegations)
_COORDINATORS = frozenset(name for framework in FRAMEWORKS if framework.coordinates for name in framework.packages)
_RUNTIMES = frozenset(framework.runtime.name for framework in FRAMEWORKS if framework.runtime)

# A native stack holds several calls that we know, as a collective waits on a lock. The purpose beats the means.
_NATIVE_STATES = (
    *("compiling", "starting", "exiting", "in-collective", "waiting-for-device"),
    *("waiting-for-lock", "sleeping", "waiting-for-io"),
)


def _native_precedence(row: NativeCall) -> tuple[int, bool]:
    return _NATIVE_STATES.index(STATE_OF[row.act]), not row.name


_NATIVE_CALLS = sorted((row for framework in FRAMEWORKS for row in framework.native_calls), key=_native_precedence)


@lru_cache(maxsize=1 << 14)
def known_call(frame: Frame) -> Call | None:
    path, name = library_path(frame.file), last_name(frame)
    if frame.native or not path:
        return None
    return next((row for row in _CALLS if path.startswith(row.path) and re.fullmatch(row.functions, name)), None)


@lru_cache(maxsize=1 << 14)
def read_python(stack: Stack) -> PythonCalls:
    inner = inside_users_call(stack)
    contexts = _activities(stack, "anywhere")
    calls = _activities(inner, "call")
    # Of the calls that are alike, the outermost is the one that the user would name.
    call = next((each for each in reversed(calls) if each.state == calls[0].state), None)
    call = call or idle_loop_in(stack) or (Activity.of(Act.RESULT) if delegation_in(stack) else None)
    return PythonCalls(contexts[0] if contexts else None, call, _primitive(inner))


@lru_cache(maxsize=1 << 14)
def idle_loop_in(stack: Stack) -> Activity | None:
    """Whether it is in a loop that waits for work, though perhaps in a collective of that loop's."""
    frames = [frame for frame in inside_users_call(stack) if not frame.native]
    for callee, frame in zip((None, *frames), frames):
        path, name = library_path(frame.file) or "", last_name(frame)
        for row in _IDLE_LOOPS:
            is_in_loop = path.startswith(row.path) and re.fullmatch(row.functions, name)
            if is_in_loop and (callee is None or re.fullmatch(row.callees, last_name(callee))):
                return Activity.of(row.act)
    return None


def runs_a_call(stack: Stack) -> bool:
    """Whether a thread or a task works on what another process has sent."""
    return holds(stack, *_CALL_ENTRIES)


@lru_cache(maxsize=1 << 12)
def delegation_in(stack: Stack) -> Delegation | None:
    inner = inside_users_call(stack)
    return next((row for frame in inner for row in _DELEGATIONS if find_function(frame, [row.caller])), None)


def _activities(stack: Stack, reach: Reach) -> list[Activity]:
    rows = ((frame, known_call(frame)) for frame in stack)
    return [
        Activity.of(row.act, row.name.format(last_name(frame))) for frame, row in rows if row and row.reach == reach
    ]


def _primitive(inner: Stack) -> Activity | None:
    primitives = _activities(inner, "primitive")
    own_waits = [each for each in primitives if not each.may_wait_for_peers]
    if not primitives:
        return None
    outermost = (own_waits or primitives)[-1]
    if outermost.state != "waiting-for-io" and any(map(is_in_coordinator, inner)):
        return outermost._replace(may_wait_for_peers=True)
    return outermost


@lru_cache(maxsize=1 << 14)
def activity_in(stack: Stack) -> Activity | None:
    """What a Python stack shows by itself; None where it is in no call that we know."""
    calls = read_python(stack)
    return within_context(calls.call or calls.primitive, calls.context)


def within_context(inner: Activity | None, context: Activity | None) -> Activity | None:
    """A thread's activity, given its innermost call and a phase that it is in, such as loading a batch."""
    if context is None or inner is None:
        return context or inner
    if context.state == "waiting-for-data" and inner.state == "in-collective":
        return inner
    if context.state == "exiting" and inner.is_at_sync_point:
        return context._replace(may_wait_for_peers=True)
    return context


@lru_cache(maxsize=1 << 14)
def native_call(stack: Stack) -> Stack:
    """The native frames inside the innermost Python call."""
    return tuple(takewhile(lambda frame: not python.EVALUATION.match(frame.function), stack))


@lru_cache(maxsize=1 << 14)
def read_native(stack: Stack) -> Activity | None:
    names = [frame.function.partition("@")[0] for frame in native_call(stack)]
    for row in _NATIVE_CALLS:
        if any(map(re.compile(row.pattern).search, names)):
            return Activity.of(row.act, row.name)
    return None


def is_in_coordinator(frame: Frame) -> bool:
    return package_of(frame) in _COORDINATORS


@lru_cache(maxsize=1 << 12)
def is_in_runtime(stack: Stack) -> bool:
    """Whether a thread works in torch, torch_xla or JAX, and not in one of their background threads."""
    return any(package_of(frame) in _RUNTIMES and not find_function(frame, _BACKGROUND) for frame in stack)


@lru_cache(maxsize=1 << 12)
def is_preparing(stack: Stack) -> bool:
    """Whether a thread imports or compiles, which ends by itself."""
    return any(find_function(frame, _PREPARING) for frame in stack)


@lru_cache(maxsize=1 << 12)
def is_computing(stack: Stack) -> bool:
    """Whether a thread runs a model, an optimizer, or the packing of a file."""
    return any(find_function(frame, _COMPUTING) for frame in stack)


def started_as_thread(stack: Stack) -> bool:
    return not stack or last_name(stack[-1]) == python.THREAD_START


@lru_cache(maxsize=1 << 14)
def is_background(stack: Stack) -> bool:
    """Whether a Python stack is that of a library's own thread, or of a pool's worker with nothing to do."""
    inner = inside_users_call(stack)
    if any(find_function(frame, _BACKGROUND) for frame in inner):
        return True
    if holds(inner, torch.LOADER_WORKER, python.POOL_WORKER):
        return "get" in map(last_name, inner)
    if holds(inner, torch_xla.LOADER_THREAD):
        return "put" in map(last_name, inner)
    return not user_indexes(stack) and started_as_thread(stack) and not is_in_runtime(stack)


def is_idle_native(stack: Stack) -> bool:
    """Whether a native stack is that of a thread with nothing to do."""
    activity = read_native(stack)
    if activity and (activity.may_wait_for_peers or activity.act is Act.COMPILING):
        return False
    names = [frame.function for frame in stack]
    if not names or any(map(libraries.IDLE_PRIMITIVE.search, names[:3])):
        return True
    return any(map(libraries.IDLE_FRAME.search, names[:4]))
