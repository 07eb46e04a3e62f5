"""`memory.json`: what the probe read from a process's memory."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from msgspec import Raw
from msgspec.structs import replace

from postmortem.activity.frames import Stack
from postmortem.model.common import Gap, Identity, ProcessIds, Source
from postmortem.model.findings import Finding
from postmortem.model.progress import Communicator, Counters, GroupProgress, PoolResult, Progress, Uncaught
from postmortem.model.system import ProcessFacts
from postmortem.parsers import memory_xla
from postmortem.parsers.checked import maybe, of_type, table
from postmortem.parsers.collectives import frames_of, integers
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.interning import intern_values
from postmortem.parsers.json_text import decoded
from postmortem.parsers.memory_groups import group_progress
from postmortem.parsers.memory_waits import process_waits
from postmortem.schema import memory

_PHASES: dict[str, Literal["unstarted", "ready", "destroyed"]] = {
    "unstarted": "unstarted",
    "ready": "ready",
    "destroyed": "destroyed",
}
_MOST_DIMENSIONS = 16
_UNUSED_NUMBER = re.compile(rb'"(?:time|rank)": ?[\d.]+(?=[\s,}])')
_MEMBERS = dict[str, Raw]
_OWN = ProcessIds()
_ANY_SAMPLE = Source("")
_REMEDY = (
    "Collect again, as the job's user with the right to trace it. If it stays, this build is not one that we know: "
    "the verdict then rests on stacks."
)


def _recognises(head: bytes) -> bool:
    return head.lstrip(b"{ \t\r\n").startswith(f'"{memory.MARK}"'.encode())


@lru_cache(maxsize=1)
def _decoded(data: bytes) -> dict[str, Any]:
    """Here and below, the last answer is kept: a hung process's samples are mostly the same.

    The groups stay text, less the numbers that we do not use, and are then the same for most ranks too.
    """
    return {
        key: _UNUSED_NUMBER.sub(b'"":0', text) if key == "groups" else decoded(bytes(text), object)
        for key, text in decoded(data, _MEMBERS).items()
    }


def _parse(data: bytes, name: str) -> Iterator[Finding]:
    reading = _decoded(data)
    if reading[memory.MARK] != memory.VERSION:
        yield Gap(name, "It was written by another version of postmortem.", "Report with the version that collected.")
        return
    source = Source(name)
    for gap in reading.get("gaps", ()):
        what, why = of_type(gap["what"], str), of_type(gap["why"], str)
        yield Gap(f"{what[:1].upper()}{what[1:]} ({name})", f"It could not be read from memory: {why}.", _REMEDY)
    environment, versions = _settings(data)
    yield ProcessFacts(_OWN, source, environment=environment, live_environment=bool(environment), versions=versions)
    yield from _identities(reading, source)
    yield from _failures(reading, source)
    if counters := _counters(data):
        yield replace(counters, source=source)
    if "distributed" in reading or "communicators" in reading:
        yield _progress(reading, source)
    if "ray" in reading or "tasks" in reading:
        yield process_waits(reading, source)


@lru_cache(maxsize=1)
def _counters(data: bytes) -> Counters | None:
    reading = _decoded(data)
    metrics, variables = (table(reading.get(key, {}), int) for key in ("metrics", "variables"))
    shapes = {
        int(thread): {name: integers(shape, _MOST_DIMENSIONS) for name, shape in table(named, list).items()}
        for thread, named in table(reading.get("shapes", {}), dict).items()
    }
    if not (metrics or variables or shapes):
        return None
    return Counters(_OWN, _ANY_SAMPLE, metrics, variables, shapes, memory_xla.device_queue(reading))


def _progress(reading: dict[str, Any], source: Source) -> Progress:
    torch_version, stored = reading.get("versions", {}).get("torch", ""), reading.get("communicators", ())
    devices = {of_type(communicator["device"], int) for communicator in stored}
    groups = _groups(reading.get("groups", b"[]"), torch_version, devices.pop() if len(devices) == 1 else None)
    phase, communicators = _PHASES.get(reading.get("distributed", "")), tuple(map(_communicator, stored))
    return Progress(_OWN, source, "the groups' own counters", groups, phase, communicators=communicators)


@lru_cache(maxsize=64)
def _groups(text: bytes, torch_version: str, device: int | None) -> tuple[GroupProgress, ...]:
    stored = decoded(text, list[dict[str, Any]])
    return tuple(each for group in stored for each in group_progress(group, torch_version, device))


def _communicator(stored: dict[str, Any]) -> Communicator:
    rank, size = of_type(stored["rank"], int), of_type(stored["size"], int)
    return Communicator(of_type(stored["hash"], str), rank, size, table(stored["launches"], int))


@lru_cache(maxsize=1)
def _settings(data: bytes) -> tuple[dict[str, str], dict[str, str]]:
    reading = _decoded(data)
    environment, versions = (intern_values(table(reading.get(key, {}), str)) for key in ("environment", "versions"))
    if reading.get("loopback"):
        environment["POSTMORTEM_RENDEZVOUS"] = "loopback"
    return environment, versions


def _identities(reading: dict[str, Any], source: Source) -> Iterator[Finding]:
    yield from memory_xla.identities(reading, source)
    for identity in reading.get("identities", ()):
        runtime = of_type(identity["runtime"], str)
        origin = "the id that it gave JAX's coordinator" if runtime == memory.JAX else f"{runtime}'s globals"
        yield Identity(
            ProcessIds(rank=maybe(identity["rank"], int)), origin, source, maybe(identity["world_size"], int)
        )


def _failures(reading: dict[str, Any], source: Source) -> Iterator[Finding]:
    for task in reading.get("pool_tasks", ()):
        if task["state"] != "running":
            exception, frames = _failure(task["failure"]) if task["failure"] else (None, ())
            index, ordinal = of_type(task["index"], int), maybe(task["ordinal"], int)
            yield PoolResult(_OWN, source, bool(task["of_processes"]), index, exception, frames, ordinal)
    if "uncaught" in reading:
        yield Uncaught(_OWN, source, *_failure(reading["uncaught"]))


def _failure(failure: dict[str, Any]) -> tuple[str, Stack]:
    return of_type(failure["exception"], str), frames_of(failure["frames"])


DOCUMENT = DocumentFormat("memory reading", _recognises, _parse)
