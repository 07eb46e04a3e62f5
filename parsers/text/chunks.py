"""Cuts a stream into chunks of whole lines, and takes out what a terminal would not have shown."""

import html
import re
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from postmortem.parsers.byte_search import ends_of
from postmortem.parsers.text.split_lines import unwrapped, with_parts_joined, wrapped_width

CHUNK_BYTES = 256 << 10

# Each is a cheap sign, and what is removed where the sign is found.
_UNSEEN = (
    (b"\x1b", re.compile(rb"\x1b(?:\[[0-9;?]{0,40}[A-Za-z]|\][^\a\x1b\n]{0,300}(?:\a|\x1b\\)|[()][A-Z0-9]|[=>78M])")),
    # Colours as JSON, syslog and `cat -v` spell them, and as a paste leaves them.
    (b"\\u001b[", re.compile(rb"\\u001b\[[0-9;?]{0,40}[A-Za-z]")),
    (b"#033[", re.compile(rb"#033\[[0-9;]{0,40}[mKA]")),
    (b"^[[", re.compile(rb"\^\[\[[0-9;]{0,40}[mKA]")),
    (
        b"[0m",
        re.compile(
            rb"(?:\xef\xbf\xbd|\xe2\x90\x9b)?\[(?:[0-9]{1,2};){0,4}[0-9]{1,3}m(?![\]a-z0-9])|\[[0-9;]{1,9}m(?=\()"
        ),
    ),
)
_RESPELT = (
    (b"\xc2", b"\xc2\xa0", b" "),
    (b"\xef", b"\xef\xbb\xbf", b""),
    (b"\r", b"\r\n", b"\n"),
)
_ENTITY = re.compile(rb"&(?:lt|gt|quot|amp|#39|#x27);")
_OF_PROGRESS = re.compile(rb"(?:\d%|it/s|s/it|ETA|\d/\d)[^\r]*")


class Chunk(NamedTuple):
    data: bytes
    """It ends with a line feed, or with a carriage return where its last line goes on in the next."""
    is_last: bool


def chunks(stream: IO[bytes], on_endless_line: Callable[[], None]) -> Iterator[Chunk]:
    """`stream` must give as much as it is asked for, until it ends."""
    rest = b""
    block = stream.read(CHUNK_BYTES)
    returns_end_lines = _returns_end_lines(block)
    whole = _WholeLines()
    while True:
        data = rest + (block.replace(b"\0", b"") if b"\0" in block else block)
        if returns_end_lines:
            data = data.replace(b"\r", b"\n")
        if len(block) < CHUNK_BYTES:
            break
        end = data.rfind(b"\n") + 1
        if not end and len(data) >= CHUNK_BYTES:
            end = data.rfind(b"\r") + 1
            if not end:
                on_endless_line()
                data += b"\r"
                end = len(data)
        if end:
            yield Chunk(whole.of(_as_shown(data[:end])), is_last=False)
        rest, block = data[end:], stream.read(CHUNK_BYTES)
    if data:
        shown = _as_shown(data if data.endswith(b"\n") else data + b"\n")
        yield Chunk(whole.of(shown, is_last=True), is_last=True)


class _WholeLines:
    """Wrapping is looked for only at the two ends of a text, since that costs as much as reading it."""

    def __init__(self) -> None:
        self._width: int | None = None
        self._is_first = True

    def of(self, chunk: bytes, is_last: bool = False) -> bytes:
        if self._is_first or is_last:
            self._width, self._is_first = self._width or wrapped_width(chunk), False
        return unwrapped(chunk, self._width) if self._width else with_parts_joined(chunk)


def _returns_end_lines(start: bytes) -> bool:
    """Whether a text has carriage returns in place of line feeds, and is not just a long progress bar."""
    return b"\n" not in start and start.count(b"\r") > 2 * len(_OF_PROGRESS.findall(start))


def _as_shown(chunk: bytes) -> bytes:
    for sign, unseen in _UNSEEN:
        if sign[:1] in chunk and (len(sign) == 1 or ends_of(sign, chunk)):
            chunk = unseen.sub(b"", chunk)
    for sign, old, new in _RESPELT:
        if sign in chunk:
            chunk = chunk.replace(old, new)
    if b"&" in chunk and b'{"' not in chunk:
        chunk = _ENTITY.sub(lambda entity: html.unescape(entity[0].decode()).encode(), chunk)
    return chunk
