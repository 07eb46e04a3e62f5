"""One reading of one process, part by part, so that a part that fails costs no other."""

from __future__ import annotations

from typing import Callable, TypeVar

from postmortem.probe import secrets
from postmortem.probe.memory import failures, groups, identity
from postmortem.probe.memory.environment import live_environment
from postmortem.probe.memory.frames import thread_stacks
from postmortem.probe.memory.interpreter import Interpreter, find_interpreter
from postmortem.probe.memory.space import Space, Unreadable
from postmortem.schema.memory import VERSION, Reading, StoredGap

_Part = TypeVar("_Part")
_TRIES = 3


class Reader:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._gaps: list[StoredGap] = []

    def _attempt(self, what: str, read: Callable[[], _Part], otherwise: _Part) -> _Part:
        """Memory that was changing may hold still for another try."""
        why = ""
        for _ in range(_TRIES):
            try:
                return read()
            except Exception as error:  # what we follow may be anything, so it may fail in any way
                why = str(error) if isinstance(error, Unreadable) else f"{type(error).__name__}: {error}"
                self._space.forget()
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
        phase = self._attempt("torch.distributed's state", lambda: identity.distributed_phase(python), None)
        if phase:
            reading["distributed"] = phase
            described = self._attempt("its process groups", lambda: groups.describe_groups(python), {})
            reading["groups"] = list(described.values())

    def pulse(self) -> dict[str, int]:
        python = self._attempt("", lambda: find_interpreter(self._space), None)
        if python is None:
            return {}
        return self._attempt("", lambda: identity.script_numbers(python), {})
