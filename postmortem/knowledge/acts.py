"""The things that a thread can be doing. `State` is the coarse form that the report's JSON gives."""

from __future__ import annotations

import enum
from typing import Literal

State = Literal[
    "in-collective",  # in a collective, a send or a receive
    "waiting-for-device",  # at a sync point, where an earlier collective would hold it
    "waiting-for-data",
    "waiting-for-io",
    "waiting-for-lock",
    "waiting",  # blocked, on we cannot tell what
    "sleeping",
    "idle",  # it has been given nothing to do
    "compiling",
    "running",
    "starting",
    "exiting",
    "finished",
    "failed",
    "stopped",
    "gone",
    "unknown",
]


class Act(enum.Enum):
    """Each has a state below, and a phrase in `wording/activities.py`."""

    __hash__ = object.__hash__  # An enum's own is written in Python, and this one is hashed for each rank.

    COLLECTIVE = enum.auto()
    SEND_OR_RECEIVE = enum.auto()
    TIMED_OUT = enum.auto()
    DEVICE = enum.auto()
    READING_RESULT = enum.auto()
    GIL_OF_ANOTHER_CORE = enum.auto()

    BATCH = enum.auto()
    EMPTY_QUEUE = enum.auto()
    STOPPING_LOADER = enum.auto()

    FILE_LOCK = enum.auto()
    SAVING = enum.auto()
    OPENING = enum.auto()
    READING = enum.auto()
    WRITING = enum.auto()
    FILE = enum.auto()
    POLLING = enum.auto()
    NETWORK = enum.auto()
    PIPE = enum.auto()
    UNINTERRUPTIBLE = enum.auto()

    THREAD_LOCK = enum.auto()
    GIL = enum.auto()
    COMPILE_AFTER_FORK = enum.auto()
    LOCK_AFTER_FORK = enum.auto()

    THREAD = enum.auto()
    CHILD_PROCESS = enum.auto()
    EVENT = enum.auto()
    FULL_QUEUE = enum.auto()
    ANY_PYTHON_WAIT = enum.auto()
    BLOCKED = enum.auto()

    RESULT = enum.auto()
    EVENT_LOOP = enum.auto()
    FUTURE = enum.auto()
    NO_CALL = enum.auto()
    SERVING = enum.auto()

    SLEEPING = enum.auto()
    COMPILING = enum.auto()
    RUNNING = enum.auto()

    JOINING = enum.auto()
    LEAVING = enum.auto()
    EXIT_HOOK = enum.auto()
    THREADS_AT_EXIT = enum.auto()
    CHILDREN_AT_EXIT = enum.auto()

    RETURNED = enum.auto()
    LEFT_POOL = enum.auto()
    ENDED_IN_ORDER = enum.auto()
    RAISED = enum.auto()
    DIED = enum.auto()
    GONE = enum.auto()

    STOPPED = enum.auto()
    TRACED = enum.auto()
    BREAKPOINT = enum.auto()

    IN_NO_COLLECTIVE = enum.auto()
    NOT_SEEN = enum.auto()


_ACTS: dict[State, tuple[Act, ...]] = {
    "in-collective": (Act.COLLECTIVE, Act.SEND_OR_RECEIVE, Act.TIMED_OUT),
    "waiting-for-device": (Act.DEVICE, Act.READING_RESULT, Act.GIL_OF_ANOTHER_CORE),
    "waiting-for-data": (Act.BATCH, Act.EMPTY_QUEUE, Act.STOPPING_LOADER),
    "waiting-for-io": (
        *(Act.FILE_LOCK, Act.SAVING, Act.OPENING, Act.READING, Act.WRITING, Act.FILE),
        *(Act.POLLING, Act.NETWORK, Act.PIPE, Act.UNINTERRUPTIBLE),
    ),
    "waiting-for-lock": (Act.THREAD_LOCK, Act.GIL, Act.COMPILE_AFTER_FORK, Act.LOCK_AFTER_FORK),
    "waiting": (
        *(Act.THREAD, Act.CHILD_PROCESS, Act.EVENT, Act.FULL_QUEUE, Act.ANY_PYTHON_WAIT, Act.BLOCKED),
        *(Act.RESULT, Act.EVENT_LOOP, Act.FUTURE),
    ),
    "idle": (Act.NO_CALL, Act.SERVING),
    "sleeping": (Act.SLEEPING,),
    "compiling": (Act.COMPILING,),
    "running": (Act.RUNNING,),
    "starting": (Act.JOINING,),
    "exiting": (Act.LEAVING, Act.EXIT_HOOK, Act.THREADS_AT_EXIT, Act.CHILDREN_AT_EXIT),
    "finished": (Act.RETURNED, Act.LEFT_POOL, Act.ENDED_IN_ORDER),
    "failed": (Act.RAISED, Act.DIED),
    "gone": (Act.GONE,),
    "stopped": (Act.STOPPED, Act.TRACED, Act.BREAKPOINT),
    "unknown": (Act.IN_NO_COLLECTIVE, Act.NOT_SEEN),
}
STATE_OF: dict[Act, State] = {act: state for state, acts in _ACTS.items() for act in acts}

WAITS_FOR_PEERS = frozenset((*_ACTS["in-collective"], *_ACTS["waiting-for-device"], Act.JOINING, Act.LEAVING))
"""These end only when the other ranks do their part."""

UNCLEAR = frozenset((Act.ANY_PYTHON_WAIT, *_ACTS["unknown"]))
"""These may hide a wait for the other ranks."""
