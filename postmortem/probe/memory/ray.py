"""Which part of a Ray job a process is, which task it runs, and whose results it waits for."""

from __future__ import annotations

from postmortem.probe.memory.frames import LiveFrame
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.schema.waits import PLACEMENT, RAY_TASK, StoredRay

_WORKER = ("ray._private.worker", "global_worker")
_ID = 32
"""Where the bytes of an id stand: after the object's head, Cython's table of methods, and a hash."""
_JOB_BYTES, _ACTOR_BYTES, _TASK_BYTES = 4, 16, 24
_MOST_RETURNS = 100_000_000
"""An object with a higher index is no task's result. Of those, only a placement group's `ready()` is ever late."""
_MOST_REFS = 4096
_WAITS = {"get_objects": "object_refs", "wait": "ray_waitables"}


def _id(python: Interpreter, obj: int, size: int) -> str:
    return python.space.read(obj + _ID, size).hex()


def describe(python: Interpreter) -> StoredRay:
    """Empty for a process that has not joined a cluster."""
    worker = python.module(*_WORKER)
    mode = python.integer(python.attribute(worker, "mode"))
    if mode is None or not python.attribute(worker, "core_worker"):
        return {}
    stored: StoredRay = {"is_driver": mode == 0}
    for job, _ in python.items(python.attribute(worker, "serialization_context_map")):
        stored["job"] = _id(python, job, _JOB_BYTES)
    for actor, instance in python.items(python.attribute(worker, "actors")):
        stored["actor"] = _id(python, actor, _ACTOR_BYTES)
        stored["job"] = stored["actor"][-2 * _JOB_BYTES :]
        stored["actor_class"] = python.type_name(instance)
    return stored


def logs_folder(python: Interpreter) -> str | None:
    return python.text(python.module(*_WORKER, "node", "_logs_dir"))


def key_of(python: Interpreter, ref: int) -> str | None:
    """None for what is no `ObjectRef`. An object's id is that of its task, and an index."""
    if not python.type_name(ref).endswith("ObjectRef"):
        return None
    is_result = python.space.number(ref + _ID + _TASK_BYTES, 4) <= _MOST_RETURNS
    return RAY_TASK + _id(python, ref, _TASK_BYTES) if is_result else PLACEMENT


def awaited_in(frame: LiveFrame) -> list[str]:
    python, function = frame.python, frame.function
    if function == "_call_placement_group_ready":
        return [PLACEMENT]
    if function not in _WAITS or not frame.file.endswith("ray/_private/worker.py"):
        return []
    refs = python.sequence(frame.variable(_WAITS[function]) or frame.variable("object_refs"))[:_MOST_REFS]
    return list(filter(None, (key_of(python, ref) for ref in refs)))


def given_by(frames: list[LiveFrame]) -> list[str]:
    """The task that a worker's main thread runs. Ray notes only the last to start, so other threads' are unknown."""
    if not any(frame.function == "main_loop" and "/ray/" in frame.file for frame in frames[1:][-3:]):
        return []
    python = frames[0].python
    task = python.module("ray._raylet", "current_task_id")
    return [] if python.is_none(task) else [RAY_TASK + _id(python, task, _TASK_BYTES)]


def async_calls(python: Interpreter) -> dict[int, str]:
    """The tasks that an async actor runs, by the future that each will complete."""
    core = python.module(*_WORKER, "core_worker")
    tables = (python.items(field) for field in (python.fields(core) if core else ()))
    return {
        future: RAY_TASK + _id(python, task, _TASK_BYTES)
        for table in tables
        for task, future in table
        if python.type_name(task).endswith("TaskID")
    }
