"""What each thread and each of asyncio's tasks waits for, and what it is to give. `schema/waits.py` has the keys."""

from __future__ import annotations

import zlib
from contextlib import suppress
from itertools import islice
from typing import Iterable, Iterator

from postmortem.activity.ownership import is_users_file, library_path
from postmortem.probe.memory import coroutines, failures, ray
from postmortem.probe.memory.frames import LiveFrame, Stack
from postmortem.probe.memory.futures import Futures
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.memory.space import Unreadable
from postmortem.probe.secrets import says_secret, scrub
from postmortem.schema.memory import Reading, StoredFrame
from postmortem.schema.waits import THREAD, StoredTask, StoredThread

MOST_TASKS = 4000
_MOST_HELD = 256
_DEEPEST_CHAIN = 8
_LOCKS = ("Lock", "Semaphore", "BoundedSemaphore")
_AWAITED = {
    ("asyncio/tasks.py", "_wait"): "fs",
    ("asyncio/tasks.py", "wait_for"): "fut",
    ("asyncio/tasks.py", "_cancel_and_wait"): "fut",
    ("asyncio/tasks.py", "_wait_for_one"): "self._todo",
    ("asyncio/tasks.py", "as_completed"): "todo",
    ("asyncio/taskgroups.py", "__aexit__"): "self._tasks",
    ("asyncio/taskgroups.py", "_aexit"): "self._tasks",
    ("asyncio/base_events.py", "run_until_complete"): "future",
    ("asyncio/runners.py", "run"): "task main",
    ("uvloop/__init__.py", "run"): "main",
    ("concurrent/futures/_base.py", "result"): "self",
    ("concurrent/futures/_base.py", "wait"): "not_done",
    ("concurrent/futures/_base.py", "as_completed"): "pending",
}
"""By a function that waits: the variables that hold what for."""


def read(python: Interpreter, stacks: list[Stack], secrets: set[str]) -> Reading:
    """Empty for a process that has neither Ray nor a task."""
    reader = _Reader(python, stacks, secrets)
    tasks, part = reader.tasks(), ray.describe(python)
    if not tasks and not part:
        return {}
    return {"ray": part, "threads": reader.threads(), "tasks": tasks, "task_stacks": reader.task_stacks}


def _key(obj: int) -> str:
    return hex(obj)


