"""Streams that can be looked into, that end where they are damaged, and that read as UTF-8."""

import codecs
import io
from collections.abc import Callable
from itertools import chain
from typing import IO, Any

from postmortem.parsers.document import HEAD_BYTES

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_ANY_MARK = tuple(mark for mark, _ in _MARKS)
_CONTROLS = bytes(set(range(1, 32)) - set(b"\a\b\t\n\v\f\r\x1b"))
_PLAIN = bytes(range(32, 127)) + b"\t\n\r\x1b"
_BLOCK_BYTES = 256 << 10


class Peeked(io.BufferedIOBase):
    """A stream whose first bytes are known before it is read. `pull` gives its next block, and nothing at its end."""

    def __init__(self, pull: Callable[[], bytes]) -> None:
        self._pull = pull
        self._block = io.BytesIO()
        self._ended = False
        first = b""
        while len(first) < HEAD_BYTES and (block := self.read1()):
            first += block
        self._block = io.BytesIO(first)
        self.head = first[:HEAD_BYTES]

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1, /) -> bytes:
        data = self._block.read(size)
        if data or self._ended or not size:
            return data
        block = self._pull()
        self._ended = not block
        self._block = io.BytesIO(block)
        return self._block.read(size)

    def read(self, size: int | None = -1, /) -> bytes:
        whole = io.BytesIO()
        left = -1 if size is None else size
        while block := self.read1(left):
            whole.write(block)
            left -= len(block) if left > 0 else 0
        return whole.getvalue()


def guarded(source: Any, on_error: Callable[[Exception], None], meter: Callable[[int], None]) -> Peeked:
    """`source`, ending where it raises or where `meter` does, with all that came before kept."""

    def pull() -> bytes:
        try:
            block: bytes = source.read1(_BLOCK_BYTES)
            meter(len(block))
        except Exception as error:  # Each decompressor has errors of its own.
            on_error(error)
            return b""
        return block

    return Peeked(pull)


def put_back(start: bytes, rest: IO[bytes]) -> IO[bytes]:
    """A stream whole again, after `start` was read from it."""
    blocks = chain([start], iter(lambda: rest.read(_BLOCK_BYTES), b""))
    return as_io(Peeked(lambda: next(blocks, b"")))


def in_utf8(stream: Peeked) -> Peeked:
    """The stream itself, unless it is text in another encoding or has a byte-order mark."""
    encoding = encoding_of(stream.head)
    if not encoding:
        return stream
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")

    def pull() -> bytes:
        while block := stream.read1(_BLOCK_BYTES):
            if text := decoder.decode(block):
                return text.encode()
        return b""

    return Peeked(pull)


def encoding_of(head: bytes) -> str | None:
    """None for UTF-8 with no mark, and for what is no text."""
    if head.startswith(_ANY_MARK):
        return next(encoding for mark, encoding in _MARKS if head.startswith(mark))
    if b"\0" in head:
        for encoding, low, high in (("utf-16-le", head[::2], head[1::2]), ("utf-16-be", head[1::2], head[::2])):
            if high.count(0) > 0.6 * len(high) and len(low.translate(None, _PLAIN)) < 0.3 * len(low):
                return encoding
    return None


def is_binary(head: bytes) -> bool:
    """Runs of NUL prove nothing: a log that was truncated under its writer starts with one."""
    rest = head.strip(b"\0")
    controls = len(rest) - len(rest.translate(None, _CONTROLS))
    return controls > 8 and controls > len(rest) * 0.05


def as_io(stream: Peeked) -> IO[bytes]:
    """For the type checker, which does not know that the classes of `io` are `IO`."""
    return stream  # type: ignore[return-value]
