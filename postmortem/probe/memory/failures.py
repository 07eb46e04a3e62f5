"""Exceptions that a live process holds: those that torch_xla's pools hide, and the one that ended its script."""

from __future__ import annotations

import re
from typing import Iterator

from postmortem.probe.memory.frames import LiveFrame, Stack, traceback_of
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.secrets import scrub
from postmortem.schema.memory import PoolTask, StoredFailure, StoredFrame

_POOL_OWNERS = {"_run_thread_per_device": False, "run_multiprocess": True, "_run_multiprocess": True}
"""The functions of torch_xla that wait for a pool, and whether it is one of processes."""
_SCRIPT_ROOTS = ("<module>", "_run_module_as_main")
_PRINTED_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
_MOST_MESSAGE = 1000
_MOST_FRAMES = 100
_MOST_TASKS = 4096


def uncaught(python: Interpreter, stacks: list[Stack], secrets: set[str]) -> StoredFailure | None:
    """The exception that ended the script. While the script still runs, it is only one that a console has shown."""
    exception = python.module("sys", "last_value")
    if not python.is_exception(exception) or any(stack.frames[-1].function in _SCRIPT_ROOTS for stack in stacks):
        return None
    return describe(python, exception, secrets)


def pool_tasks(python: Interpreter, stacks: list[Stack], secrets: set[str]) -> list[PoolTask]:
    tasks: list[PoolTask] = []
    for stack in stacks:
        for depth, frame in enumerate(stack.frames):
            if frame.function in _POOL_OWNERS and frame.file.endswith("pjrt.py"):
                tasks += _tasks(python, frame, stack.frames[:depth], secrets)
    return tasks


def _tasks(python: Interpreter, owner: LiveFrame, inner: list[LiveFrame], secrets: set[str]) -> Iterator[PoolTask]:
    """`Executor.map` hands results out in order and forgets each: the futures that it still has are the last ones."""
    propagating = next((frame.variable("exc_val") for frame in inner if frame.function == "__exit__"), 0)
    if python.is_exception(propagating):
        inner = [frame for frame, _ in traceback_of(python, propagating)]
    iterator = next((frame for frame in reversed(inner) if frame.function == "result_iterator"), None)
    count = python.integer(python.attribute(owner.variable("executor"), "_max_workers")) or 0
    if iterator is None or count > _MOST_TASKS:
        return
    later = python.sequence(iterator.variable("fs"))[::-1]
    awaited = count - len(later) - 1
    came_from_task = any(frame.function == "__get_result" for frame in inner)
    ordinals = [python.integer(each) for each in python.sequence(owner.variable("device_ordinals"))]
    for index in range(count if awaited >= 0 else 0):
        exception = propagating if index == awaited and came_from_task else 0
        finished = index < awaited or python.is_exception(exception)
        if index > awaited:
            future = later[index - awaited - 1]
            finished = python.text(python.attribute(future, "_state")) == "FINISHED"
            exception = python.attribute(future, "_exception")
        failure = describe(python, exception, secrets) if python.is_exception(exception) else None
        yield {
            "of_processes": _POOL_OWNERS[owner.function],
            "index": index,
            "ordinal": ordinals[index] if len(ordinals) == count else None,
            "state": "raised" if failure else "returned" if finished else "running",
            "failure": failure,
        }


def describe(python: Interpreter, exception: int, secrets: set[str]) -> StoredFailure:
    message = scrub(_message(python, exception), secrets)[:_MOST_MESSAGE]
    name = python.type_name(exception)
    frames = _frames(python, exception)[:_MOST_FRAMES]
    return {"exception": f"{name}: {message}" if message else name, "frames": frames}


def _message(python: Interpreter, exception: int) -> str:
    """Its strings and numbers. We run no code of the job's, so no `__str__`."""
    arguments = python.sequence(python.space.word(exception + 24))[:8]
    parts = [python.text(each) or python.integer(each) for each in arguments]
    return ", ".join(str(part) for part in parts if part is not None)


def _frames(python: Interpreter, exception: int) -> list[StoredFrame]:
    """An exception that came from another process has its traceback as the text of its cause."""
    cause = python.space.word(exception + python.layout.exception_traceback + 16)
    printed = python.text(python.attribute(cause, "tb"), 1 << 18) if python.is_exception(cause) else None
    if printed:
        found = _PRINTED_FRAME.findall(printed.rpartition("Traceback (most recent call last):")[2])
        return [{"function": function, "file": file, "line": int(line)} for file, line, function in found[::-1]]
    return [frame.stored(line) for frame, line in traceback_of(python, exception)]
