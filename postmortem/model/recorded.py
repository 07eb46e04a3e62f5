"""What `run`, `watch` and the torch_xla recorder kept while the job ran."""

from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from postmortem.activity.frames import Frame, Stack
from postmortem.model.common import ProcessIds, Source

_LEAST_WAIT = 2.0


class MemoryCurve(Struct, frozen=True):
    who: ProcessIds
    source: Source
    points: tuple[tuple[float, int], ...]
    """Seconds since the epoch, and resident bytes."""
    limit_bytes: int | None = None


class Run(Struct, frozen=True):
    """What one `run` or `watch` knew of its job when it wrote a capture. Times are seconds since the epoch."""

    id: str
    host: str
    source: Source
    started: float
    written: float
    still_seconds: float = 0.0
    """For how long the job had made no progress, until then or until its first failure."""
    stalled: bool = False
    """Whether that was long enough to call it a hang. Otherwise it was advancing, whatever one look at it shows."""
    signal: str | None = None
    """The signal from outside that told the job to end."""
    signalled: float | None = None
    ended: bool = False
    exit_status: int | None = None
    """Of the command, negative for a signal. `watch` does not learn it."""


class RingEntry(NamedTuple):
    """One thing that a core did."""

    kind: str
    """`batch`, `no-batch` (its loader ran out), `collective` and `p2p` (traced, not yet run), `rendezvous`, `graph`,
    or `wait` (for the value of a graph that is already launched)."""
    op: str
    """A collective's name, a rendezvous' tag, or what ran a graph: `sync`, `item`, `sync_multi`."""
    step: int
    seq: int
    """How many collectives the core has traced, this one included. It compares across cores."""
    time: float
    source: Source
    done: bool = True
    site: Frame | None = None
    """The user's line."""
    call: str = ""
    """What that line called: `xm.mesh_reduce`."""
    shapes: tuple[tuple[int, ...], ...] = ()
    """The first few."""
    groups: str = ""
    hash: str = ""
    """Of a collective's operation, groups, types and shapes; of all the batches and collectives traced into a graph."""
    compiles: int = 0
    """How many compiles its process began during the call."""
    cpu_seconds: float = 0.0
    """What its thread used during a call in which the process compiled."""


class CoreLog(Struct, frozen=True):
    """What the torch_xla recorder kept of one core. `who.rank` is the core's ordinal."""

    who: ProcessIds
    source: Source
    entries: tuple[RingEntry, ...] = ()
    """Oldest first."""
    world_size: int | None = None
    replica: int = 0
    """Its index among the cores of its process."""
    replicas: int = 1
    alive: float = 0.0
    """When its process last showed a sign of life."""
    compiling: bool = False
    """Whether the process was compiling then."""
    returned: bool = False
    exception: str | None = None
    frames: Stack = ()
    """Of the exception."""
    ended: float | None = None

    @property
    def last(self) -> RingEntry | None:
        return self.entries[-1] if self.entries else None

    @property
    def step(self) -> int:
        return self.last.step if self.last else 0

    @property
    def seq(self) -> int:
        return self.last.seq if self.last else 0

    @property
    def waits_for_device(self) -> bool:
        return bool(self.last and not self.last.done and self.last.kind in ("graph", "wait") and not self.ended)

    @property
    def still_seconds(self) -> float:
        """From its last entry to its process's last sign of life, or its own end."""
        return (self.ended or self.alive) - self.last.time if self.last else 0.0

    @property
    def has_waited_long(self) -> bool:
        """Longer than its steps have been taking, and not for a compile."""
        recent = self.entries[-100:]
        gaps = sorted(after.time - before.time for before, after in pairwise(recent) if not after.compiles)
        return not self.compiling and self.still_seconds >= max([_LEAST_WAIT, *(3 * gap for gap in gaps[-2:-1])])
