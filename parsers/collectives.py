"""What the records of collectives have in common, be they in a dump or read from memory."""

import functools
import json
import math
import re
from typing import Annotated, Any

from msgspec import Meta

from postmortem.activity.frames import Frame, Stack
from postmortem.parsers.checked import maybe, of_type
from postmortem.parsers.interning import intern_stack

_NAME = re.compile(r"(?:([^:]*):)?(\S*)(?: \d+(?:->|<-)(\d{1,9})$)?")
_MOST_MEMBERS = 1 << 20
MOST_TENSORS = 32
_MOST_DIMENSIONS = 16

_Size = Annotated[int, Meta(ge=-(1 << 63), le=(1 << 63) - 1)]
Shape = Annotated[tuple[_Size, ...], Meta(max_length=64)]


class _EvenlySpaced(tuple[int, ...]):
    """Members that pass between processes as three numbers, and arrive as the one tuple that is shared there."""

    def __reduce__(self) -> tuple[Any, ...]:
        return member_range, (self[0], self[-1] + 1, self[1] - self[0])


@functools.lru_cache(maxsize=1 << 16)
def member_range(start: int, stop: int, step: int) -> tuple[int, ...]:
    members = range(start, stop, step)
    if start < 0 or stop > _MOST_MEMBERS or step < 1:
        raise ValueError("a group's members are not ranks")
    return _EvenlySpaced(members) if len(members) > 1 else tuple(members)


def member_list(value: object) -> tuple[int, ...] | None:
    """From a list, or from the text of one. Equal lists give one object; an empty one says nothing."""
    return _parse_members(value if isinstance(value, str) else json.dumps(integers(value, _MOST_MEMBERS)))


@functools.lru_cache(maxsize=1 << 14)
def _parse_members(text: str) -> tuple[int, ...] | None:
    members = integers(json.loads(text), _MOST_MEMBERS)
    if not members:
        return None
    if min(members) < 0 or max(members) >= _MOST_MEMBERS:
        raise ValueError("a group's members are not ranks")
    step = members[1] - members[0] if len(members) > 1 else 1
    if step > 0 and members == tuple(range(members[0], members[-1] + 1, step)):
        return member_range(members[0], members[-1] + 1, step)
    return members


def integers(value: object, most: int) -> tuple[int, ...]:
    numbers = tuple(of_type(value, list)[:most])
    for number in numbers:
        of_type(number, int)
    return numbers


@functools.lru_cache(maxsize=4096)
def split_name(name: str) -> tuple[str, str, int | None]:
    """The backend, the operation and the peer in `nccl:send 0->1`."""
    found = _NAME.match(name[:200])
    backend, operation, peer = found.groups() if found else ("", "", None)
    return backend or "", operation, int(peer) if peer else None


def shapes_of(value: object) -> tuple[tuple[int, ...], ...]:
    return tuple([integers(shape, _MOST_DIMENSIONS) for shape in of_type(value, list)[:MOST_TENSORS]])


def total_elements(shapes: object) -> int | None:
    """None where there is no tensor, or more than we read."""
    is_whole = 0 < len(of_type(shapes, list)) < MOST_TENSORS
    return sum(map(math.prod, shapes_of(shapes))) if is_whole else None


def frames_of(value: object) -> Stack:
    """Of a stack that was read from memory."""
    return intern_stack(
        Frame(of_type(frame["function"], str), of_type(frame["file"], str), maybe(frame["line"], int))
        for frame in of_type(value, list)
    )


def dtypes_of(value: object) -> tuple[str, ...]:
    return tuple([of_type(dtype, str) for dtype in of_type(value, list)[:MOST_TENSORS]])
