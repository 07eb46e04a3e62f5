"""Cuts the long-finished entries out of a pickled dump before it is loaded, which saves most of the work.

Every entry but the first starts with the same bytes: a mark, and a reference to its first key. A cut from one such
place to another leaves a pickle with fewer entries. It fails to load if a later entry refers to something that a cut
one defined, and is then tried again with more.
"""

import pickle
import re
from collections.abc import Iterator
from functools import lru_cache
from operator import itemgetter

from ahocorasick_rs import BytesAhoCorasick

FINISHED_KEPT = 4

_ENTRIES = b"X\x07\0\0\0entries"
_FIRST_KEY = re.compile(rb"\(X(?:\x06\0\0\0frames|\x09\0\0\0record_id)(q.|r....)", re.DOTALL)
_GROUP_KEY = re.compile(rb"X\x05\0\0\0pg_id(q.|r....)", re.DOTALL)
_RETIRED_KEY = re.compile(rb"X\x07\0\0\0retired(q.|r....)", re.DOTALL)
_UNFINISHED = (b"X\x09\0\0\0scheduled", b"X\x07\0\0\0started")
_FEWEST_ENTRIES = 64
_FIRST_KEPT = 4


def skimmed(data: bytes) -> Iterator[bytes]:
    """Shorter pickles to try, shortest first, each with all that is unfinished and every group's last finished."""
    # Later protocols number what they define by its position, which a cut would shift.
    entries = min(_places(_ENTRIES, data, 0), default=len(data))
    first_key, group_key = _FIRST_KEY.search(data, entries), _GROUP_KEY.search(data, entries)
    if not (data.startswith(b"\x80\x02") and first_key and group_key):
        return
    start, before_id = b"(" + _reference(first_key[1]), _reference(group_key[1]) + b"K"
    second = data.find(start, entries)
    end = data.rfind(start, entries, _first_unfinished(data, entries))
    ids = _places(before_id, data, second, end) if 0 < second < end else []
    if len(ids) < _FEWEST_ENTRIES:
        return
    wanted = _last_of_each_group(bytes(itemgetter(*ids)(memoryview(data)[len(before_id) :])))
    wanted.update(range(_FIRST_KEPT - 1))
    bounds = [second, *ids, end + len(start)]
    # What looks like an id or a start may be a part of some number. Then the two do not come in turns.
    if any(data.count(start, bounds[at + step], bounds[at + step + 1]) != 1 for at in wanted for step in (0, 1)):
        return
    kept = [data[data.rfind(start, 0, ids[at]) : data.find(start, ids[at])] for at in sorted(wanted)]
    yield b"".join([memoryview(data)[:second], *kept, data[end:]])
    every = data[second:end].split(start)[1:]
    may_define = [start + entry for at, entry in enumerate(every) if at in wanted or b"q" in entry or b"r" in entry]
    if len(may_define) < len(every) == len(ids):
        yield b"".join([data[:second], *may_define, data[end:]])


@lru_cache(maxsize=64)
def _searcher(needle: bytes) -> BytesAhoCorasick:
    """With one needle, it is up to ten times as fast as `bytes.find`."""
    return BytesAhoCorasick([needle])


def _places(needle: bytes, data: bytes, start: int, end: int | None = None) -> list[int]:
    return [start + at for _, at, _ in _searcher(needle).find_matches_as_indexes(memoryview(data)[start:end])]


def _first_unfinished(data: bytes, entries: int) -> int:
    """Gloo's entries only retire. NCCL's have a state, whose text is written out where it is first used."""
    is_of_gloo = data.find(b"nccl", entries) < 0 and _places(b"gloo:", data, entries)
    retired = _RETIRED_KEY.search(data, entries) if is_of_gloo else None
    marks = (_reference(retired[1]) + pickle.NEWFALSE,) if retired else _UNFINISHED
    return min((at for mark in marks for at in _places(mark, data, entries)), default=len(data))


def _reference(definition: bytes) -> bytes:
    """The opcode that fetches what `definition` has stored."""
    return (b"h" if definition.startswith(b"q") else b"j") + definition[1:]


def _last_of_each_group(groups: bytes) -> set[int]:
    places = set()
    for group in set(groups):
        place = len(groups)
        for _ in range(FINISHED_KEPT):
            if (place := groups.rfind(group, 0, place)) < 0:
                break
            places.add(place)
    return places
