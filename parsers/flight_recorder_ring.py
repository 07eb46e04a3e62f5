"""The entries of a Flight Recorder dump, cut down to what a verdict needs of each group."""

from functools import lru_cache
from operator import itemgetter
from typing import Any

from msgspec import Struct, field

from postmortem.activity.frames import Frame, Stack
from postmortem.model.progress import Collective
from postmortem.parsers.checked import of_type
from postmortem.parsers.collectives import dtypes_of, shapes_of, split_name, total_elements
from postmortem.parsers.flight_recorder_skim import FINISHED_KEPT
from postmortem.parsers.interning import intern_stack

Entry = dict[str, Any]

_MOST_KEPT = 8192
_MOST_FRAMES = 100
_FIELDS_OF_A_FRAME = itemgetter("name", "filename", "line")
_P2P = ("send", "recv")
_BATCH_END = "coalesced"
_HAS_STARTED: dict[object, bool] = {"scheduled": False, "started": True}


class Track(Struct):
    """One group's entries, taken newest first."""

    name: str
    description: str
    backend: str
    pg_id: int | None
    entered: int
    counts_p2p: bool = False
    batched: bool = False
    """Whether it was seen to batch its sends and receives."""
    kept: list[Collective] = field(default_factory=list)
    finished: int = 0
    has_started: bool | None = None
    """Of the oldest unfinished entry so far."""
    batch: tuple[tuple[int, int], bool] | None = None
    """The numbers of the batch that we are within, and whether it is done."""
    later_p2p: int | None = None
    """The collective number that the next entry carries, if that is a send or a receive."""

    def take(self, entry: Entry, with_frames: bool) -> None:
        _, op, peer = split_name(of_type(entry.get("profiling_name", ""), str))
        numbers = _collective_number(entry), of_type(entry.get("p2p_seq_id", 0), int)
        p2p = op in _P2P or entry.get("is_p2p") is True
        done = self._is_done(entry, op, numbers)
        self._note_numbering(p2p, numbers)
        if not done and (op == _BATCH_END or not self.batch):
            self.has_started = _HAS_STARTED.get(entry.get("state"))
        if self._repeats_batch(p2p, numbers[0]) or (done and self.finished >= FINISHED_KEPT):
            return
        self.finished += done
        self.kept.append(
            Collective(
                (p2p and numbers[1]) or numbers[0],
                op,
                done,
                of_type(entry.get("record_id", 0), int),
                p2p,
                peer,
                shapes_of(entry.get("input_sizes") or []),
                dtypes_of(entry.get("input_dtypes") or []),
                _frames(entry) if with_frames and not (done and self.kept) else (),
                output_elements=total_elements(entry.get("output_sizes") or []) if "all_to_all" in op else None,
            )
        )

    def _is_done(self, entry: Entry, op: str, numbers: tuple[int, int]) -> bool:
        """NCCL retires what has timed out too, and marks only the entry that ends a batch. Gloo marks no state."""
        done = entry.get("state") == "completed" or (self.backend != "nccl" and entry.get("retired") is True)
        if op == _BATCH_END:
            self.batch = numbers, done
        elif self.batch and self.batch[0] == numbers:
            return done or self.batch[1]
        else:
            self.batch = None
        return done

    def _note_numbering(self, p2p: bool, numbers: tuple[int, int]) -> None:
        """Up to torch 2.5, a send or a receive may take a collective's number."""
        if (p2p and not numbers[1]) or self.later_p2p not in (None, numbers[0]):
            self.counts_p2p = True
        self.later_p2p = numbers[0] if p2p else None

    def _repeats_batch(self, p2p: bool, number: int) -> bool:
        """A batch of collectives stands as its end; one of sends and receives, as its members, which name peers."""
        if not (self.batch and self.kept and self.kept[-1].op == _BATCH_END):
            return False
        if not p2p:
            return self.kept[-1].seq == number and not self.kept[-1].p2p
        if self.kept[-1].done == self.batch[1] and self.finished < FINISHED_KEPT:
            self.finished -= self.kept.pop().done
        self.batched = True
        return False


def tracks_of(entries: list[Entry]) -> dict[str, Track]:
    tracks: dict[str, Track] = {}
    # Most entries are long finished. These groups have all of those that they need.
    full: set[object] = set()
    taken = 0
    for entry in reversed(entries):
        if entry.get("pg_id") in full and _needs_nothing(entry):
            continue
        name, description = _group(entry)
        track = tracks.get(name) or tracks.setdefault(name, _new_track(name, description, entry))
        if track.pg_id not in (None, entry.get("pg_id")):
            continue  # of a group that was destroyed, whose name was given again
        before = len(track.kept)
        track.take(entry, with_frames=taken < _MOST_KEPT // 8)
        taken += len(track.kept) - before
        if track.finished >= FINISHED_KEPT and track.pg_id is not None:
            full.add(track.pg_id)
            track.later_p2p = None
        if taken > _MOST_KEPT:
            raise ValueError(f"over {_MOST_KEPT} of its entries are unfinished")
    return tracks


def _needs_nothing(entry: Entry) -> bool:
    name = entry["profiling_name"]
    if entry.get("state") == "completed":
        return bool(name != "nccl:coalesced")
    return bool(entry.get("retired") and name.startswith("gloo"))


def _new_track(name: str, description: str, newest: Entry) -> Track:
    backend = split_name(of_type(newest.get("profiling_name", ""), str))[0]
    pg_id = newest.get("pg_id")
    return Track(name, description, backend, pg_id if type(pg_id) is int else None, _collective_number(newest))


def _group(entry: Entry) -> tuple[str, str]:
    """The first versions have no name, only a number, which need not be the same on each rank."""
    if "process_group" not in entry:
        return str(of_type(entry["pg_id"], int)), ""
    name, description = of_type(entry["process_group"], list)
    return of_type(name, str), of_type(description, str)


def _collective_number(entry: Entry) -> int:
    return of_type(entry["collective_seq_id"] if "collective_seq_id" in entry else entry["seq_id"], int)


def _frames(entry: Entry) -> Stack:
    return _stack(tuple(map(_FIELDS_OF_A_FRAME, of_type(entry.get("frames") or [], list)[:_MOST_FRAMES])))


@lru_cache(maxsize=256)
def _stack(rows: tuple[tuple[object, ...], ...]) -> Stack:
    return intern_stack(Frame(of_type(name, str), of_type(file, str), of_type(line, int)) for name, file, line in rows)
