"""Where a value that starts at some place in a text ends."""

from __future__ import annotations

import re
from typing import NamedTuple, Tuple

Span = Tuple[int, int]


class FoundValue(NamedTuple):
    start: int
    end: int
    is_bare: bool
    """Whether it stands without quotes."""


_VALUE = re.compile(
    r"(?:\x1b\[[0-9;]{0,12}m){0,3}(?:\w{1,60}@entry=)?(?:0x[0-9a-f]{1,16} (?=\"))?(?:[bfru](?=[\"']))?"
    r"(?:\\\"(?P<escaped>[^\"\\\n]*)|\"(?P<double>(?:[^\"\\\n]|\\.)*)|'(?P<single>(?:[^'\\\n]|\\.)*)"
    r"|(?:(?i:bearer|basic|token) )?(?P<bare>(?:(?![&;,][\w-]{1,40}=|\\n)[^\s\"'\0\x1b])+))"
)
_CODE = re.compile(
    r"[a-z]*[_.][\w.]*[a-z_][(\[]|[a-z]+[(\[]$|(?:self|args|cfg|config|settings|os)\.[A-Za-z_.]+$|0x[0-9a-f]{1,16}$"
)


def value_at(text: str, position: int, limit: int) -> FoundValue | None:
    found = _VALUE.match(text, position, limit)
    if not found or not found.lastgroup:
        return None
    start, end = found.span(found.lastgroup)
    bare = found.lastgroup == "bare"
    return FoundValue(start, start + len(found["bare"].rstrip(",;:)]}\\")) if bare else end, bare)


def is_code(bare: str) -> bool:
    """Whether it is an expression that gives a value, or an address, and so is none itself."""
    return _CODE.match(bare) is not None
