"""Things that happened, as logs and the kernel tell them. Each kind of event is a class."""

import enum
from collections.abc import Hashable
from typing import Any, ClassVar, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from postmortem.activity.frames import Stack
from postmortem.model.clock import Stamp, Time
from postmortem.model.common import ProcessIds, Source
from postmortem.model.reports import (
    EndReason,
    FailureKind,
    FailureTrait,
    FinishOf,
    Listing,
    Reporter,
    StallOn,
    TimeoutOf,
)

_ENTRY_POINTS = ("<module>", "_run_module_as_main", "_bootstrap", "_wrap", "_process_worker", "<cell")
_RECORDING_WRAPPER = "elastic/multiprocessing/errors/__init__.py"
"""torch's `@record` catches an exception only to write it down, and raises it again."""


class TracebackContext(enum.Enum):
    """Where a traceback comes from, as the lines above it or the place where it was found tell."""

    IGNORED = enum.auto()
    THREAD = enum.auto()
    CHILD = enum.auto()
    LOGGED = enum.auto()
    TRIMMED = enum.auto()
    """Hydra printed it without its outer frames, and then exited."""
    POOL = enum.auto()
    """It was never printed: torch_xla's pool holds it until the other cores return."""
    HELD = enum.auto()
    """It has ended the script of a process that lives on."""


class Placement(Struct, frozen=True):
    """What a message says of the job's layout, and of its writer's place in it."""

    world: int | None = None
    nodes: int | None = None
    several_nodes: bool = False
    local_size: int | None = None
    job: str | None = None
    """The scheduler's id."""
    launcher_pid: int | None = None
    listing: Listing | None = None
    group: str | None = None
    group_rank: int | None = None
    group_size: int | None = None
    group_peers: int | None = None
    is_global: bool = False
    """Whether the ranks in this message's group were found to be the global ones."""


NO_PLACEMENT = Placement()


class Event(Struct, frozen=True):
    who: ProcessIds
    """Whom it is about, which for a launcher's line is not the writer."""
    source: Source
    text: str
    frames: Stack = ()
    lines: tuple[str, ...] = ()
    """To quote, where `text` is not all."""
    details: tuple[str, ...] = ()
    """The next few lines of its stream, in which a message may go on."""
    described: bool = False
    """Whether `text` is our description of a record, so that there is nothing to quote."""
    reporter: Reporter = Reporter.SELF
    signal: str | None = None
    """As in `SIGSEGV`."""
    placement: Placement = NO_PLACEMENT
    named_hosts: tuple[str, ...] = ()
    """Those at which the message points. They need not be its writer's."""

    stamp: Stamp | None = None
    stamped: bool = False
    """Whether `stamp` is its own. Otherwise it is that of a line above, and it happened then or later."""
    collected: float | None = None
    """The seconds of a log collector's stamp, where one stands before the writer's own."""
    seconds: float | None = None
    """Since the epoch, once `evidence` has put the job's stamps on one clock."""

    level: str = ""
    repeated: int = 0
    """How many more ranks wrote the same, by Ray's count."""
    generic: bool = False
    """Whether the message says little, so that any other on this line or the next few is the better reading."""
    quoted: bool = False
    """Whether a person mentions the message, as in an issue's text."""

    context: TracebackContext | None = None
    interleaved: bool = False
    """Whether several processes wrote their tracebacks at once, so that `frames` are a mixture."""
    hooked: bool = False
    """Whether torch's hook printed the traceback, as it does only for an exception that nothing caught."""

    @property
    def time(self) -> Time:
        return Time(self.source.file, self.source.line, self.seconds, self.stamped, self.stamp, self.who.host)

    @property
    def variety(self) -> Hashable:
        """What sets it apart from other events of its class."""
        return None

    @property
    def is_fatal(self) -> bool:
        """Whether it surely ended its process. A caught exception's traceback starts at its handler, not at the top."""
        if self.context:
            return self.context not in (TracebackContext.IGNORED, TracebackContext.THREAD, TracebackContext.LOGGED)
        if self.reporter is not Reporter.SELF:
            return True
        if self.level.startswith(("W", "I", "D")):
            return False
        if isinstance(self, Crash) or self.level == "F":
            return True
        if not self.frames:
            return False
        outermost = self.frames[-1]
        is_entry = outermost.function.startswith(_ENTRY_POINTS) or (outermost.file or "").endswith(_RECORDING_WRAPPER)
        return self.hooked or outermost.native or is_entry


_Kind = TypeVar("_Kind", bound=Event)


def recast(event: Event, kind: type[_Kind], **changes: Any) -> _Kind:
    """The same lines, as an event of another kind."""
    return replace(kind(*astuple(event)[: len(Event.__struct_fields__)]), **changes)


# A process failed, or was made to.


class Failure(Event, frozen=True):
    KIND: ClassVar[FailureKind]
    trait: FailureTrait | None = None
    program: str | None = None
    """The name of the process, in the kernel's record."""
    child_pid: int | None = None
    """A loader's worker that has died."""

    @property
    def variety(self) -> Hashable:
        return self.trait


class Raised(Failure, frozen=True):
    KIND = FailureKind.EXCEPTION


class Crash(Failure, frozen=True):
    """A death by a signal."""

    KIND = FailureKind.SIGNAL
    is_echo: bool = False
    """Whether it only repeats a death that another line tells."""

    @property
    def is_bare_abort(self) -> bool:
        """Whether it is an abort that gives no reason, and so is explained by any message before it."""
        return self.signal == "SIGABRT" and (self.trait is not FailureTrait.CHECK_FAILED or self.is_echo)


class HostOom(Failure, frozen=True):
    KIND = FailureKind.HOST_OOM
    during_run: bool = False
    """Whether a counter is known to have risen while the job ran."""


