"""`memory.json`: what was read from one process's memory in one sample. A part that was not there has no key."""

from __future__ import annotations

from typing import TypedDict

from postmortem.schema.waits import StoredRay, StoredTask, StoredThread

FILE = "memory.json"
MARK = "postmortem_memory"
"""The first key. Its value is the version."""
VERSION = 1

C10D, JAX, RAY_TRAIN, TORCH_XLA = "torch.distributed", "JAX", "Ray Train", "torch_xla"


class StoredIdentity(TypedDict):
    runtime: str
    rank: int | None
    world_size: int | None


class StoredFrame(TypedDict):
    function: str
    file: str
    line: int | None


class StoredFailure(TypedDict):
    exception: str
    frames: list[StoredFrame]
    """Innermost first."""


class PoolTask(TypedDict):
    of_processes: bool
    index: int
    ordinal: int | None
    state: str
    """`running`, `returned` or `raised`."""
    failure: StoredFailure | None


class Operation(TypedDict, total=False):
    name: str
    """As torch names it: `gloo:all_reduce`, `nccl:send 0->1`."""
    seq: int
    """In Gloo's queues it is the work's place in `sequence`."""
    done: bool
    order: int
    p2p: bool
    collective: int
    """In the ring: the number of the group's last collective at the time."""
    shapes: list[list[int]]
    dtypes: list[str]
    outputs: list[list[int]]
    """Their shapes, for an all-to-all."""
    elements: int
    """In NCCL's queue: the size of the first input."""
    time: float
    frames: list[StoredFrame]
    """Where it was called, innermost first. Only for a group's oldest unfinished entries."""


class Backend(TypedDict, total=False):
    """One backend of a group, with its counters as it keeps them."""

    kind: str
    """`gloo`, `nccl`, `nccl2`, `nccl-lazy`; `check` for the group that TORCH_DISTRIBUTED_DEBUG=DETAIL adds."""
    sequence: int
    """Gloo counts sends and receives in it; NCCL does not."""
    collectives: int
    """Gloo's count of tags, which only collectives take."""
    p2p: int
    operations: int
    """NCCL's count of all operations, each of a batch among them."""
    last_enqueued: int
    last_started: int
    """-1 unless the job times its collectives."""
    last_completed: int
    oldest_number: int
    """For `nccl2`: that of the oldest unfinished work. Absent where there is none."""
    oldest_has_started: bool
    oldest_shape: list[int]
    """Of one of its tensors."""
    pending: list[Operation]
    """The work in its queues. Absent where they could not be read."""
    pending_p2p: list[Operation]
    """Gloo's sends and receives that no peer has matched. Absent where they were not read."""
    recorded: list[Operation]
    """From the Flight Recorder's ring, oldest first: what is unfinished, and the last few that are finished."""


class StoredGroup(TypedDict, total=False):
    name: str
    description: str
    members: list[int]
    member_range: list[int]
    """In place of `members`, where they are evenly spaced: start, stop and step."""
    backends: list[Backend]


class StoredCommunicator(TypedDict):
    hash: str
    """The same on every member."""
    rank: int
    size: int
    device: int
    launches: dict[str, int]
    """By kind: `AllReduce`. Sends, receives and the collectives of a CUDA graph are not counted."""


class StoredDevices(TypedDict):
    own: list[int]
    """The ordinals of those that this process drives."""
    total: int
    in_flight: int
    """The programs launched and not finished, on the busiest of its own."""


class StoredXla(TypedDict):
    """Each is None where it was not there, or could not be read."""

    devices: StoredDevices | None
    graphs: list[str] | None
    """Their hashes, the last used first."""
    new_graphs: int | None
    """How many it has compiled that have never finished."""


class StoredGap(TypedDict):
    what: str
    why: str


class Reading(TypedDict, total=False):
    postmortem_memory: int
    versions: dict[str, str]
    environment: dict[str, str]
    identities: list[StoredIdentity]
    variables: dict[str, int]
    metrics: dict[str, int]
    torch_xla: StoredXla
    jax_process_index: int
    """On a TPU it need not be the rank that `identities` has, which is the id at the coordinator."""
    pool_tasks: list[PoolTask]
    uncaught: StoredFailure
    shapes: dict[str, dict[str, list[int]]]
    """Of the tensors in the job's own frames: by pthread id, then by `function.variable`."""
    loopback: bool
    """Whether its rendezvous is at a loopback address."""
    distributed: str
    """torch.distributed's phase, where it is imported: `unstarted`, `ready` or `destroyed`."""
    groups: list[StoredGroup]
    communicators: list[StoredCommunicator]
    ray: StoredRay
    threads: list[StoredThread]
    """Those that await or give something, in a process that has Ray or asyncio's tasks."""
    tasks: list[StoredTask]
    task_stacks: list[list[StoredFrame]]
    gaps: list[StoredGap]
