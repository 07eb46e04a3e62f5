"""The numbers, truth values and lengths that the job's own frames hold. Never a string, nor what a tensor holds."""

from __future__ import annotations

import struct
from contextlib import suppress
from typing import AbstractSet, Iterator

from postmortem.activity.ownership import is_users_file, library_path
from postmortem.activity.trainers import TRAINERS
from postmortem.probe.memory import failures, tensors
from postmortem.probe.memory.frames import LiveFrame, thread_stacks
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.memory.space import Unreadable
from postmortem.probe.secrets import says_secret
from postmortem.schema.variables import BATCHES, STEP, TRAINER, VERSION, StoredValues, StoredVariables

_MOST_FRAMES = 48
_MOST_VARIABLES = 150
_MOST_ATTRIBUTES = 24
_MOST_VALUES = 400
_MOST_FUTURES = 64
_NO_DATA = ("module", "function", "builtin_function_or_method", "method", "type")
_HOLD_THE_ITEMS = ("indices", "samples", "data", "examples", "items", "files")
"""Where a data set keeps what its length counts."""


def read(python: Interpreter, names: AbstractSet[str], secrets: set[str]) -> StoredVariables:
    """`names` are those that the source tests or sets. They are followed further than the rest."""
    stored: StoredVariables = {"postmortem_variables": VERSION, "frames": [], "failed_futures": {}}
    reader = _Values(python, names)
    for stack in thread_stacks(python):
        own = [frame for frame in stack.frames if is_users_file(frame.file)]
        for frame in own[: _MOST_FRAMES - len(stored["frames"])]:
            try:
                variables = frame.variables()
                stored["frames"].append(_row(stack.pthread, frame.function, reader.of(variables)))
                for name, exception in _failed_futures(python, variables):
                    stored["failed_futures"][name] = failures.describe(python, exception, secrets)
            except Unreadable:  # it has returned meanwhile
                continue
        with suppress(Unreadable):
            if values := dict(_trainers_values(python, stack.frames)):
                stored["frames"].append(_row(stack.pthread, TRAINER, values))
    return stored


def imported_files(python: Interpreter) -> list[str]:
    """Those of the job's own modules that are not installed. The model and the data set are most often there."""
    modules = ((python.text(name) or "", module) for name, module in python.items(python.modules))
    unknown = (module for name, module in modules if is_users_file(f"/site-packages/{name.partition('.')[0]}/"))
    files = (python.text(python.attribute(module, "__file__")) or "" for module in unknown)
    return [file for file in files if file.endswith(".py") and is_users_file(file) and "-packages/" not in file]


def _row(thread: int, function: str, values: dict[str, str]) -> StoredValues:
    return {"thread": thread, "function": function, "values": values}


def _trainers_values(python: Interpreter, frames: list[LiveFrame]) -> Iterator[tuple[str, str]]:
    """From the innermost frame out, so that the outermost trainer's values are the last."""
    for frame in frames:
        for trainer in (each for each in TRAINERS if (library_path(frame.file) or "").startswith(each.paths)):
            for variable, *attributes in (counter.split(".") for counter in trainer.counters):
                step = python.integer(python.attribute(frame.variable(variable), *attributes))
                if step is not None:
                    yield STEP, str(step)
            lengths = (_length(python, frame.variable(name)) for name in trainer.batches)
            yield from ((BATCHES, str(length)) for length in lengths if length is not None)


def _failed_futures(python: Interpreter, variables: dict[str, int]) -> Iterator[tuple[str, int]]:
    """An executor's future keeps its exception to itself, until somebody asks."""
    for name, value in variables.items():
        held = (
            {f"{name}.{key}": inner for key, inner in _attributes(python, value)} if name == "self" else {name: value}
        )
        for expression, obj in held.items():
            for each in (obj, *(python.sequence(obj) if (_length(python, obj) or 0) <= _MOST_FUTURES else ())):
                exception = python.attribute(each, "_exception") if python.type_name(each) == "Future" else 0
                if python.is_exception(exception):
                    yield expression, exception


