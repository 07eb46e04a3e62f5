"""The blocks that hold a line of source, found by indentation, since a dump has only an excerpt of each file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Mapping, NamedTuple

from .frames import Frame

Code = Mapping[str, Mapping[int, str]]
"""Lines by file and number."""

_FOR = re.compile(r"(?:async )?for (.{1,200}?) in\b")
_LATER_BRANCH = re.compile(r"(?:else|elif|except|finally)\b")
_FUNCTION = ("def ", "async def ", "class ")
_RANK_CONDITION = re.compile(
    r"is_(master|main|global_zero|world_process_zero|local_main|local_process_zero|chief|primary)|master_process"
    r"|(rank|ordinal|process_index|process_id|\bindex)\w*(\(\))?\s*(==|in\b)|\bnot \w*\.?rank\b"
)


class Header(NamedTuple):
    """The first line of a block, without its indentation."""

    line: int
    text: str

    @property
    def is_loop(self) -> bool:
        return self.text.startswith(("for ", "async for ", "while "))

    @property
    def tests_the_rank(self) -> bool:
        return self.text.startswith(("if ", "elif ")) and bool(_RANK_CONDITION.search(self.text))

    @property
    def targets(self) -> list[str]:
        """The variables that a `for` sets."""
        found = _FOR.match(self.text)
        return re.findall(r"\w+", found[1]) if found else []


def source_line(frame: Frame, code: Code) -> str:
    return code.get(frame.file or "", {}).get(frame.line or 0, "")


def _indentation(text: str) -> int:
    return len(text) - len(text.lstrip())


def headers_above(lines: Mapping[int, str], line: int, *, earlier_branches: bool = False) -> Iterator[Header]:
    """The header of each block that holds `line`, from the innermost out to its function's own.

    With `earlier_branches`, an `else` is followed by the `if` that it belongs to.
    """
    depth = _indentation(lines[line])
    for number in sorted(filter(line.__gt__, lines), reverse=True):
        text = lines[number].lstrip()
        if not text or text.startswith(("#", ")", "]")) or _indentation(lines[number]) >= depth:
            continue
        yield Header(number, text)
        if text.startswith(_FUNCTION):
            return
        depth = _indentation(lines[number]) + bool(earlier_branches and _LATER_BRANCH.match(text))


def enclosing(frame: Frame, code: Code) -> list[Header]:
    """The blocks that hold a frame's line within its function, outermost first. A `for` line is in its own loop."""
    lines = code.get(frame.file or "", {})
    if frame.line is None or frame.line not in lines:
        return []
    return list(_blocks_around(frame.line, tuple(lines), tuple(lines.values())))


def loop_targets(frame: Frame, code: Code) -> tuple[str, ...]:
    """The variables of the `for` loops that hold a frame's line."""
    lines = code.get(frame.file or "", {})
    return _loop_targets(frame.line, tuple(lines), tuple(lines.values())) if frame.line in lines else ()


@lru_cache(maxsize=256)
def _loop_targets(line: int, numbers: tuple[int, ...], texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for header in _blocks_around(line, numbers, texts) for name in header.targets)


@lru_cache(maxsize=256)
def _blocks_around(line: int, numbers: tuple[int, ...], texts: tuple[str, ...]) -> list[Header]:
    lines = dict(zip(numbers, texts))
    own = Header(line, lines[line].lstrip())
    above = [header for header in headers_above(lines, line) if not header.text.startswith(_FUNCTION)]
    return [*reversed(above), own] if own.is_loop else above[::-1]
