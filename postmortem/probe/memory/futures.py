"""asyncio's tasks and futures. Those of C have no attributes, so their fields are told apart by type."""

from __future__ import annotations

from typing import Iterator

from postmortem.probe.memory.coroutines import is_awaitable
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.memory.space import require

_LOOP, _EXCEPTION = 16, 48
_CANCELLED, _FINISHED = 1, 2
_REGISTRIES = ("_all_tasks", "_scheduled_tasks")
_NODE_IN_TASK, _TASKS_IN_INTERPRETER, _TASKS_IN_THREAD = 6, 8, 12
"""Which of the words in the section `.AsyncioDebug` gives each offset."""


class Futures:
    def __init__(self, python: Interpreter) -> None:
        self._python = python
        native = python.module("_asyncio", "Future")
        self._future_size = python.size_of(native) if native else 0
        self._bases: dict[int, list[str]] = {}

    def _is_a(self, obj: int, name: str) -> bool:
        kind = self._python.space.word(obj + 8) if obj else 0
        if kind not in self._bases:
            self._bases[kind] = self._python.type_names(obj)
        return name in self._bases[kind]

    def _is_native(self, obj: int) -> bool:
        return self._is_a(obj, "_asyncio.Future")

    def is_future(self, obj: int) -> bool:
        """asyncio's, or an executor's."""
        return self._is_native(obj) or self._is_a(obj, "Future")

    def is_task(self, obj: int) -> bool:
        return self._is_a(obj, "_asyncio.Task") or (self._is_a(obj, "Task") and self.is_future(obj))

    def registered(self) -> Iterator[int]:
        """From 3.14 on, a task that has ended is not among them."""
        python = self._python
        for name in _REGISTRIES:
            references = python.members(python.module("asyncio.tasks", name, "data"))
            yield from filter(self.is_task, (python.space.word(reference + 16) for reference in references))
        if python.layout.minor >= 14 and self._future_size:
            yield from self._listed()

    def _listed(self) -> Iterator[int]:
        """Each thread has a ring of them, at offsets that the module publishes."""
        python, space = self._python, self._python.space
        library = space.library(r"_asyncio\.") or space.library(r"libpython3\.\d") or space.program()
        section = library.section(".AsyncioDebug") if library else None
        require(section, "this build does not say where asyncio keeps its tasks")
        offsets = space.words(section or 0, _TASKS_IN_THREAD + 1)
        heads = [thread + offsets[_TASKS_IN_THREAD] for thread in python.thread_states()]
        for head in (*heads, python.state + offsets[_TASKS_IN_INTERPRETER]):
            seen, node = {head}, space.word(head)
            while node not in seen:
                seen.add(node)
                yield node - offsets[_NODE_IN_TASK]
                node = space.word(node)

    def _state(self, future: int) -> int:
        """Of a native one: the word that starts with its state, and goes on with its flags. 0 while it is pending."""
        words = self._python.space.words(future + _EXCEPTION, (self._future_size - _EXCEPTION) // 8)
        return next((word for word in words if word & 0xFFFFFFFF in (_CANCELLED, _FINISHED)), 0)

    def is_done(self, future: int) -> bool:
        if self._is_native(future):
            return bool(self._state(future))
        return self._python.text(self._python.attribute(future, "_state")) not in ("PENDING", "RUNNING")

    def unretrieved(self, task: int) -> int:
        """The exception that it died of, unless somebody has asked for that."""
        python = self._python
        if self._is_native(task):
            is_unseen = self._state(task) >> (48 if python.layout.minor >= 14 else 32) & 1
            exception = python.space.word(task + _EXCEPTION)
        else:
            flag = python.attribute(task, "_Future__log_traceback")
            is_unseen, exception = flag and python.space.number(flag + 24, 4), python.attribute(task, "_exception")
        return exception if is_unseen and python.is_exception(exception) else 0

    def loop(self, task: int) -> int:
        return self._python.space.word(task + _LOOP) if self._is_native(task) else self._python.attribute(task, "_loop")

    def parts(self, task: int) -> tuple[str, int, int]:
        """Its name, its coroutine, and the future that it waits for."""
        python = self._python
        if self._is_native(task):
            fields = python.fields(task, start=self._future_size)
        else:
            fields = [python.attribute(task, name) for name in ("_fut_waiter", "_coro", "_name")]
        names = (python.text(field, 100) or python.integer(field) for field in fields)
        name = next(filter(None, names), "")
        coroutine = next((field for field in fields if is_awaitable(python, field)), 0)
        waiter = next(filter(self.is_future, fields), 0)
        return f"Task-{name}" if isinstance(name, int) else name, coroutine, waiter

    def chained_to(self, future: int) -> list[int]:
        """The other futures that its callbacks close over, as those of `wrap_future` and `shield` do."""
        python = self._python
        if self._is_native(future):
            first, _, later = python.space.words(future + _LOOP + 8, 3)
        else:
            first, later = 0, python.attribute(future, "_callbacks")
        callbacks = (first, *(callback for pair in python.sequence(later) for callback in python.sequence(pair)[:1]))
        held = (each for callback in callbacks for each in python.closure(callback))
        return [each for each in held if each != future and self.is_future(each)]
