"""Cuts the long-finished entries out of a pickled dump before it is loaded, which saves most of the work.

Every entry but the first starts with the same bytes: a mark, and a reference to its first key. A cut from one such
place to another leaves a pickle with fewer entries. It fails to load if a later entry refers to something that a cut
one defined, and is then tried again with more.
"""

import pickle
import re
from collections.abc import Iterator
from operator import itemgetter

from postmortem.parsers.byte_search import ends_of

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
    entries = min(ends_of(_ENTRIES, data), default=len(data))
    first_key, group_key = _FIRST_KEY.search(data, entries), _GROUP_KEY.search(data, entries)
    # Later protocols number what they define by its position, which a cut would shift.
    if not (data.startswith(b"\x80\x02") and first_key and group_key):
        return
    start = b"(" + _reference(first_key[1])
    second, end = data.find(start, entries), data.rfind(start, entries, _first_unfinished(data, entries))
    if 0 < second < end:
        above, below = memoryview(data)[:second], memoryview(data)[end:]
        for kept in _selections(data[second:end], start, _reference(group_key[1]) + pickle.BININT1):
            yield b"".join([above, *kept, below])


def _selections(finished: bytes, start: bytes, before_id: bytes) -> Iterator[list[bytes]]:
    """Of the entries in `finished`, each of which begins with `start` and has its group's id after `before_id`."""
    ids = ends_of(before_id, finished)
    if len(ids) < _FEWEST_ENTRIES or ids[-1] == len(finished):
        return
    wanted = _last_of_each_group(bytes(itemgetter(*ids)(finished))) | set(range(_FIRST_KEPT - 1))
    entries, bounds = finished + start, [0, *ids, len(finished) + len(start)]
    # What looks like an id or a start may be a part of some number. Then the two do not come in turns.
    gaps = wanted | {at + 1 for at in wanted}
    if any(entries.count(start, bounds[at], bounds[at + 1]) != 1 for at in gaps):
        return
    yield [entries[entries.rfind(start, 0, ids[at]) : entries.find(start, ids[at])] for at in sorted(wanted)]
    every = finished.split(start)[1:]
    may_define = [start + entry for at, entry in enumerate(every) if at in wanted or b"q" in entry or b"r" in entry]
    if len(may_define) < len(every) == len(ids):
        yield may_define


def _first_unfinished(data: bytes, entries: int) -> int:
    """Gloo's entries only retire. NCCL's have a state, whose text is written out where it is first used."""
    rest = memoryview(data)[entries:]
    is_of_gloo = data.find(b"nccl", entries) < 0 and ends_of(b"gloo:", rest)
    retired = _RETIRED_KEY.search(data, entries) if is_of_gloo else None
    marks = (_reference(retired[1]) + pickle.NEWFALSE,) if retired else _UNFINISHED
    return min((entries + end - len(mark) for mark in marks for end in ends_of(mark, rest)), default=len(data))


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
