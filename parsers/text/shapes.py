"""Lines that differ only in their digits have one shape, and say the same things in the same columns.

So the first of each shape is parsed, and the rest are told apart by slices of their bytes, fifty times as fast.
"""

from collections.abc import Iterable

from postmortem.parsers.text.scanner import Line, Span

AS_ZEROS = bytes.maketrans(b"123456789abcdef", b"0" * 15)
"""Translates a line into its shape."""


def columns_outside(spans: Iterable[Span], text: str, line: Line) -> list[slice]:
    """Those of `text` that hold neither a stamp of `line` nor one of `spans`."""
    stamps = [(at, at + len(stamp)) for stamp in line.stamp_texts if (at := text.find(stamp)) >= 0]
    columns, position = [], 0
    for first, last in sorted([*stamps, *spans, (len(text), len(text))]):
        if first > position:
            columns.append(slice(position, first))
        position = max(position, last)
    return columns