class _Reader:
    def __init__(self, python: Interpreter, stacks: list[Stack], secrets: set[str]) -> None:
        self.task_stacks: list[list[StoredFrame]] = []
        self._python, self._stacks, self._secrets = python, stacks, secrets
        self._futures = Futures(python)
        self._stack_indexes: dict[tuple[tuple[int, int], ...], int] = {}
        self._running = {frame.address: stack.pthread for stack in stacks for frame in stack.frames}
        self._task_of_frame: dict[int, int] = {}
        self._busy_loops: dict[int, int] = {}
        self._ray_calls = ray.async_calls(python)
        self._searched: set[int] = set()

    def tasks(self) -> list[StoredTask]:
        """Those that are pending, and those that have died unnoticed."""
        if self._python.layout.minor < coroutines.OLDEST_MINOR:
            return []
        waiting = list(islice(self._futures.registered(), 4 * MOST_TASKS))
        stored: dict[int, StoredTask] = {}
        seen = set(waiting)
        for task in waiting:
            with suppress(Unreadable):  # it has ended meanwhile
                row, frames = self._task(task)
                if row:
                    stored[task] = row
                found = set(self._tasks_held_by(frames)) - seen
                seen |= found
                waiting += found
            if len(stored) >= MOST_TASKS:
                break
        for task, row in stored.items():
            if pthread := self._busy_loops.get(self._futures.loop(task)):
                row["loop_thread"] = pthread
        return list(stored.values())

    def _task(self, task: int) -> tuple[StoredTask | None, list[LiveFrame]]:
        name, coroutine, waiter = self._futures.parts(task)
        row: StoredTask = {"key": _key(task), "name": scrub(name, self._secrets)}
        if self._futures.is_done(task):
            return self._with_failure(row, self._futures.unretrieved(task)), []
        frames = coroutines.stack_of(self._python, coroutine)
        for frame in frames:
            self._task_of_frame[frame.address] = task
            if frame.address in self._running:
                self._busy_loops[self._futures.loop(task)] = self._running[frame.address]
        own = {index: frame.variables() for index, frame in enumerate(frames) if is_users_file(frame.file)}
        row["stack"] = self._index_of(frames)
        row["numbers"] = {str(index): self._numbers(variables) for index, variables in own.items()}
        row["state"] = zlib.crc32(repr((waiter, own, self._puts(frames))).encode())
        row["awaits"] = self._awaited_in(self._with_its_iterator(frames)) or list(self._keys_behind(waiter))
        row["gives"] = [*self._futures_of(task), *self._locks_held(frames)]
        return row, frames

    def _with_failure(self, row: StoredTask, exception: int) -> StoredTask | None:
        if not exception:
            return None
        failure = failures.describe(self._python, exception, self._secrets)
        self.task_stacks.append(failure["frames"])
        row["stack"], row["exception"] = len(self.task_stacks) - 1, failure["exception"]
        return row

    def _index_of(self, frames: list[LiveFrame]) -> int:
        """Thousands of tasks may share one stack."""
        positions = tuple((frame.code, frame.offset) for frame in frames)
        if positions not in self._stack_indexes:
            self._stack_indexes[positions] = len(self.task_stacks)
            self.task_stacks.append([frame.stored(frame.line) for frame in frames])
        return self._stack_indexes[positions]

    def _numbers(self, variables: dict[str, int]) -> dict[str, int]:
        numbers = ((name, self._python.integer(value)) for name, value in variables.items())
        return {name: number for name, number in numbers if number is not None and not says_secret(name)}

    def _puts(self, frames: list[LiveFrame]) -> int | None:
        """Of the queue that it waits on. A new future may well have the address of the last."""
        queue = frames[0].variable("self") if frames else 0
        return self._python.integer(self._python.attribute(queue, "_unfinished_tasks"))

    def _tasks_held_by(self, frames: list[LiveFrame]) -> Iterator[int]:
        """In the variables of the job's own frames, or in their attributes, or in a list that one of those holds."""
        python = self._python
        if python.layout.minor < 14:
            return
        held = {value for frame in frames if is_users_file(frame.file) for value in frame.variables().values()}
        if frames and not self._searched:
            held.update(python.members(python.module_dict(python.module("__main__"))))
        for obj in held - self._searched:
            self._searched.add(obj)
            inner = [] if python.type_name(obj) == "module" else [value for _, value in python.attributes(obj)]
            for each in (obj, *inner[:_MOST_HELD]):
                is_small = python.space.word(each + 16) <= _MOST_HELD
                yield from filter(self._futures.is_task, (each, *(python.members(each) if is_small else ())))

    def _futures_of(self, task: int) -> Iterator[str]:
        """Those of other threads, which `run_coroutine_threadsafe` has tied to it."""
        for future in self._futures.chained_to(task):
            if self._python.attribute(future, "_condition"):
                yield self._ray_calls.get(future, _key(future))

    def _locks_held(self, frames: list[LiveFrame]) -> Iterator[str]:
        """`async with` keeps its lock's `__aexit__` among the operands, also while it still waits for the lock."""
        python = self._python
        awaited = self._lock_awaited(frames)
        for frame in (frame for frame in frames if is_users_file(frame.file)):
            for operand in coroutines.operands(frame):
                owner = python.space.word(operand + 24) if python.type_name(operand) == "method" else operand
                if python.type_name(owner) in _LOCKS and owner != awaited:
                    yield _key(owner)

    def _lock_awaited(self, frames: list[LiveFrame]) -> int:
        is_waiting = frames and frames[0].function == "acquire" and frames[0].file.endswith("asyncio/locks.py")
        return frames[0].variable("self") if is_waiting else 0

    def _with_its_iterator(self, frames: list[LiveFrame]) -> list[LiveFrame]:
        """Up to 3.12, `as_completed` is a generator that the `for` loop holds, and only that knows its tasks."""
        index = next((index for index, frame in enumerate(frames[:-1], 1) if frame.function == "_wait_for_one"), 0)
        held = coroutines.operands(frames[index]) if index else []
        return [
            *frames[:index],
            *filter(None, (coroutines.frame_of(self._python, each) for each in held)),
            *frames[index:],
        ]

    def _awaited_in(self, frames: list[LiveFrame]) -> list[str]:
        """By the innermost call that says, within the innermost frame of the job's own."""
        if lock := self._lock_awaited(frames):
            return [_key(lock)]
        for frame in frames:
            path = library_path(frame.file)
            if path is None:
                break
            keys = ray.awaited_in(frame) or self._keys_in(frame, _AWAITED.get((path, frame.function), "").split())
            if keys:
                return list(dict.fromkeys(keys))
            if (path, frame.function) == ("threading.py", "join"):
                pthread = self._python.integer(self._python.attribute(frame.variable("self"), "_ident"))
                return [f"{THREAD}{pthread}"] if pthread else []
        return []

    def _keys_in(self, frame: LiveFrame, expressions: Iterable[str]) -> list[str]:
        python = self._python
        keys: list[str] = []
        for name, *attributes in (expression.split(".") for expression in expressions):
            value = python.attribute(frame.variable(name), *attributes)
            for each in python.members(value) or (value,):
                coroutine = coroutines.frame_of(python, each) if self._task_of_frame else None
                keys += self._keys_behind(self._task_of_frame.get(coroutine.address, 0) if coroutine else each)
        return keys

    def _keys_behind(self, future: int, depth: int = 0) -> Iterator[str]:
        """What must end for a future to complete. Nothing, where only some code's `set_result` will do that."""
        python = self._python
        if not self._futures.is_future(future) or self._futures.is_done(future) or depth > _DEEPEST_CHAIN:
            return
        if self._futures.is_task(future) or python.attribute(future, "_condition"):
            yield ray.key_of(python, python.attribute(future, "object_ref")) or _key(future)
            return
        for inner in python.sequence(python.attribute(future, "_children")) or self._futures.chained_to(future):
            yield from self._keys_behind(inner, depth + 1)

    def threads(self) -> list[StoredThread]:
        stored: list[StoredThread] = []
        for stack in self._stacks:
            with suppress(Unreadable):  # it has moved on meanwhile
                awaits = self._awaited_in(stack.frames)
                gives = [*ray.given_by(stack.frames), *self._work_items(stack.frames)]
                if awaits or gives:
                    stored.append({"pthread": stack.pthread, "awaits": awaits, "gives": gives})
        return stored

    def _work_items(self, frames: list[LiveFrame]) -> Iterator[str]:
        runs = (frame for frame in frames if frame.function == "run" and frame.file.endswith("futures/thread.py"))
        return map(_key, filter(None, (self._python.attribute(frame.variable("self"), "future") for frame in runs)))
