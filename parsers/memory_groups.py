"""What a group's counters, queues and ring, as read from memory, say of its progress."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec import Struct, convert
from msgspec.structs import replace

from postmortem.knowledge import torch
from postmortem.model.progress import Collective, GroupProgress
from postmortem.parsers.checked import maybe, of_type
from postmortem.parsers.collectives import (
    MOST_TENSORS,
    Shape,
    frames_of,
    integers,
    member_list,
    member_range,
    shapes_of,
    split_name,
    total_elements,
)

Stored = dict[str, Any]

_BATCHES_COUNTED = re.compile(r"1\.|2\.[0-5]\b")


class _StoredOperation(Struct):
    name: str
    seq: int = 0
    done: bool | None = None
    order: int = 0
    p2p: bool | None = None
    shapes: tuple[Shape, ...] = ()
    dtypes: tuple[str, ...] = ()
    frames: Any = None
    elements: int | None = None
    outputs: Any = None


class _Standing(NamedTuple):
    entered: int | None
    waiting: bool | None
    recent: list[Collective]
    completed: int | None = None
    has_started: bool | None = None


def group_progress(group: Stored, torch_version: str, device: int | None) -> Iterator[GroupProgress]:
    """One for each backend, since each counts for itself. The first has the group's own name, as in a dump."""
    name, description = of_type(group["name"], str), of_type(group.get("description", ""), str)
    if "member_range" in group:
        members: tuple[int, ...] | None = member_range(*integers(group["member_range"], 3))
    else:
        members = member_list(group.get("members", []))
    for index, backend in enumerate(group.get("backends") or [{"kind": ""}]):
        kind = of_type(backend["kind"], str)
        entered, waiting, recent, completed, has_started = _STANDINGS.get(kind, _by_ring)(backend)
        if _BATCHES_COUNTED.match(torch_version):  # what later marks a send or a receive was another flag then
            recent = [replace(each, p2p=each.op in torch.PAIRWISE) if not each.order else each for each in recent]
        counts_p2p = _may_count_batches(backend, recent, torch_version)
        title = f"{name}/{kind}" if index else name
        yield GroupProgress(
            title,
            description,
            kind,
            members,
            entered,
            waiting,
            counts_p2p,
            tuple(recent),
            completed=completed,
            has_started=has_started,
            unfinished_shape=None if recent else _oldest_shape(backend),
            device=device,
        )


def _operations(backend: Stored, key: str) -> list[Collective]:
    return list(map(_operation, convert(backend[key], list[_StoredOperation]))) if backend.get(key) else []


def _operation(stored: _StoredOperation) -> Collective:
    _, op, peer = split_name(stored.name)
    return Collective(
        seq=of_type(stored.seq, int),
        op=op,
        done=bool(stored.done),
        order=of_type(stored.order, int),
        p2p=bool(stored.p2p),
        peer=peer,
        shapes=stored.shapes[:MOST_TENSORS],
        dtypes=stored.dtypes[:MOST_TENSORS],
        frames=frames_of(stored.frames) if stored.frames else (),
        stated_elements=maybe(stored.elements, int),
        output_elements=total_elements(stored.outputs) if stored.outputs else None,
    )


def _gloo(backend: Stored) -> _Standing:
    """Only collectives take a tag, and members meet by tag: so the count of tags is the number that compares."""
    entered, sequence = of_type(backend["collectives"], int), of_type(backend["sequence"], int)
    recorded = _operations(backend, "recorded")
    queued = _operations(backend, "pending")
    recent = [operation for operation in recorded if not operation.p2p]
    # The newest torch records calls, not tags, and one call may take several.
    if not recent or recent[-1].seq != entered:
        recent = _numbered_by_tag(queued, entered, sequence)
    elif "pending" in backend and not queued:
        recent = [replace(operation, done=True) for operation in recent]
    unmatched = [_as_recorded(operation, recorded) for operation in _operations(backend, "pending_p2p")]
    known = "pending" in backend and ("pending_p2p" in backend or sequence == entered)
    return _Standing(entered, True if queued or unmatched else False if known else None, recent + unmatched)