class _Values:
    def __init__(self, python: Interpreter, names: AbstractSet[str]) -> None:
        self._python = python
        self._paths = [name.split(".") for name in sorted(names)]
        self._last_names = {path[-1] for path in self._paths if len(path) > 1}

    def of(self, variables: dict[str, int]) -> dict[str, str]:
        """What the source names comes first, so that no limit cuts it off."""
        python = self._python
        found: dict[str, str] = {}
        for first, *rest in self._paths:
            obj = python.attribute(variables.get(first) or python.module("__main__", first), *rest)
            found.update(self._described(".".join((first, *rest)), obj))
        data = [item for item in variables.items() if not item[0].startswith("__") and self._is_data(item[1])]
        for name, obj in data[-_MOST_VARIABLES:]:
            found.update(self._described(name, obj))
        for name, obj in data[-_MOST_VARIABLES:]:
            found.update(self._within(name, obj))
        shown = [(name, value) for name, value in found.items() if not (says_secret(name) or name.startswith("__"))]
        return dict(shown[:_MOST_VALUES])

    def _is_data(self, obj: int) -> bool:
        return bool(obj) and not any(kind in _NO_DATA for kind in self._python.type_names(obj))

    def _described(self, name: str, obj: int) -> Iterator[tuple[str, str]]:
        python = self._python
        if not self._is_data(obj):
            return
        yield name, _scalar(python, obj) or f"<{python.type_name(obj).rpartition('.')[2]}>"
        for expression, sized in ((name, obj), (f"{name}.dataset", python.attribute(obj, "dataset"))):
            length = _length(python, sized)
            if length is not None:
                yield f"len({expression})", str(length)

    def _within(self, name: str, obj: int) -> Iterator[tuple[str, str]]:
        """An object's own numbers; and one level further down, those that the source names."""
        python = self._python
        attributes = _attributes(python, obj)
        scalars = [(key, _scalar(python, value)) for key, value in attributes]
        yield from [(f"{name}.{key}", value) for key, value in scalars if value not in ("", "None")][:_MOST_ATTRIBUTES]
        for key, inner in attributes:
            if python.type_name(inner) == "DataLoader":
                yield from self._described(f"{name}.{key}", inner)
            has_attributes = self._is_data(inner) and python.has_attributes(inner)
            for last in self._last_names if has_attributes else ():
                if value := _scalar(python, python.attribute(inner, last)):
                    yield f"{name}.{key}.{last}", value


def _attributes(python: Interpreter, obj: int) -> list[tuple[str, int]]:
    return [(python.text(key, 100) or "", value) for key, value in python.attributes(obj)[:_MOST_VARIABLES]]


def _scalar(python: Interpreter, obj: int) -> str:
    """Empty for anything else."""
    kind = python.type_name(obj)
    if kind == "float":
        return repr(struct.unpack("d", python.space.read(obj + 16, 8))[0])
    if kind == "bool":
        return str(bool(python.space.number(obj + 24, 4)))
    number = python.integer(obj)
    return "None" if kind == "NoneType" else "" if number is None else str(number)


def _length(python: Interpreter, obj: int) -> int | None:
    """Of a list, a tuple, a dict or an array; or of a data set that is made of one."""
    if not obj:
        return None
    if not {"list", "tuple", "dict"}.isdisjoint(python.type_names(obj)):
        return python.space.number(obj + 16)
    if shape := tensors.shape_of(python, obj):
        return shape[0]
    if not {"Dataset", "IterableDataset"}.isdisjoint(python.type_names(obj)):
        parts = (
            *python.sequence(python.attribute(obj, "tensors")),
            *(python.attribute(obj, n) for n in _HOLD_THE_ITEMS),
        )
        plain = (part for part in parts if part and "Dataset" not in python.type_names(part))
        return next((_length(python, part) for part in plain), None)
    return None
