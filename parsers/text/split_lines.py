"""Rejoins the lines that a terminal wrapped, or that a container's runtime stored in parts."""

import re
from itertools import pairwise

PLACEHOLDER = b"\x1c"
"""A line of only this stands for one that was joined to the line above, or left out. The rest keep their numbers."""

_NARROWEST, _WIDEST = 60, 400
_FEWEST_WRAPS = 3
_SHAPE = bytes.maketrans(b"123456789", b"000000000")
_RULED = tuple(b"=-*#|+_~^")
_NEW_LINE = rb'\n|\Z|\[(?:rank|default)\d|\[?[IWEF]\d{3,4} \d|\[?\d{4}-\d\d-\d\d|Traceback \(|\s*File "'
_BEGINS_A_LINE = re.compile(_NEW_LINE)
# The two parts must be of one stream: the other stream's lines may stand between them.
_CRI_PART = re.compile(rb"^(\S{20,40} (std(?:out|err)) )P (.*)\n\S{20,40} \2 ([PF]) ", re.MULTILINE)
_DOCKER_SEAM = re.compile(rb'(?<!\\n)","stream":"(std(?:out|err))","time":"[^"]{1,40}"\}\n\{"log":"(?=.*"stream":"\1")')
_MOST_ROUNDS = 12


def wrapped_width(text: bytes) -> int | None:
    """The width at which a text was wrapped: that of its longest lines, if the lines below go on with them."""
    lines = text.split(b"\n")
    width = max(map(len, lines))
    if not _NARROWEST <= width <= _WIDEST:
        return None
    pairs = [(line, below) for line, below in pairwise(lines) if len(line) == width]
    worded = [(line, below) for line, below in pairs if line[-1] not in _RULED]
    wraps = [line for line, below in worded if _goes_on(line, below)]
    is_varied = len({line.translate(_SHAPE) for line in wraps}) > 1
    return width if len(wraps) >= _FEWEST_WRAPS and 2 * len(wraps) > len(worded) and is_varied else None


def _goes_on(line: bytes, below: bytes) -> bool:
    return not _BEGINS_A_LINE.match(below) and below[:6].translate(_SHAPE) != line[:6].translate(_SHAPE)


def unwrapped(text: bytes, width: int) -> bytes:
    seam = re.compile(rb"^(.{%d})\n(?!%s)" % (width, _NEW_LINE), re.MULTILINE)
    return _closed(seam.sub(rb"\1" + PLACEHOLDER, text))


def with_parts_joined(text: bytes) -> bytes:
    """containerd marks a part with `P`. In Docker's JSON, a part is a message with no line feed at its end."""
    if text.startswith(b'{"log":"') and b'\\n","stream":"' in text:
        return _closed(_DOCKER_SEAM.sub(PLACEHOLDER, text))
    if b" std" not in text[:50]:
        return text
    for _ in range(_MOST_ROUNDS):
        text, joined = _CRI_PART.subn(rb"\1\4 \3" + PLACEHOLDER, text)
        if not joined:
            break
    return _closed(text)


def _closed(text: bytes) -> bytes:
    """Moves the marks of the seams in each line to lines of their own below it."""
    if PLACEHOLDER not in text:
        return text
    lines = text.split(b"\n")
    return b"\n".join(
        line
        if line == PLACEHOLDER
        else line.replace(PLACEHOLDER, b"") + (b"\n" + PLACEHOLDER) * line.count(PLACEHOLDER)
        for line in lines
    )
