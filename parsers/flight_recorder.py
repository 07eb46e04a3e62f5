"""PyTorch's Flight Recorder dumps, as a pickle or as JSON. The rank is only in the file's name."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec.structs import replace

from postmortem.knowledge import torch
from postmortem.knowledge.torch import RECORDER_SETTING
from postmortem.model.common import Gap, ProcessIds, Source
from postmortem.model.findings import Finding
from postmortem.model.progress import Collective, GroupProgress, Progress
from postmortem.parsers import plain_pickle
from postmortem.parsers.checked import of_type
from postmortem.parsers.collectives import member_list
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.flight_recorder_ring import Track, tracks_of
from postmortem.parsers.flight_recorder_skim import skimmed

_KEYS = rb"pg_config|pg_status|nccl_comm_state|comm_lib_version|collective_seq_id|profiling_name"
_PICKLE = re.compile(rb"\x80[\2-\5].*?(?:%b|entries.*version|version.*entries)" % _KEYS, re.DOTALL)
_JSON = re.compile(
    rb'\s*\{\s*"(?:version|entries|nccl_version|%b)"\s*:' % _KEYS,
)
_JSON_KEY = re.compile(rb'"(?:%b)"\s*:' % _KEYS)
_MOST_GROUPS = 4096


class _Status(NamedTuple):
    """Of the last operations of either kind: a send or a receive puts its own number here."""

    enqueued: int
    completed: int


class _Config(NamedTuple):
    description: str
    members: tuple[int, ...] | None


def _recognises(head: bytes) -> bool:
    return bool(_PICKLE.match(head) or (_JSON.match(head) and _JSON_KEY.search(head)))


def _parse(data: bytes, name: str) -> Iterator[Finding]:
    try:
        groups = _groups(of_type(_load(data), dict))
    except KeyError as error:
        raise ValueError(f"it lacks {error}") from error
    except (TypeError, AttributeError, RecursionError) as error:
        raise ValueError("it is not built like one") from error
    if groups:
        yield Progress(ProcessIds(), Source(name), torch.RECORDER, groups)
    else:
        yield Gap(
            f"The collectives in {name}",
            "This Flight Recorder dump is empty: the recorder was off, or nothing had been recorded.",
            f"Run `postmortem collect` on the hung job, or restart it with {RECORDER_SETTING}.",
        )


def _load(data: bytes) -> object:
    if data.startswith(b"\x80"):
        for shorter in skimmed(data):
            with suppress(ValueError):
                return plain_pickle.load(shorter)
        return plain_pickle.load(data)
    plain_pickle.check_size(data)
    return json.loads(data)


def _groups(dump: dict[str, Any]) -> tuple[GroupProgress, ...]:
    entries = of_type(dump.get("entries") or [], list)
    tracks = tracks_of(entries)
    configs = _configs(dump.get("pg_config") or {})
    statuses = {int(key): _status(value) for key, value in of_type(dump.get("pg_status") or {}, dict).items()}
    ids = _ids_by_name(tracks, configs, statuses)
    only_active = not any(track.finished for track in tracks.values()) and _has_finished(statuses)
    # Where every status has found its group, or the ring is whole, a group without either has recorded nothing.
    complete = set(ids.values()) >= statuses.keys() if statuses else bool(entries) and not entries[0].get("record_id")
    numbered = _statuses_are_numbered(tracks, statuses)
    groups = []
    for name in {**configs, **tracks}:
        config, status = configs.get(name, _Config("", None)), statuses.get(ids.get(name, -1))
        if name in tracks:
            groups.append(_recorded_group(tracks[name], config, status if only_active else None))
        else:
            groups.append(_quiet_group(name, config, status, complete, numbered))
    return tuple(groups)


def _configs(table: object) -> dict[str, _Config]:
    """Gloo's one entry has no name, and the members of whichever group was made last."""
    if len(of_type(table, dict)) > _MOST_GROUPS:
        raise ValueError("it has too many groups")
    return {
        of_type(name, str): _Config(of_type(config.get("desc", ""), str), member_list(config["ranks"]))
        for name, config in of_type(table, dict).items()
        if name and isinstance(config, dict)
    }


