"""Cuts the long-finished entries out of a pickled dump before it is loaded, which saves most of the work.

Every entry but the first starts with the same bytes: a mark, and a reference to its first key. A cut from one such
place to another leaves a pickle with fewer entries. It fails to load if a later entry refers to something that a cut
one defined, and is then tried again with more.
"""

import pickle
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from operator import lt

from ahocorasick_rs import BytesAhoCorasick

FINISHED_KEPT = 4

_FIRST_KEY = re.compile(rb"\(X(?:\x06\0\0\0frames|\x09\0\0\0record_id)(q.|r....)", re.DOTALL)
_GROUP_KEY = re.compile(rb"X\x05\0\0\0pg_id(q.|r....)", re.DOTALL)
_RETIRED_KEY = re.compile(rb"X\x07\0\0\0retired(q.|r....)", re.DOTALL)
_UNFINISHED = (b"X\x09\0\0\0scheduled", b"X\x07\0\0\0started")
_FEWEST_ENTRIES = 64
_FIRST_KEPT = 4


def skimmed(data: bytes) -> Iterator[bytes]:
    """Shorter pickles to try, shortest first, each with all that is unfinished and every group's last finished."""
    first_key, group_key = _FIRST_KEY.search(data), _GROUP_KEY.search(data)
    # Later protocols number what they define by its position, which a cut would shift.
    if not (data.startswith(b"\x80\x02") and first_key and group_key):
        return
    start = b"(" + _reference(first_key[1])
    end = data.rfind(start, 0, _first_unfinished(data))
    starts, groups = _entries(data, max(end, 0), start, _reference(group_key[1]))
    if len(starts) < _FEWEST_ENTRIES:
        return
    bounds = [*starts, end]
    wanted = _last_of_each_group(groups) | set(range(_FIRST_KEPT - 1))

    def only(places: Iterable[int]) -> bytes:
        return b"".join([data[: starts[0]], *(data[bounds[at] : bounds[at + 1]] for at in places), data[end:]])

    yield only(sorted(wanted))
    entries = (data[first + len(start) : last] for first, last in pairwise(bounds))
    may_define = [at for at, entry in enumerate(entries) if at in wanted or b"q" in entry or b"r" in entry]
    if len(may_define) < len(starts):
        yield only(may_define)


@lru_cache(maxsize=64)
def _searcher(needle: bytes) -> BytesAhoCorasick:
    """With one needle, it is up to ten times as fast as `bytes.find`."""
    return BytesAhoCorasick([needle])


def _places(needle: bytes, data: bytes | memoryview) -> list[int]:
    return [at for _, at, _ in _searcher(needle).find_matches_as_indexes(data)]


def _first_unfinished(data: bytes) -> int:
    """Gloo's entries only retire. NCCL's have a state, whose text is written out where it is first used."""
    retired = _RETIRED_KEY.search(data) if _places(b"gloo:", data) and b"nccl" not in data else None
    marks = (_reference(retired[1]) + pickle.NEWFALSE,) if retired else _UNFINISHED
    return min((at for mark in marks for at in _places(mark, data)), default=len(data))


def _reference(definition: bytes) -> bytes:
    """The opcode that fetches what `definition` has stored."""
    return (b"h" if definition.startswith(b"q") else b"j") + definition[1:]


def _entries(data: bytes, end: int, start: bytes, group_key: bytes) -> tuple[list[int], bytes]:
    """Where each entry but the first starts, and its group. Empty unless each has one place that looks like that id."""
    before_id, entries = group_key + b"K", memoryview(data)[:end]
    starts, keys = _places(start, entries), _places(before_id, entries)
    if len(starts) != len(keys) or not (all(map(lt, starts, keys)) and all(map(lt, keys, starts[1:]))):
        return [], b""
    return starts, bytes(map(memoryview(data)[len(before_id) :].__getitem__, keys))


def _last_of_each_group(groups: bytes) -> set[int]:
    places = set()
    for group in set(groups):
        place = len(groups)
        for _ in range(FINISHED_KEPT):
            if (place := groups.rfind(group, 0, place)) < 0:
                break
            places.add(place)
    return places
