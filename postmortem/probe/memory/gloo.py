"""A `ProcessGroupGloo`: its counters, the work in its queues, and the sends and receives that its transport holds.

Its last members stand in a fixed order before `seq_`, whose getter tells where that is.
"""

from __future__ import annotations

import re
from contextlib import suppress

from postmortem.probe.memory import cpp, tensors
from postmortem.probe.memory.space import Library, Space, Unreadable, require
from postmortem.schema.memory import Backend, Operation

_SEQUENCE = "_ZN4c10d16ProcessGroupGloo25getSequenceNumberForGroupEv"
_WORK_SEQUENCE = "_ZNK4c10d16ProcessGroupGloo9AsyncWork17getSequencenumberEv"
_IN_PROGRESS = 2 * cpp.CONDITION + cpp.MUTEX + cpp.VECTOR
_QUEUE = _IN_PROGRESS + cpp.DEQUE
_TAGS = _QUEUE + 4
_THREADS = _QUEUE + 8 + cpp.VECTOR
_CONTEXTS = _THREADS + cpp.VECTOR

_WORK_CLASS = re.compile(r"Async(SparseAllreduce|Allreduce|Allgather|Alltoall|Barrier|Broadcast|Gather|Reduce|Scatter)")
_OPERATIONS = {
    "SparseAllreduce": "sparse_all_reduce",
    "Allreduce": "all_reduce",
    "Allgather": "all_gather",
    "Alltoall": "all_to_all",
}
_WITHOUT_INPUT_LIST = ("barrier", "all_to_all", "scatter")
_WORK_BYTES = 1024
_PAIR_BYTES = 1024
_TRANSPORT_BYTES = 400
_FIRST_COLLECTIVE_SLOT = 1 << 32
_MOST_WORK = 4096
_MOST_TENSORS = 1024
_SMALL_GROUP, _LARGEST_GROUP = 64, 4096


def counters(space: Space, library: Library, backend: int) -> Backend:
    sequence = backend + cpp.getter_offset(library, _SEQUENCE)
    threads = cpp.vector(space, sequence - _THREADS, 8, _MOST_WORK)
    slots = cpp.vector(space, sequence - _IN_PROGRESS, 8, _MOST_WORK)
    require(len(threads) == len(slots) > 0, "a Gloo group is not laid out as we know it")
    return {"sequence": space.word(sequence), "collectives": space.number(sequence - _TAGS, 4) & 0xFFFFFFFF}


def details(space: Space, library: Library, backend: int, place: tuple[int, int]) -> Backend:
    """Each part is left out where it changes under us, as it will in a group that is busy."""
    found = counters(space, library, backend)
    sequence = backend + cpp.getter_offset(library, _SEQUENCE)
    with suppress(Unreadable):
        works = [*cpp.pointers(space, sequence - _IN_PROGRESS, _MOST_WORK)]
        works += cpp.deque_of_pointers(space, sequence - _QUEUE, _MOST_WORK)
        pending = [_operation(space, library, work) for work in dict.fromkeys(works) if work]
        require(all(0 < operation["seq"] <= found["sequence"] for operation in pending), "the queue has moved on")
        found["pending"] = sorted(pending, key=lambda operation: operation["seq"])
    # It takes a read for each peer, so a large group must show that it has ever sent or received.
    if place[1] <= (_SMALL_GROUP if found["sequence"] == found["collectives"] else _LARGEST_GROUP):
        with suppress(Unreadable):
            contexts = cpp.vector(space, sequence - _CONTEXTS, 16, _MOST_WORK)
            found["pending_p2p"] = [each for at in contexts for each in _unmatched(space, space.word(at), *place)]
    return found


def _operation(space: Space, library: Library, work: int) -> Operation:
    kind = _WORK_CLASS.search(cpp.class_name(space, work))
    if not kind:
        raise Unreadable("a queue holds something other than work")
    name = _OPERATIONS.get(kind[1], kind[1].lower())
    sequence = work + cpp.getter_offset(library, _WORK_SEQUENCE)
    operation: Operation = {"name": f"gloo:{name}", "seq": space.word(sequence)}
    inputs = [] if name in _WITHOUT_INPUT_LIST else _inputs(space, sequence)
    described = [each for each in (tensors.describe(space, tensor) for tensor in inputs) if each]
    if inputs and len(described) == len(inputs):
        operation["shapes"] = [shape for shape, _ in described]
        operation["dtypes"] = [dtype for _, dtype in described]
    return operation


def _inputs(space: Space, start: int) -> list[int]:
    """The first flat list of tensors among the members that each kind of work adds."""
    for address in range(start, start + _WORK_BYTES, 8):
        with suppress(Unreadable):
            items = cpp.pointers(space, address, _MOST_TENSORS)
            if items and all(tensors.is_tensor(space, item) for item in items):
                return list(items)
    return []


def _unmatched(space: Space, context: int, rank: int, size: int) -> list[Operation]:
    """Each pair keeps the pending sends and receives with its peer, and the transport those from any peer."""
    transport = next((word for word in space.words(context, 12) if _is_tcp(space, word, "Context")), 0)
    require(transport, "the transport is not TCP")
    names = ["gloo:recv" for table in cpp.hash_tables(space, transport, _TRANSPORT_BYTES)[:1] if _holds(space, table)]
    offsets = None
    for peer, pair in enumerate(_pairs(space, transport, size)):
        if pair and peer != rank:
            offsets = offsets or _pending_tables(space, pair)
            tables = {f"gloo:send {rank}->{peer}": pair + offsets[0], f"gloo:recv {rank}<-{peer}": pair + offsets[1]}
            names += [name for name, table in tables.items() if _holds(space, table)]
    return [{"name": name, "p2p": True} for name in names]


def _is_tcp(space: Space, obj: int, kind: str) -> bool:
    name = cpp.class_name(space, obj)
    return name.startswith("N4gloo9transport3tcp") and name.endswith(f"{kind}E")


def _holds(space: Space, table: int) -> bool:
    """A table goes by slot. The user's tag is the slot of a send or a receive; a collective's is far higher."""
    slots = cpp.hash_items(space, table, _MOST_WORK)
    return any(space.word(at) < _FIRST_COLLECTIVE_SLOT and not cpp.deque_is_empty(space, at + 8) for at in slots)


def _pairs(space: Space, transport: int, size: int) -> tuple[int, ...]:
    for address in range(transport + 16, transport + 64, 8):
        with suppress(Unreadable):
            pairs = cpp.pointers(space, address, size)
            if len(pairs) == size and all(_is_tcp(space, pair, "Pair") for pair in pairs[:2] if pair):
                return pairs
    raise Unreadable("the transport is not laid out as we know it")


def _pending_tables(space: Space, pair: int) -> tuple[int, int]:
    tables = [address - pair for address in cpp.hash_tables(space, pair, _PAIR_BYTES)]
    require(len(tables) >= 2 and tables[1] - tables[0] == cpp.HASH_TABLE, "a pair is not laid out as we know it")
    return tables[0], tables[1]
