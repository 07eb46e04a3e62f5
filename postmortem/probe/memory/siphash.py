"""CPython's hash of a string, so that a name is found in a dict of thousands in a few reads."""

from __future__ import annotations

import functools
import struct

_MASK = (1 << 64) - 1


def _rotate(value: int, bits: int) -> int:
    return (value << bits | value >> (64 - bits)) & _MASK


def _mix(a: int, b: int, c: int, d: int, rounds: int) -> tuple[int, int, int, int]:
    for _ in range(rounds):
        a, c = (a + b) & _MASK, (c + d) & _MASK
        b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
        c, a = (c + b) & _MASK, (_rotate(a, 32) + d) & _MASK
        b, d = _rotate(b, 17) ^ c, _rotate(d, 21) ^ a
        c = _rotate(c, 32)
    return a, b, c, d


@functools.lru_cache(maxsize=4096)
def siphash(key: tuple[int, ...], rounds: tuple[int, int], text: str) -> int:
    """Of an ASCII string. `rounds` is (2, 4) up to Python 3.10, and (1, 3) after."""
    a, b, c, d = (
        key[0] ^ 0x736F6D6570736575,
        key[1] ^ 0x646F72616E646F6D,
        key[0] ^ 0x6C7967656E657261,
        key[1] ^ 0x7465646279746573,
    )
    padded = text.encode() + bytes(7 - len(text) % 8) + bytes([len(text) & 0xFF])
    for (word,) in struct.iter_unpack("<Q", padded):
        a, b, c, d = _mix(a, b, c, d ^ word, rounds[0])
        a ^= word
    a, b, c, d = _mix(a, b, c ^ 0xFF, d, rounds[1])
    return a ^ b ^ c ^ d
