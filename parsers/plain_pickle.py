"""Loads a pickle of plain containers, written by anyone, at the speed of the C unpickler.

Refusing globals is not enough: five bytes can ask for a memo of gigabytes, and a nested tuple as a dict's key can
take for ever to hash or overflow the stack. So the opcodes are checked first, and each tuple is made a list.
"""

import io
import pickle
import re
from typing import Any

from postmortem.parsers.interning import Memo

_MOST_CONTAINERS = 4_000_000
_SHORT_STRINGS = b"|".join(re.escape(bytes([size])) + rb"\0\0\0.{%d}" % size for size in range(32))
_BARE = rb"[(\]}aesuN\x88\x89\x94]*"
"""Marks, empty lists and dicts and the filling of them, None, the bools, MEMOIZE."""
_WITH_ARGUMENT = rb"[hqK].|r..[\0-\x3f]\0|[jJ]....|M..|\x8a\x08.{8}|G.{8}|X(?:%b)|\x80[\2-\5]" % _SHORT_STRINGS
"""The memo's gets and its puts at modest indexes, numbers, short strings, the protocol."""
_PLAIN_RUN = re.compile(rb"(?:%b(?:%b)){0,4096}%b" % (_BARE, _WITH_ARGUMENT, _BARE), re.DOTALL)
_TUPLES = frozenset(pickle.EMPTY_TUPLE + pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3)
_LENGTH_BYTES = {pickle.BINUNICODE[0]: 4, pickle.SHORT_BINUNICODE[0]: 1, pickle.LONG1[0]: 1}
_LONGEST_NUMBER = 9
_FRAME_BYTES = 9
_LONG_TEXT = 4096

_last_of_length: Memo[int, tuple[bytes, str]] = Memo(16 << 20)


class _Unpickler(pickle.Unpickler):
    def __init__(self, safe: bytes, long_texts: list[str]) -> None:
        # As one frame, it is read in one call and not in one for each opcode.
        super().__init__(io.BytesIO(pickle.FRAME + len(safe).to_bytes(8, "little") + safe))
        self._long_texts = long_texts

    def persistent_load(self, value: Any) -> object:
        return list(value) if type(value) is tuple else self._long_texts[value]

    def find_class(self, module: str, name: str) -> None:
        raise ValueError("the pickle names a class or a function")


def check_size(data: bytes) -> None:
    """For a pickle or JSON, where one byte can stand for a container of a hundred."""
    if len(data) > _MOST_CONTAINERS and sum(map(data.count, b"]})(\x85\x86\x87")) > _MOST_CONTAINERS:
        raise ValueError("it holds too many lists and tables")


def load(data: bytes) -> object:
    """Raises `ValueError`."""
    check_size(data)
    try:
        return _Unpickler(*_made_safe(data)).load()
    except (pickle.UnpicklingError, AttributeError, TypeError, IndexError, EOFError) as error:
        raise ValueError(f"the pickle is garbled: {error}") from error


def _made_safe(data: bytes) -> tuple[bytes, list[str]]:
    """The same pickle without its frames, and its long texts. These and each tuple go through `persistent_load`."""
    pieces: list[bytes] = []
    long_texts: list[str] = []
    copied = at = 0
    while True:
        start, at = at, _PLAIN_RUN.match(data, at).end()  # type: ignore[union-attr]
        if at >= len(data):
            raise ValueError("it is cut off")
        opcode = data[at]
        if opcode in _TUPLES:
            at += 1
            pieces += data[copied:at], pickle.BINPERSID
            copied = at
        elif opcode in _LENGTH_BYTES:
            start, at = at, _after_value(data, at)
            if at - start > _LONG_TEXT:
                pieces += data[copied:start], pickle.BININT, len(long_texts).to_bytes(4, "little"), pickle.BINPERSID
                long_texts.append(_long_text(data, start + 1 + _LENGTH_BYTES[opcode], at))
                copied = at
        elif opcode == pickle.FRAME[0]:
            pieces.append(data[copied:at])
            copied = at = at + _FRAME_BYTES
        elif opcode == pickle.STOP[0]:
            return b"".join([*pieces, data[copied : at + 1]]), long_texts
        elif at == start:
            cut_off = len(data) - at < 10 and opcode in b"hqKrjJMG"
            raise ValueError("it is cut off" if cut_off else f"byte {at} of the pickle is not plain data")


def _long_text(data: bytes, start: int, end: int) -> str:
    """Each rank's dump lists the members of the whole job. As one object, that list is decoded and hashed once."""
    known = _last_of_length.get(end - start)
    if known is None or not data.startswith(known[0], start):
        encoded = data[start:end]
        known = _last_of_length.keep(len(encoded), (encoded, encoded.decode(errors="surrogatepass")), len(encoded))
    return known[1]


def _after_value(data: bytes, at: int) -> int:
    value = at + 1 + _LENGTH_BYTES[data[at]]
    length = int.from_bytes(data[at + 1 : value], "little")
    if data[at] == pickle.LONG1[0] and length > _LONGEST_NUMBER:
        raise ValueError("it has a number that is too large")
    return min(value + length, len(data))