def _numbered_by_tag(queued: list[Collective], entered: int, sequence: int) -> list[Collective]:
    """Work carries a number that sends and receives raise too. It gives the tag's where none can lie between."""
    if sequence == entered:
        return queued
    tail = [work for back, work in enumerate(reversed(queued)) if work.seq == sequence - back]
    return [replace(work, seq=work.seq - sequence + entered) for work in reversed(tail)]


def _as_recorded(unmatched: Collective, recorded: list[Collective]) -> Collective:
    """The ring's entry for a send or a receive, which has more to tell, where the ring has such entries."""
    alike = (each for each in recorded if (each.op, each.peer, each.done) == (unmatched.op, unmatched.peer, False))
    return next(alike, unmatched)


def _nccl(backend: Stored) -> _Standing:
    entered, queued = of_type(backend["sequence"], int), _operations(backend, "pending")
    enqueued, completed = (maybe(backend.get(key), int) for key in ("last_enqueued", "last_completed"))
    waiting: bool | None = bool(queued)
    is_connecting = enqueued == entered - 1 and backend.get("operations") == entered
    if not queued and entered and (enqueued == -1 or is_connecting):
        waiting = None  # it is still connecting, or waits in the call and has no watchdog
    elif "pending" not in backend:
        waiting = None if enqueued is None else enqueued != completed
    recent = _without_batch_ends(_operations(backend, "recorded"))
    if waiting is None and enqueued == -1:
        recent = recent[-1:]  # without a watchdog nothing retires
    elif queued and all(operation.done for operation in recent):
        recent += queued
    waiting = True if waiting is False and _any_pending(recent) else waiting
    return _Standing(entered, waiting, recent, completed, _has_started(backend, recent))


def _has_started(backend: Stored, recent: list[Collective]) -> bool | None:
    """Of the oldest unfinished operation. A group that also sends has two series of numbers, which do not compare."""
    started = maybe(backend.get("last_started"), int)
    oldest = next((each for each in recent if not each.done), None)
    is_mixed = backend.get("p2p") and backend["sequence"]
    return None if started is None or started < 0 or oldest is None or is_mixed else started >= oldest.seq


def _oldest_shape(backend: Stored) -> tuple[int, ...] | None:
    return shapes_of([backend["oldest_shape"]])[0] if "oldest_shape" in backend else None


def _may_count_batches(backend: Stored, recent: list[Collective], torch_version: str) -> bool:
    """Up to torch 2.5, NCCL gives a batch of sends and receives a collective's number, and none of their own."""
    if backend["kind"] != "nccl" or not _BATCHES_COUNTED.match(torch_version):
        return False
    unaccounted = backend.get("operations") != backend["sequence"] + backend.get("p2p", 0)
    return unaccounted or any(each.op == "coalesced" or (each.p2p and not backend["p2p"]) for each in recent)


def _by_ring(backend: Stored) -> _Standing:
    """A backend whose own counters we cannot interpret."""
    has_started = maybe(backend.get("oldest_has_started"), bool)
    if "recorded" not in backend:
        return _Standing(
            None, None if has_started is None else True, [], maybe(backend.get("oldest_number"), int), has_started
        )
    entered = of_type(backend["recorded"][-1]["collective"], int) if backend["recorded"] else 0
    recent = _without_batch_ends(_operations(backend, "recorded"))
    completed = max((each.order for each in recent if each.done), default=None)
    return _Standing(entered, _any_pending(recent), recent, completed, has_started)


def _any_pending(operations: list[Collective]) -> bool:
    return not all(operation.done for operation in operations)


def _without_batch_ends(recorded: list[Collective]) -> list[Collective]:
    """The members of a batch of sends and receives name their peers; the entry that ends it adds nothing."""
    return [
        operation
        for before, operation in zip([None, *recorded], recorded, strict=False)
        if not (operation.op == "coalesced" and before and before.p2p and before.seq == operation.seq)
    ]


_STANDINGS: dict[str, Callable[[Stored], _Standing]] = {"gloo": _gloo, "check": _gloo, "nccl": _nccl}
