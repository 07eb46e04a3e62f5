"""Python's stacks by our own reading, in py-spy's form, for where py-spy is missing or gives up."""

from __future__ import annotations

from typing import Any

from postmortem.probe.memory.frames import LiveFrame, thread_stacks
from postmortem.probe.memory.free_threaded import FreeThreaded
from postmortem.probe.memory.interpreter import Interpreter, find_runtime
from postmortem.probe.memory.space import Space, Unreadable

_INNERMOST_WITH_NUMBERS = 100


def read(space: Space) -> list[dict[str, Any]]:
    """Of the variables it gives the whole numbers. Which thread has the GIL is not known."""
    found = find_runtime(space)
    if found is None:
        return []
    free_threaded = FreeThreaded(space, found[1])
    if free_threaded.is_readable():
        running = (_thread(space, pthread, None, frames) for pthread, frames in free_threaded.stacks() if frames)
        return [{**thread, "free_threaded": True} for thread in running]
    python, threads = Interpreter(space, *found), []
    active = python.items(python.module("threading", "_active"))
    names = {python.integer(ident): python.text(python.attribute(thread, "_name")) for ident, thread in active}
    for stack in thread_stacks(python):
        frames = [_row(frame, index < _INNERMOST_WITH_NUMBERS) for index, frame in enumerate(stack.frames)]
        thread = _thread(space, stack.pthread, names.get(stack.pthread), frames)
        threads.append({**thread, "frames_left_out": stack.left_out})
    return threads


def _thread(space: Space, pthread: int, name: str | None, frames: list[dict[str, Any]]) -> dict[str, Any]:
    unknown = dict.fromkeys(("os_thread_id", "active", "owns_gil"))
    return {"pid": space.pid, "thread_id": pthread, "thread_name": name, **unknown, "frames": frames}


def _row(frame: LiveFrame, with_numbers: bool) -> dict[str, Any]:
    try:
        variables = frame.variables() if with_numbers and frame.function != "<module>" else {}
        numbers = {name: frame.python.integer(value) for name, value in variables.items()}
    except Unreadable:  # it has returned meanwhile
        numbers = {}
    rows = [{"name": name, "arg": False, "repr": str(number)} for name, number in numbers.items() if number is not None]
    return {"name": frame.function, "filename": frame.file, "line": frame.line or 0, "locals": rows}
