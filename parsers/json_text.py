"""Decodes the JSON that the probe writes."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

_Value = TypeVar("_Value")
# Python's own encoder writes a byte of a path that is not UTF-8 as half a pair, which JSON does not allow.
_ESCAPE = re.compile(rb"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..")


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


def decoded(data: bytes, kind: type[_Value]) -> _Value:
    """Raises `ValueError` for what is cut off, garbled or not of that type."""
    try:
        value: _Value = _decoder(kind).decode(data)
    except msgspec.DecodeError:
        value = _decoder(kind).decode(_ESCAPE.sub(lambda found: found[1] or rb"\ufffd", data))
    return value
