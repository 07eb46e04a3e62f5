"""Reads the objects of JSON lists one by one, so that each has its line and a cut costs only the last."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from postmortem.model.common import Gap, Source

_BETWEEN = re.compile(r"[\s,\[\]]*")
_DECODER = json.JSONDecoder(strict=False)


class Item(NamedTuple):
    value: Any
    source: Source
    opens_list: bool


def items(text: str, name: str) -> Iterator[Item | Gap]:
    """Each object of each list in `text`; then a gap, if something else follows."""
    start, end, line = 0, 0, 1
    while (between := _BETWEEN.match(text, end)) and between.end() < len(text):
        line += text.count("\n", start, between.end())
        start = between.end()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError):
            yield Gap(f"{name} from line {line} on", "it is cut off or damaged", "Copy it or collect it again.")
            return
        yield Item(value, Source(name, line), "[" in between[0])
