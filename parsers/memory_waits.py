"""The threads' waits and asyncio's tasks in `memory.json`."""

from typing import Any

from postmortem.activity.frames import Stack
from postmortem.model.common import ProcessIds, Source
from postmortem.model.progress import DeadTask
from postmortem.model.stacks import Thread
from postmortem.model.waits import AsyncTask, Key, Links, PlacementGroup, ProcessWaits, RayResult, RayWorker, ThreadEnd
from postmortem.parsers.checked import maybe, of_type, table
from postmortem.parsers.collectives import frames_of
from postmortem.schema import waits


def process_waits(reading: dict[str, Any], source: Source) -> ProcessWaits:
    stacks = [frames_of(frames) for frames in reading.get("task_stacks", ())]
    rows = [(row, stacks[of_type(row["stack"], int)]) for row in reading.get("tasks", ())]
    dead = tuple(
        DeadTask(of_type(row["exception"], str), stack, source, of_type(row["name"], str))
        for row, stack in rows
        if "exception" in row
    )
    tasks = [_task(row, stack, source) for row, stack in rows if "exception" not in row]
    threads = {of_type(row["pthread"], int): _links(row) for row in reading.get("threads", ())}
    ray = _ray(reading["ray"]) if "ray" in reading else None
    return ProcessWaits(ProcessIds(), source, ray, threads, {task.key: task for task in tasks}, dead)


def _ray(stored: dict[str, Any]) -> RayWorker:
    names = (of_type(stored.get(key, ""), str) for key in ("job", "actor", "actor_class"))
    return RayWorker(of_type(stored["is_driver"], bool), *names)


def _task(row: dict[str, Any], stack: Stack, source: Source) -> AsyncTask:
    numbers = {
        int(index): {name: str(value) for name, value in table(named, int).items()}
        for index, named in table(row["numbers"], dict).items()
    }
    thread = Thread("python", stack, source, name=of_type(row["name"], str), active=False, locals=numbers)
    state, loop_thread = of_type(row["state"], int), maybe(row.get("loop_thread"), int)
    return AsyncTask(of_type(row["key"], str), thread, _links(row), state, loop_thread)


def _links(row: dict[str, Any]) -> Links:
    return Links(*(tuple(_key(of_type(text, str)) for text in row[part]) for part in ("awaits", "gives")))


def _key(text: str) -> Key:
    if text.startswith(waits.RAY_TASK):
        return RayResult(text, waits.actor_of(text))
    if text.startswith(waits.THREAD):
        return ThreadEnd(int(text.removeprefix(waits.THREAD)))
    return PlacementGroup() if text == waits.PLACEMENT else text
