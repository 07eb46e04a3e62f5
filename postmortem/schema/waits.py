"""The parts of `memory.json` that tell which thread or task waits for which.

What is awaited, and what is given, is named by a key:

    ray:HEX        the result of a Ray task, by the task's id
    placement      a Ray placement group
    thread:N       the end of a thread, by its pthread id
    0x7f...        a future, a task or a lock of the same process, by its address
"""

from __future__ import annotations

from typing import TypedDict

RAY_TASK, THREAD, PLACEMENT = "ray:", "thread:", "placement"


def actor_of(key: str) -> str | None:
    """A Ray task's id ends with its actor's, and that with its job's. None for a task that is no actor's."""
    actor = key[len(RAY_TASK) + 16 :]
    return None if actor.startswith("f" * 24) else actor


class StoredRay(TypedDict, total=False):
    is_driver: bool
    job: str
    actor: str
    """Its id."""
    actor_class: str


class StoredThread(TypedDict):
    pthread: int
    awaits: list[str]
    gives: list[str]


class StoredTask(TypedDict, total=False):
    """One of asyncio's."""

    key: str
    name: str
    stack: int
    """An index into `task_stacks`."""
    numbers: dict[str, dict[str, int]]
    """By the index of a frame of the job's own."""
    state: int
    """A checksum of what it holds and awaits. Where it changes, the task has run."""
    awaits: list[str]
    gives: list[str]
    loop_thread: int
    """The pthread id of the thread that is running a task of its loop, so that no other can run."""
    exception: str
    """What it died of, where nobody has retrieved that."""
