"""The shapes of torch's tensors, and of the arrays that a job's own frames hold. Never their contents."""

from __future__ import annotations

import math
import re
from typing import Iterable

from postmortem.activity.ownership import is_users_file
from postmortem.probe.memory import cpp
from postmortem.probe.memory.frames import LiveFrame, Stack
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.memory.space import Space, Unreadable

_DTYPES = {
    **dict(enumerate(("Byte", "Char", "Short", "Int", "Long", "Half", "Float", "Double"))),
    8: "ComplexHalf",
    9: "ComplexFloat",
    10: "ComplexDouble",
    11: "Bool",
    15: "BFloat16",
    23: "Float8_e5m2",
    24: "Float8_e4m3fn",
}
_SIZES_AT = (72, 64, 56)
"""In `TensorImpl`, which has shrunk over the versions. The strides, storage offset, numel and dtype follow."""
_INLINE_DIMENSIONS = 5
_MOST_DIMENSIONS = 16
_MOST_SHAPES = 200
_TENSOR_CLASS = re.compile(r"TensorImpl|TensorWrapper")


def is_tensor(space: Space, impl: int) -> bool:
    return bool(_TENSOR_CLASS.search(cpp.class_name(space, impl)))


def describe(space: Space, impl: int) -> tuple[list[int], str] | None:
    """A `TensorImpl`'s shape and dtype: those at the place where the sizes multiply to the count of elements."""
    for offset in _SIZES_AT:
        dimensions, *inline, _, count, dtype = space.words(impl + offset, 2 * _INLINE_DIMENSIONS + 4)
        try:
            outside = _INLINE_DIMENSIONS < dimensions <= _MOST_DIMENSIONS
            sizes = list(space.words(inline[0], dimensions)) if outside else inline[:dimensions]
        except Unreadable:
            continue
        if len(sizes) == dimensions <= _MOST_DIMENSIONS and math.prod(sizes) == count and max([0, *sizes]) < 1 << 48:
            return sizes, dtype_name(dtype & 0xFFFF)
    return None


def dtype_name(code: int) -> str:
    return _DTYPES.get(code, f"dtype {code}")


def local_shapes(python: Interpreter, stacks: list[Stack]) -> dict[str, dict[str, list[int]]]:
    """By pthread id, then by `function.variable`, for the frames of the user's code."""
    shapes = {}
    for stack in stacks:
        frames = [frame for frame in stack.frames if is_users_file(frame.file)]
        found = dict(_shapes_in(python, frames))
        if found:
            shapes[str(stack.pthread)] = found
    return shapes


def _shapes_in(python: Interpreter, frames: list[LiveFrame]) -> Iterable[tuple[str, list[int]]]:
    """Outermost first, so that of a function that recurses the innermost call counts."""
    found = []
    for frame in frames:
        try:
            for name, value in frame.variables().items():
                shape = shape_of(python, value)
                if shape is not None:
                    found.append((f"{frame.function}.{name}", shape))
        except Unreadable:  # it has returned meanwhile
            continue
    return found[:_MOST_SHAPES][::-1]


def shape_of(python: Interpreter, obj: int) -> list[int] | None:
    space, kinds = python.space, python.type_names(obj)
    if "numpy.ndarray" in kinds:
        return list(space.words(space.word(obj + 32), min(space.number(obj + 24, 4), _MOST_DIMENSIONS)))
    if not {"torch._C.TensorBase", "torch._C._TensorBase"}.isdisjoint(kinds):
        impl = next((word for word in space.words(obj + 16, 2) if is_tensor(space, word)), 0)
        described = describe(space, impl) if impl else None
        return described[0] if described else None
    if kinds and kinds[0].endswith(".ArrayImpl"):
        return _jax_shape(python, obj)
    return None


def _jax_shape(python: Interpreter, array: int) -> list[int] | None:
    for word in python.space.words(array + 16, 6):
        try:
            if python.type_name(word) == "ShapedArray":
                sizes = [python.integer(size) for size in python.sequence(python.slot(word, "shape"))]
                return None if None in sizes else [size or 0 for size in sizes]
        except Unreadable:
            continue
    return None
