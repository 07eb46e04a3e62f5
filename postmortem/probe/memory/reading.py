"""One reading of one process, part by part, so that a part that fails costs no other."""

from __future__ import annotations

from functools import partial
from typing import Callable, TypeVar

from postmortem.probe import secrets
from postmortem.probe.memory import failures, groups, identity, ring, tensors
from postmortem.probe.memory.backends import backends_of
from postmortem.probe.memory.environment import live_environment
from postmortem.probe.memory.frames import thread_stacks
from postmortem.probe.memory.interpreter import Interpreter, find_interpreter
from postmortem.probe.memory.metrics import jax_launches, xla_metrics
from postmortem.probe.memory.space import Space, Unreadable
from postmortem.schema.memory import VERSION, Group, Reading, StoredGap

_Part = TypeVar("_Part")
_TRIES = 3


class Reader:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._gaps: list[StoredGap] = []
        self._rings: dict[str, ring.Ring | None] = {}

    def _attempt(self, what: str, read: Callable[[], _Part], otherwise: _Part) -> _Part:
        """Memory that was changing may hold still for another try."""
        why = ""
        for _ in range(_TRIES):
            try:
                return read()
            except Exception as error:  # what we follow may be anything, so it may fail in any way
                why = str(error) if isinstance(error, Unreadable) else f"{type(error).__name__}: {error}"
                self._space.forget()
        if all(gap["what"] != what for gap in self._gaps):
            self._gaps.append({"what": what, "why": why})
        return otherwise

    def everything(self) -> Reading | None:
        """None where the process is not Python."""
        python = self._attempt("Python's globals", lambda: find_interpreter(self._space), None)
        if python is None and not self._gaps:
            return None
        environment = self._attempt("the live environment", lambda: live_environment(self._space), {})
        reading: Reading = {"postmortem_memory": VERSION, "environment": secrets.allowed_environment(environment)}
        if python:
            arguments = self._attempt("its arguments", lambda: identity.arguments(python), [])
            self._add_python(reading, python, secrets.secret_values(environment, arguments))
            reading["loopback"] = self._attempt(
                "its rendezvous", lambda: identity.meets_on_loopback(python, environment), False
            )
            self._add_groups(reading, python)
        reading["gaps"] = self._gaps
        return reading

    def _add_python(self, reading: Reading, python: Interpreter, known: set[str]) -> None:
        stacks = self._attempt("Python's frames", lambda: list(thread_stacks(python)), [])
        reading["versions"] = self._attempt("its libraries' versions", lambda: identity.versions(python), {})
        reading["identities"] = self._attempt("its rank", lambda: identity.identities(python, stacks), [])
        reading["variables"] = self._attempt("the script's globals", lambda: identity.script_numbers(python), {})
        reading["pool_tasks"] = self._attempt(
            "the results in torch_xla's pool", lambda: failures.pool_tasks(python, stacks, known), []
        )
        uncaught = self._attempt("its last exception", lambda: failures.uncaught(python, stacks, known), None)
        if uncaught:
            reading["uncaught"] = uncaught
        reading["shapes"] = self._attempt("its tensors' shapes", lambda: tensors.local_shapes(python, stacks), {})
        reading["metrics"] = self._metrics(python)

    def _metrics(self, python: Interpreter) -> dict[str, int]:
        metrics = self._attempt("torch_xla's metrics", lambda: xla_metrics(python), {})
        return {**metrics, **self._attempt("JAX's count of launches", lambda: jax_launches(python), {})}

    def _add_groups(self, reading: Reading, python: Interpreter) -> None:
        phase = self._attempt("torch.distributed's state", lambda: identity.distributed_phase(python), None)
        if phase:
            reading["distributed"] = phase
            described = self._attempt("its process groups", lambda: groups.describe_groups(python), {})
            for address, group in described.items():
                self._attempt("its groups' counters", partial(self._add_backends, python, address, group), None)
            reading["groups"] = list(described.values())

    def _add_backends(self, python: Interpreter, address: int, group: Group) -> None:
        live = backends_of(self._space, groups.native_object(python, address))
        group["backends"] = [backend.details() for backend in live]
        group["description"] = next((backend.description(group["name"]) for backend in live), "")
        for backend in group["backends"]:
            found = self._ring(backend["kind"]) if backend["kind"] != "check" else None
            if found and (found.whole or group["name"] in found.groups):
                backend["recorded"] = found.groups.get(group["name"], [])

    def _ring(self, kind: str) -> ring.Ring | None:
        if kind not in self._rings:
            self._rings[kind] = self._attempt("its Flight Recorder", lambda: ring.read(self._space, kind), None)
        return self._rings[kind]

    def pulse(self) -> dict[str, int]:
        python = self._attempt("", lambda: find_interpreter(self._space), None)
        if python is None:
            return {}
        numbers = self._attempt("", lambda: identity.script_numbers(python), {})
        return {**numbers, **self._metrics(python), **self._attempt("", lambda: _group_counts(python), {})}


def _group_counts(python: Interpreter) -> dict[str, int]:
    return {
        f"group {name} {backend.kind} {counter}": value
        for address, name in groups.named_groups(python).items()
        for backend in backends_of(python.space, groups.native_object(python, address))
        for counter, value in backend.counters().items()
        if isinstance(value, int)
    }