def _status(status: dict[str, Any]) -> _Status:
    numbers = status["last_enqueued_collective"], status["last_completed_collective"]
    return _Status(*(of_type(int(number) if isinstance(number, str) else number, int) for number in numbers))


def _has_finished(statuses: dict[int, _Status]) -> bool:
    return any(status.completed > 0 for status in statuses.values())


def _statuses_are_numbered(tracks: dict[str, Track], statuses: dict[int, _Status]) -> bool:
    """Whether a status holds an operation's number. The newest torch puts its own count there, from 0."""
    both = [(track.kept[0].seq, statuses[track.pg_id]) for track in tracks.values() if track.pg_id in statuses]
    agreeing = sum(status.enqueued == seq for seq, status in both)
    return 2 * agreeing >= len(both) and all(status.enqueued for status in statuses.values())


def _ids_by_name(tracks: dict[str, Track], configs: dict[str, _Config], statuses: dict[int, _Status]) -> dict[str, int]:
    """Statuses go by a number of the process's own, which only entries tie to a name.

    Names that are numbers rise in the order of making, as those numbers do. So between two known pairs, the others
    pair up in order, provided that there are as many of each.
    """
    ids = {name: track.pg_id for name, track in tracks.items() if track.pg_id is not None}
    if not all(re.fullmatch(r"0|[1-9][0-9]{0,5}", name) for name in (*configs, *ids)):
        return ids
    known = sorted((int(name), pg_id) for name, pg_id in ids.items())
    if any(first[1] >= second[1] for first, second in pairwise(known)):
        return ids
    names, numbers = sorted(map(int, configs)), sorted(statuses)[:_MOST_GROUPS]
    for low, high in pairwise([(-1, -1), *known, (1 << 64, 1 << 64)]):
        names_between = [str(name) for name in names if low[0] < name < high[0]]
        numbers_between = [number for number in numbers if low[1] < number < high[1]]
        if len(names_between) == len(numbers_between):
            ids.update(zip(names_between, numbers_between, strict=True))
    return ids


def _recorded_group(track: Track, config: _Config, status: _Status | None) -> GroupProgress:
    """`status` is given where the dump has left out the finished entries."""
    recent = track.kept[::-1]
    counts_p2p = track.counts_p2p
    if status and recent and track.backend == "nccl":
        recent = _settle_batches(recent, track.batched, status)
        # A collective that came after a pending send or receive may have finished, and be missing.
        counts_p2p = counts_p2p or (recent[-1].p2p and status.enqueued not in (recent[-1].seq, recent[-1].seq - 1))
    waiting = not all(operation.done for operation in recent)
    description = track.description or config.description
    return GroupProgress(
        track.name,
        description,
        track.backend,
        config.members,
        track.entered,
        waiting,
        counts_p2p,
        tuple(recent),
        has_started=track.has_started if waiting else None,
    )


def _settle_batches(recent: list[Collective], batched: bool, status: _Status) -> list[Collective]:
    """A finished batch has lost its end, and its members stay behind as if pending. The status tells them."""
    numbers = [operation.seq for operation in recent if operation.p2p]
    if not (batched or len(set(numbers)) < len(numbers) or status.completed in numbers):
        return recent
    idle = status.enqueued == status.completed
    last = status.completed if status.completed in numbers else max(numbers, default=0) if idle else 0
    finished = [replace(operation, done=True) for operation in recent if operation.p2p and operation.seq <= last]
    return finished[-4:] + [operation for operation in recent if not (operation.p2p and operation.seq <= last)]


def _quiet_group(name: str, config: _Config, status: _Status | None, complete: bool, numbered: bool) -> GroupProgress:
    """One with no entry in the dump."""
    if status is None or status.enqueued < 0:
        entered, waiting = (0, False) if complete and status is None else (None, None)
        return GroupProgress(name, config.description, "", config.members, entered, waiting)
    entered, waiting = status.enqueued if numbered else None, status.enqueued != status.completed
    return GroupProgress(name, config.description, "", config.members, entered, waiting, counts_p2p=numbered)


DOCUMENT = DocumentFormat("Flight Recorder dump", _recognises, _parse, max_bytes=128 << 20)
