"""Searches bytes for a few bytes, up to ten times as fast as `bytes.find`."""

from functools import lru_cache
from operator import itemgetter

from ahocorasick_rs import BytesAhoCorasick


@lru_cache(maxsize=64)
def _searcher(needle: bytes) -> BytesAhoCorasick:
    return BytesAhoCorasick([needle])


def ends_of(needle: bytes, data: bytes | memoryview) -> list[int]:
    """The place after each occurrence."""
    return list(map(itemgetter(2), _searcher(needle).find_matches_as_indexes(data)))
