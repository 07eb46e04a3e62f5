"""How far each process has come: its collectives, group by group, and its counters."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct, field

from postmortem.activity.frames import Stack
from postmortem.model.common import ProcessIds, Source


class Collective(Struct, frozen=True):
    """One operation that a rank has entered."""

    seq: int
    """Counts from 1 in its group, and compares across ranks; for a send or a receive it does not compare."""
    op: str
    """Without the backend: `all_reduce`, `barrier`, `send`, `recv`, `coalesced`."""
    done: bool
    order: int = 0
    """Rises with each operation of this process, across all of its groups."""
    p2p: bool = False
    peer: int | None = None
    """The other end of a send or a receive, as a rank within the group."""
    shapes: tuple[tuple[int, ...], ...] = ()
    """Of the inputs."""
    dtypes: tuple[str, ...] = ()
    frames: Stack = ()
    stated_elements: int | None = None
    """The size of its input, where the evidence gives that and no shape."""
    output_elements: int | None = None
    """Of all its outputs, for an all-to-all."""
    step: int | None = None
    """The step of training in which it was called, where a recorder counts those."""

    @property
    def elements(self) -> int | None:
        """Of its first input, which is what NCCL's watchdog counts."""
        return math.prod(self.shapes[0]) if self.shapes else self.stated_elements


class GroupProgress(Struct, frozen=True):
    """One process's view of one group."""

    name: str
    """The same on every member."""
    description: str = ""
    backend: str = ""
    members: tuple[int, ...] | None = None
    """Global ranks, in the group's order. Equal lists are one object."""
    entered: int | None = None
    """The number of the last collective that it has entered; 0 for none, None where the evidence does not say."""
    waiting: bool | None = None
    """Whether some operation that it entered in this group is unfinished."""
    counts_p2p: bool = False
    """Whether `entered` may count sends and receives too, so that it need not compare across ranks."""
    recent: tuple[Collective, ...] = ()
    """Oldest first: every unfinished operation, and the last few finished ones."""
    place: int | None = None
    """Its rank within the group, where its source knows it by that alone."""
    completed: int | None = None
    """A number that rises as the GPU finishes operations, which may be long after the host has entered them."""
    has_started: bool | None = None
    """Whether the GPU is recorded to have begun its oldest unfinished operation. Some jobs record no start at all."""
    unfinished_shape: tuple[int, ...] | None = None
    """Of a tensor of that operation, where no record says which operation it is."""
    device: int | None = None
    """CUDA's number for the process's GPU."""

    @property
    def is_on_device(self) -> bool:
        return self.backend.startswith("nccl")

    @property
    def has_work_on_device(self) -> bool:
        return bool(self.waiting) and self.is_on_device


class Communicator(NamedTuple):
    """One process's view of one of NCCL's communicators."""

    name: str
    rank: int
    size: int
    launches: Mapping[str, int]


class Progress(Struct, frozen=True):
    """One process's groups, at one moment."""

    who: ProcessIds
    source: Source
    origin: str
    """For the reader: "Flight Recorder", "the group's own counters", "NCCL RAS"."""
    groups: tuple[GroupProgress, ...]
    phase: Literal["unstarted", "ready", "destroyed"] | None = None
    """Of torch.distributed, where memory was read and has it imported. A job that never uses it is `unstarted`."""
    only_launches: bool = False
    """Whether its origin counts the collectives launched, and knows nothing of their end, nor of sends and receives."""
    has_other_groups: bool = False
    """Whether its origin says that the job has several groups, which `groups` need not show."""
    communicators: tuple[Communicator, ...] = ()


class DeviceQueue(NamedTuple):
    """What torch_xla has handed to a process's devices."""

    in_flight: int | None
    """How many programs are unfinished."""
    graphs: tuple[str, ...]
    """Their hashes, the last used first. Empty where they could not be read."""
    new_graphs: int
    """How many it has compiled that have never finished."""

    @property
    def candidates(self) -> tuple[str, ...]:
        """The graphs that may be in flight."""
        return self.graphs[: self.in_flight or 0]


class Counters(Struct, frozen=True):
    """Numbers that rise as a process works."""

    who: ProcessIds
    source: Source
    metrics: Mapping[str, int]
    """torch_xla's, under its own names: a counter's value, a metric's count of samples.

    JAX's: `Launches`, `Programs`, and the launches of each `Program FINGERPRINT`, which compare across processes.
    """
    variables: Mapping[str, int]
    """The whole numbers among `__main__`'s globals, where a script's loop has no function around it."""
    shapes: Mapping[int, Mapping[str, tuple[int, ...]]] = field(default_factory=dict)
    """Of the tensors and arrays in the job's own frames: by pthread id, then by `function.variable`."""
    queue: DeviceQueue | None = None


class PoolResult(Struct, frozen=True):
    """How one task of torch_xla's thread pool or process pool has ended, which the pool has not yet told."""

    who: ProcessIds
    """The process that holds the pool."""
    source: Source
    of_processes: bool
    """False: `index` is a replica thread's, within this process. True: it is a child's local rank."""
    index: int
    exception: str | None = None
    """`ValueError: text`, or None where the task returned."""
    frames: Stack = ()
    ordinal: int | None = None
    """A replica thread's global ordinal."""


class Uncaught(Struct, frozen=True):
    """The exception that ended a script whose process lives on, in an exit hook or waiting for its threads."""

    who: ProcessIds
    source: Source
    exception: str
    """`ValueError: text`."""
    frames: Stack = ()


class DeadTask(NamedTuple):
    """Work that a thread of the process has given up, by an exception that reached nobody."""

    exception: str
    frames: Stack
    source: Source
    future: str = ""
    """The variable, or asyncio's task, that keeps the exception. Empty where it was printed."""


class TrainerState(Struct, frozen=True):
    step: int | None = None
    """How many it has done."""
    has_run_out: bool = False
    """Whether its data gave no batch for the next."""


class Variables(Struct, frozen=True):
    """What the job's own frames held."""

    who: ProcessIds
    source: Source
    values: Mapping[int, Mapping[str, Mapping[str, str]]]
    """By pthread id, function and expression. `schema/variables.py` says how each is spelled."""
    trainers: Mapping[int, TrainerState] = field(default_factory=dict)
    """By pthread id."""
    dead_tasks: tuple[DeadTask, ...] = ()
