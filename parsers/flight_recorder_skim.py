"""Cuts the long-finished entries out of a pickled dump before it is loaded, which saves most of the work.

Every entry but the first starts with the same bytes: a mark, and a reference to its first key. A cut from one such
place to another leaves a pickle with fewer entries. It fails to load if a later entry refers to something that a cut
one defined, and is then tried again with more.
"""

import pickle
import re
from collections.abc import Iterator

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
    start, group = b"(" + _reference(first_key[1]), _reference(group_key[1])
    end = data.rfind(start, 0, _first_unfinished(data))
    entries = data[:end].split(start) if end > 0 else []
    if len(entries) < _FEWEST_ENTRIES:
        return
    wanted = _last_of_each_group(data[len(entries[0]) : end], len(entries) - 1, group)
    if wanted is None:
        return
    wanted.update(range(_FIRST_KEPT))
    yield start.join([entries[index] for index in sorted(wanted)]) + data[end:]
    may_define = [entry for index, entry in enumerate(entries) if index in wanted or b"q" in entry or b"r" in entry]
    if len(may_define) < len(entries):
        yield start.join(may_define) + data[end:]


def _first_unfinished(data: bytes) -> int:
    """Gloo's entries only retire. NCCL's have a state, whose text is written out where it is first used."""
    retired = _RETIRED_KEY.search(data) if b"gloo:" in data and b"nccl" not in data else None
    marks = (_reference(retired[1]) + pickle.NEWFALSE,) if retired else _UNFINISHED
    return min((at for at in map(data.find, marks) if at >= 0), default=len(data))


def _reference(definition: bytes) -> bytes:
    """The opcode that fetches what `definition` has stored."""
    return (b"h" if definition.startswith(b"q") else b"j") + definition[1:]


def _last_of_each_group(entries: bytes, count: int, group_key: bytes) -> set[int] | None:
    """Their places, from 1. None unless each entry has just one place that looks like its group's one-byte id."""
    values = b"".join(re.findall(re.escape(group_key) + rb"([KMJ].)", entries, re.DOTALL))
    if values[::2] != b"K" * count:
        return None
    ids, places = values[1::2], set()
    for group in set(ids):
        end = count
        for _ in range(FINISHED_KEPT):
            if (end := ids.rfind(group, 0, end)) < 0:
                break
            places.add(end + 1)
    return places
