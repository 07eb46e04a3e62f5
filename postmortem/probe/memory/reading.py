"""One reading of one process, part by part, so that a part that fails costs no other."""

from __future__ import annotations

from typing import AbstractSet, Any, Callable, TypeVar

from postmortem.probe import secrets
from postmortem.probe.memory import (
    communicators,
    failures,
    groups,
    identity,
    jax,
    metrics,
    ray,
    ring,
    tensors,
    torch_xla,
    variables,
    waits,
)
from postmortem.probe.memory.backends import backends_of
from postmortem.probe.memory.environment import live_environment
from postmortem.probe.memory.frames import thread_stacks
from postmortem.probe.memory.interpreter import Interpreter, find_interpreter
from postmortem.probe.memory.space import Space, Unreadable
from postmortem.schema.memory import VERSION, Backend, Reading, StoredGroup
from postmortem.schema.variables import StoredVariables

_Part = TypeVar("_Part")
_TRIES = 3
UNFINISHED = " unfinished"
"""Ends the name of the counter that is 1 while a group has work on the GPU."""


class Reader:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._gaps: dict[str, str] = {}
        self._rings: dict[str, ring.RecorderRing | None] = {}

    def _attempt(self, what: str, read: Callable[..., _Part], *arguments: Any) -> _Part | None:
        """None where it fails each time. Memory that was changing may hold still for another try."""
        why = ""
        for _ in range(_TRIES):
            try:
                return read(*arguments)
            except Exception as error:  # what we follow may be anything, so it may fail in any way
                why = str(error) if isinstance(error, Unreadable) else f"{type(error).__name__}: {error}"
                self._space.forget()
        self._gaps.setdefault(what, why)
        return None

    def everything(self) -> Reading | None:
        """None where the process is not Python."""
        python = self._attempt("Python's globals", find_interpreter, self._space)
        if python is None and not self._gaps:
            return None
        environment = self._attempt("the live environment", live_environment, self._space) or {}
        reading: Reading = {"postmortem_memory": VERSION, "environment": secrets.allowed_environment(environment)}
        if python:
            self._add_python(reading, python, environment)
            self._add_groups(reading, python)
            self._add_communicators(reading)
            self._add_xla(reading, python)
            reading["metrics"] = self._metrics(python)
        reading["gaps"] = [{"what": what, "why": why} for what, why in self._gaps.items()]
        return reading

    def read_counters(self) -> dict[str, int]:
        python = self._attempt("Python's globals", find_interpreter, self._space)
        if python is None:
            return {}
        numbers = self._attempt("the script's globals", identity.script_numbers, python) or {}
        counts = self._attempt("its groups' counters", _group_counts, python) or {}
        return {**numbers, **self._metrics(python), **counts}

    def read_variables(self, names: AbstractSet[str], known_secrets: set[str]) -> StoredVariables | None:
        python = self._attempt("Python's globals", find_interpreter, self._space)
        return self._attempt("its variables", variables.read, python, names, known_secrets) if python else None

    def read_imported_files(self) -> list[str]:
        python = self._attempt("Python's globals", find_interpreter, self._space)
        return (self._attempt("its modules", variables.imported_files, python) if python else None) or []

    def read_ray_logs_folder(self) -> str | None:
        python = self._attempt("Python's globals", find_interpreter, self._space)
        return self._attempt("Ray's folder", ray.logs_folder, python) if python else None

    def _add_python(self, reading: Reading, python: Interpreter, environment: dict[str, str]) -> None:
        attempt = self._attempt
        stacks = attempt("Python's frames", lambda: list(thread_stacks(python))) or []
        reading["versions"] = attempt("its libraries' versions", identity.versions, python) or {}
        reading["identities"] = attempt("its rank", identity.identities, python, stacks) or []
        on_loopback = attempt("its rendezvous", identity.meets_on_loopback, python, stacks, environment)
        reading["loopback"] = bool(on_loopback)
        reading["variables"] = attempt("the script's globals", identity.script_numbers, python) or {}
        reading["shapes"] = attempt("its tensors' shapes", tensors.local_shapes, python, stacks) or {}
        known = secrets.secret_values(environment, attempt("its arguments", identity.arguments, python) or [])
        reading["pool_tasks"] = attempt("its pool's results", failures.pool_tasks, python, stacks, known) or []
        uncaught = attempt("its last exception", failures.uncaught, python, stacks, known)
        if uncaught:
            reading["uncaught"] = uncaught
        reading.update(attempt("its tasks and their waits", waits.read, python, stacks, known) or {})
        if len(reading.get("tasks", ())) >= waits.MOST_TASKS:
            self._gaps["the rest of its tasks"] = f"it has more than {waits.MOST_TASKS:,}"

    def _metrics(self, python: Interpreter) -> dict[str, int]:
        of_torch_xla = self._attempt("torch_xla's metrics", metrics.xla_metrics, python) or {}
        return {**of_torch_xla, **(self._attempt("JAX's count of launches", jax.launches, python) or {})}

    def _add_xla(self, reading: Reading, python: Interpreter) -> None:
        index = self._attempt("JAX's process index", jax.process_index, python)
        if index is not None:
            reading["jax_process_index"] = index
        if "torch_xla" in reading["versions"]:
            reading["torch_xla"] = {
                "devices": self._attempt("its programs in flight", torch_xla.devices, python),
                "graphs": self._attempt("its latest graphs", torch_xla.latest_graphs, python),
                "new_graphs": self._attempt("its new graphs", metrics.new_graphs, python),
            }

    def _add_groups(self, reading: Reading, python: Interpreter) -> None:
        phase = self._attempt("torch.distributed's state", identity.distributed_phase, python)
        if phase:
            reading["distributed"] = phase
            described = self._attempt("its process groups", groups.describe_groups, python) or {}
            for address, group in described.items():
                self._attempt("its groups' counters", self._add_backends, python, address, group)
            reading["groups"] = list(described.values())

    def _add_backends(self, python: Interpreter, address: int, group: StoredGroup) -> None:
        live = backends_of(self._space, groups.native_object(python, address))
        group["backends"] = [backend.details() for backend in live]
        group["description"] = next((backend.description(group["name"]) for backend in live), "")
        for backend in group["backends"]:
            found = self._ring(python, backend["kind"]) if backend["kind"] != "check" else None
            if found and (found.whole or group["name"] in found.groups):
                backend["recorded"] = found.groups.get(group["name"], [])

    def _add_communicators(self, reading: Reading) -> None:
        """They cost a run of gdb. So they are read only where they may say what torch does not."""
        what = "NCCL's communicators"
        backends = [backend for group in reading.get("groups", ()) for backend in group.get("backends", ())]
        on_gpu = [backend for backend in backends if backend["kind"].startswith("nccl")]
        count = len(self._attempt(what, communicators.addresses, self._space) or ())
        if count > sum(map(_was_used, on_gpu)) or (count and any(map(_says_too_little, on_gpu))):
            reading["communicators"] = self._attempt(what, communicators.read, self._space) or []

    def _ring(self, python: Interpreter, kind: str) -> ring.RecorderRing | None:
        if kind not in self._rings:
            self._rings[kind] = self._attempt("its Flight Recorder", ring.read, python, kind)
        return self._rings[kind]


def _was_used(backend: Backend) -> bool:
    return bool(backend.get("operations") or backend.get("sequence") or backend.get("recorded"))


def _says_too_little(backend: Backend) -> bool:
    """Whether it records no operations, or its GPU seems stuck, whose number only NCCL has."""
    if backend["kind"] != "nccl" and "recorded" not in backend:
        return True
    started = backend.get("last_started", -1)
    is_behind = 0 < started == backend.get("last_completed") != backend.get("last_enqueued")
    return is_behind or backend.get("oldest_has_started") is False


def _group_counts(python: Interpreter) -> dict[str, int]:
    counts = {}
    for address, name in groups.named_groups(python).items():
        for backend in backends_of(python.space, groups.native_object(python, address)):
            prefix, counters = f"group {name} {backend.kind}", backend.counters()
            counts.update({f"{prefix} {key}": value for key, value in counters.items() if isinstance(value, int)})
            if backend.kind.startswith("nccl"):
                is_behind = counters.get("last_enqueued") != counters.get("last_completed")
                counts[prefix + UNFINISHED] = int(is_behind or "oldest_number" in counters)
    return counts