class DeviceOom(Failure, frozen=True):
    KIND = FailureKind.DEVICE_OOM


class DeviceFault(Failure, frozen=True):
    KIND = FailureKind.DEVICE_FAULT
    xid: int | None = None


class Mismatch(Failure, frozen=True):
    KIND = FailureKind.MISMATCH
    own_call: str | None = None
    peer: int | None = None
    peers_call: str | None = None


class TransportError(Failure, frozen=True):
    KIND = FailureKind.TRANSPORT


# A process waited for others.


class Wait(Event, frozen=True):
    missing: tuple[int, ...] = ()
    """The ranks that it calls dead or missing."""
    lists_missing: bool = False
    """Whether the lines below it may name more of them."""
    arrived: int | None = None
    expected: int | None = None
    first: int | None = None
    """The rank that came first."""


class CollectiveWait(Wait, frozen=True):
    """One that may tell a collective's number, and the counters of its group."""

    seq: int | None = None
    enqueued: int | None = None
    completed: int | None = None


class Timeout(CollectiveWait, frozen=True):
    of: TimeoutOf = TimeoutOf.COLLECTIVE
    op: str | None = None
    numel: int | None = None
    numel_out: int | None = None
    millis: int | None = None
    barrier: str | None = None
    restated_in: tuple[int, ...] = ()
    """Other ranks' lines in its file, by number, which its writer has printed too. Only in a large job's log."""

    @property
    def variety(self) -> Hashable:
        return self.of


class DumpSignal(CollectiveWait, frozen=True):
    """A rank prints its counters because another has timed out."""


class Aborted(CollectiveWait, frozen=True):
    """A runtime gives up, for a reason that stands elsewhere."""


class StartupFailure(Wait, frozen=True):
    @property
    def is_stale(self) -> bool:
        """Whether more ranks joined than the job has: a restart found the last attempt's keys in the store."""
        return bool(self.arrived and self.placement.world and self.arrived > self.placement.world)


class LostPeer(Wait, frozen=True):
    by_heartbeat: bool = False

    @property
    def variety(self) -> Hashable:
        return self.by_heartbeat


class Stall(Wait, frozen=True):
    """A warning that something takes long."""

    on: StallOn = StallOn.ABSENT_DEVICE
    program: str | None = None
    """The function that was compiled, or the process that is blocked."""

    @property
    def variety(self) -> Hashable:
        return self.on


class Resumed(Event, frozen=True):
    """It takes back a `Stall`."""

    on: StallOn = StallOn.ABSENT_DEVICE

    @property
    def variety(self) -> Hashable:
        return self.on


# A process, or the job, was ended.


class Ending(Event, frozen=True):
    status: int | None = None
    """An exit status that stands for no signal."""


class Terminated(Ending, frozen=True):
    """A scheduler or a launcher says that the job was ended from outside."""

    reason: EndReason | None = None
    machine: str | None = None
    """The node that a pod ran on."""

    @property
    def variety(self) -> Hashable:
        return self.reason


class Interrupt(Ending, frozen=True):
    """Ctrl-C."""


class Sigterm(Ending, frozen=True):
    """One process got a signal that asks it to end."""

    child_pid: int | None = None


class Cleanup(Ending, frozen=True):
    """A launcher ends the rest."""

    has_failed: bool = False
    """Whether some process on its host would not end, even by SIGKILL."""


class Relay(Ending, frozen=True):
    """A launcher's own exception about its children."""

    broken_pool: bool = False

    @property
    def variety(self) -> Hashable:
        return self.broken_pool


class Exit(Ending, frozen=True):
    """How a process ended, and no more."""


# The course of the job.


class JoinStage(enum.Enum):
    """How far a process has come in joining its job."""

    JOINING = enum.auto()
    JOINED = enum.auto()
    CONNECTING = enum.auto()
    CONNECTED = enum.auto()


class Member(Event, frozen=True):
    """A process exists, or has a place in the job."""

    stage: JoinStage | None = None
    pod_rank: int | None = None
    versions: tuple[tuple[str, str], ...] = ()

    @property
    def variety(self) -> Hashable:
        return self.stage


class Start(Event, frozen=True):
    pass


class Restart(Event, frozen=True):
    pass


class Step(Event, frozen=True):
    number: int | None = None
    epoch: int | None = None
    total: int | None = None
    """Of the steps; or where it gives no number of a step, of the epochs."""
    elapsed: int | None = None
    """For a progress bar: how many seconds it has run."""
    label: str = ""
    """For a progress bar: what it calls its work."""

    @property
    def place(self) -> Hashable:
        """What the lines of one step have in common. None where it has no number."""
        return None if self.number is None else (self.label, self.number)


class Output(Event, frozen=True):
    """An ordinary line: the last before some trouble or the log's end, or one that shows when the job was alive."""


class Retry(Event, frozen=True):
    """The job has caught an exception, and tries again."""


class Launch(Event, frozen=True):
    """A process has launched a collective, by NCCL's own list of calls."""

    seq: int = 0
    op: str = ""
    numel: int = 0
    members: int = 0


class Finished(Event, frozen=True):
    of: FinishOf = FinishOf.PROCESS

    @property
    def variety(self) -> Hashable:
        return self.of


class Remark(Event, frozen=True):
    """A message that looks like a failure and is none."""


class BootClock(Event, frozen=True):
    """It ties the kernel's stamps to the calendar."""

    epoch: int = 0


GAVE_UP = (Timeout, StartupFailure, DumpSignal, LostPeer, Aborted)
"""The reports of a process that waited for a peer, or lost one."""
TROUBLE = (*GAVE_UP, Failure, Ending)
