"""What the evidence says, in a form that no longer shows whether it was a stack, a recorder or a log.

Each fact is about one actor, and knows where the input bears it out.
"""

import dataclasses
import enum
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import force_setattr

from postmortem.activity.classify import Activity
from postmortem.activity.frames import Frame, Stack
from postmortem.activity.ownership import user_frames
from postmortem.knowledge import python
from postmortem.knowledge.acts import Act
from postmortem.model.clock import UNKNOWN_TIME, Time
from postmortem.model.common import ProcessIds, Source
from postmortem.model.job import Rank
from postmortem.model.progress import Collective, DeadTask, DeviceQueue, GroupProgress, TrainerState
from postmortem.model.recorded import RingEntry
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
from postmortem.model.stacks import Thread
from postmortem.model.system import Task
from postmortem.model.waits import ClusterStatus

_NOT_SEEN = Act.NOT_SEEN


class Actor(Struct, frozen=True, eq=False):
    """A rank, or another process, thread or task that the evidence speaks of. There is one object for each."""

    id: str
    ids: ProcessIds
    rank: Rank | None = None
    """What `evidence` knows of it, where it is a rank that the input lists."""
    cores: tuple["Actor", ...] = ()
    """For a process that runs several ranks as threads: those ranks."""
    is_identified: bool = True
    """False for whoever wrote a line that bears no rank and no pid. That may be any process, or several."""
    title: str = ""
    """What it is called, if not by its number: "actor Learner.step"."""
    whole: "Actor | None" = None
    """For a thread or a task beside the one that does a process's work: that process."""
    is_driver: bool = False
    is_call: bool = False
    """Whether it runs a call that another process has sent, and so may be waited for."""
    number: int | None = None
    """That of `ids`, which is asked for too often to be a property."""

    def __post_init__(self) -> None:
        force_setattr(self, "number", self.ids.rank)

    @property
    def process(self) -> "Actor":
        return self.whole or self


class Basis(Struct, frozen=True):
    """Where and when the input shows a fact."""

    source: Source
    time: Time = UNKNOWN_TIME
    text: str = ""
    """The message, or our description of the record."""
    lines: tuple[str, ...] = ()
    """The input's own words, fit to be quoted."""
    is_sampled: bool = False
    """Whether it is what a sample of the running job showed, which is outdated if the job went on."""
    details: tuple[str, ...] = ()
    """The next few lines of its stream, in which a message may go on."""


class Fact(Struct, frozen=True, eq=False):
    actor: Actor
    basis: Basis


# What a rank is doing.


class SideThread(NamedTuple):
    """A thread or a worker beside a rank's own."""

    activity: Activity
    stack: Stack
    source: Source
    name: str | None = None
    tid: int | None = None
    pid: int | None = None
    """Set where it is a process of its own."""


class BlockerKind(enum.Enum):
    LOADER = enum.auto()
    THREAD = enum.auto()
    FILE = enum.auto()
    FILE_LOCK = enum.auto()
    THREAD_LOCK = enum.auto()
    GIL = enum.auto()
    DEAD_PRODUCER = enum.auto()
    PIPE_READER = enum.auto()


class Blocker(Struct, frozen=True, eq=False):
    """What a rank waits on, other than its peers."""

    kind: BlockerKind
    path: str | None = None
    holder: SideThread | None = None
    """The worker or thread that is waited for, or that has the lock."""
    waiters: tuple[SideThread, ...] = ()
    """Other threads that wait for a lock too."""
    location: Frame | None = None
    """Where to look, if not at the rank's own line."""
    dead: DeadTask | None = None
    reader: str = ""
    """The program at the other end of a full pipe."""


class FrameValues(NamedTuple):
    """What the user's frames on a rank's thread held."""

    source: Source
    by_function: Mapping[str, Mapping[str, str]]
    """Innermost first."""
    trainer: TrainerState


class RankOutput(NamedTuple):
    """The last lines of the file that a rank prints to."""

    source: Source
    own: tuple[str, ...]
    shared: tuple[str, ...] = ()
    """Those that any of the file's writers may have printed."""
    writers: int = 1
    dead_threads: tuple[DeadTask, ...] = ()


class Observation(Struct, frozen=True):
    """A rank's thread in one sample."""

    activity: Activity
    location: Frame | None
    is_waiting: bool
    """Whether it waited for its peers then."""
    thread: Thread | None
    has_native_stack: bool = False


class Doing(Fact, frozen=True, eq=False):
    activity: Activity
    python: Thread | None = None
    native: Thread | None = None
    location: Frame | None = None
    """Its own line."""
    numbers: Mapping[int, Mapping[str, int]] = field(default_factory=dict)
    """The whole numbers among its variables, by index into `stack`."""
    awaited_from: Stack = ()
    """Where its main thread waits for the thread of `stack`, if that is another."""
    variables: FrameValues | None = None
    output: RankOutput | None = None
    on: Blocker | None = None
    pending: tuple[GroupProgress, Collective] | None = None
    """Its oldest unfinished operation, where some record shows one."""
    last_finished: Collective | None = None
    """Where a record with nothing unfinished is all that is known of it."""
    call_source: Source | None = None
    """The record that gave `location`, where that is the line of the pending call and its thread stands elsewhere."""
    collective_under_way: str = ""
    """What a runtime's own thread executes for it, while it waits at a sync point."""
    task: Task | None = None
    task_source: Source | None = None

    is_alive: bool = False
    """Whether a tool took its stack while it ran, so that whatever ended it came later."""
    is_moving: bool = False
    is_working: bool = False
    """Whether it gets on with long work, such as a checkpoint, an evaluation or its imports."""
    is_in_a_long_call: bool = False
    is_periodic: bool = False
    """Whether it was only seen to sleep in a loop that has no end and counts no steps, as a heartbeat does."""
    history: tuple[Observation, ...] = ()
    """One for each sample, oldest first."""
    seconds: float | None = None
    """From the first sample to the last."""

    @property
    def stack(self) -> Stack:
        return self.python.frames if self.python else ()

    @property
    def place(self) -> Frame | None:
        """The line to look at: that of the worker or thread which holds it up, or else its own."""
        return (self.on and self.on.location) or self.location

    @property
    def trainer_step(self) -> int | None:
        return self.variables.trainer.step if self.variables else None

    @property
    def is_elsewhere(self) -> bool:
        """Whether it is certainly in no wait for the other ranks."""
        return not self.activity.may_wait_for_peers

    @property
    def may_spin(self) -> bool:
        """Whether it is on the CPU in a call that may launch a kernel or copy from a GPU, and so may wait for one."""
        is_on_cpu = self.task is None or self.task.state == "R"
        return self.activity.act is Act.RUNNING or (self.activity.act is Act.SAVING and is_on_cpu)

    @property
    def has_ended(self) -> bool:
        return self.activity.state in ("finished", "exiting", "gone", "failed")

    @property
    def is_frozen(self) -> bool:
        """Whether it cannot go on, whatever the other ranks do."""
        has_lost_gil = self.on is not None and self.on.kind is BlockerKind.GIL and self.is_elsewhere
        return has_lost_gil or self.activity.state == "stopped"

    @property
    def has_own_line(self) -> bool:
        """Whether its stack has any of the user's code."""
        return bool(user_frames(self.stack))

    @property
    def is_idle(self) -> bool:
        return self.activity.state == "idle"

    @property
    def is_seen(self) -> bool:
        return self.activity.act is not _NOT_SEEN


def alike(doings: Iterable[Doing]) -> list[list[Doing]]:
    """Those that do the same at the same place, together; the most common first."""
    kinds: dict[Hashable, list[Doing]] = {}
    for doing in doings:
        awaited = doing.pending and (doing.pending[0].name, doing.pending[1].seq)
        kinds.setdefault((doing.activity, awaited, user_frames(doing.stack), doing.trainer_step), []).append(doing)
    return sorted(kinds.values(), key=lambda kind: -len(kind))


class Holds(Fact, frozen=True, eq=False):
    """It holds the lock on a file."""

    path: str | None


class Unanswered(enum.Enum):
    """Something awaited on which nobody is seen to work."""

    PLACEMENT = enum.auto()
    ACTOR = enum.auto()
    """A call to an actor that no capture holds."""
    TASK = enum.auto()
    """A task that has not begun, as it lacks a worker or its arguments."""


class Awaits(Fact, frozen=True, eq=False):
    """It waits for what other actors, threads or tasks are to give."""

    on: tuple[Actor, ...]
    is_queued: bool = False
    """Whether those are busy with other calls, behind which its own stands."""
    unanswered: Unanswered | None = None
    is_loop_held: bool = False
    """Whether it is a task, and waits for the thread of its event loop, which stays in one task."""


class Scheduled(Fact, frozen=True, eq=False):
    """What its cluster has, and what waits for a share of that."""

    status: ClusterStatus
    is_all_seen: bool
    """Whether each of its nodes was searched."""


# How far it has come.


class Reached(Fact, frozen=True, eq=False):
    group: GroupProgress
    is_whole_record: bool = True
    """Whether its source would show every unfinished operation of this rank, in every group and in their order."""
    only_launches: bool = False
    """Whether its source counts what was launched, and cannot tell what has finished."""
    place: int | None = None
    """Its rank within the group."""
    size: int | None = None
    """Of the group, where that is known and the members are not."""
    may_be_outdated: bool = False
    """Whether the watchdog that keeps this record is blocked, so that the GPU may be further than it says."""


class InFlight(Fact, frozen=True, eq=False):
    """The programs on its device."""

    queue: DeviceQueue


class Quantity(enum.Enum):
    """The things that should agree across ranks."""

    CALL = enum.auto()
    WAIT = enum.auto()
    PLACE = enum.auto()
    SHAPE = enum.auto()
    TURN = enum.auto()
    LAUNCHES = enum.auto()
    RING_STEP = enum.auto()
    GRAPH = enum.auto()
    NEW_GRAPH = enum.auto()
    SETTING = enum.auto()


@dataclasses.dataclass(frozen=True, slots=True)
class Signature:
    """A collective call, by the parts of it that are compared."""

    op: str
    elements: int | None = None
    dtype: str = ""
    seq: int | None = None
    shapes: tuple[tuple[int, ...], ...] = dataclasses.field(default=(), compare=False)
    """Only shown: a collective does not mind how its elements are laid out."""


class Value(Fact, frozen=True, eq=False):
    quantity: Quantity
    value: Hashable
    name: str = ""
    function: str = ""
    """For a variable: whose it is."""


class RingValue(Value, frozen=True, eq=False):
    """What a core did where the recorded cores went apart."""

    entries: tuple[RingEntry, ...] = ()
    """That entry last, after a few of those before it."""
    is_routine: bool = False
    """Whether the core had done the same before."""

    @property
    def entry(self) -> RingEntry:
        return self.entries[-1]


class Recorded(Fact, frozen=True, eq=False):
    """The last few things that a core did."""

    entries: tuple[RingEntry, ...]


class Advanced(Fact, frozen=True, eq=False):
    """A number changed while we looked."""

    before: int
    after: int
    name: str = ""
    """Of the variable or counter. Empty for a count of collectives."""
    group: str = ""


class Compiled(Fact, frozen=True, eq=False):
    """Its process made new graphs while we looked."""

    counts: tuple[int, ...]
    """How many, between each two samples."""


class Recompiles(Fact, frozen=True, eq=False):
    """One line still makes a new graph on most passes."""

    entries: tuple[RingEntry, ...]
    passes: int
    batches: tuple[RingEntry, ...] = ()
    """Its last two batches, where their shapes keep changing."""


class Stepped(Fact, frozen=True, eq=False):
    """It logged a step, or drew a progress bar."""

    number: int | None = None
    epoch: int | None = None
    total: int | None = None
    """Of the steps; or where it gives no number of a step, of the epochs."""
    elapsed: int | None = None
    label: str = ""
    """With `elapsed`, for a bar: what it calls its work, and for how many seconds it has run."""

    @property
    def count(self) -> int | None:
        return self.epoch if self.number is None else self.number

    @property
    def is_last(self) -> bool:
        """A script may count from 0, which a bar does not."""
        slack = 0 if self.elapsed is not None else 1
        return self.total is not None and self.count is not None and self.count >= self.total - slack

    @property
    def is_within_an_epoch(self) -> bool:
        return self.number is not None and self.epoch is not None


class Printed(Fact, frozen=True, eq=False):
    """An ordinary line of its output."""


# What was reported.


class Report(Fact, frozen=True, eq=False):
    """Something that happened, as the process, its launcher or its host tells it."""

    reporter: Reporter = Reporter.SELF
    stack: Stack = ()
    """Its own, and so empty where several processes' tracebacks are mixed."""
    location: Frame | None = None
    signal: str | None = None
    listing: Listing | None = None
    repeated: int = 0
    """How many more processes said the same."""
    named_hosts: tuple[str, ...] = ()
    """Those at which the message points."""
    is_fatal: bool = False
    same_process: bool = False
    """For a host's record: whether it names a pid of the job."""
    same_time: bool = False


class Reason(enum.Enum):
    """Why a process gave up on its peers."""

    TIMEOUT = enum.auto()
    STARTUP = enum.auto()
    LOST_PEER = enum.auto()
    ANOTHERS_TIMEOUT = enum.auto()
    UNSTATED = enum.auto()


class GaveUp(Report, frozen=True, eq=False):
    reason: Reason = Reason.TIMEOUT
    of: TimeoutOf | None = None
    missing: tuple[Actor, ...] = ()
    """Those that it calls dead or absent."""
    barrier: str | None = None
    arrived: int | None = None
    expected: int | None = None
    first: Actor | None = None
    at_once: bool = False
    """Whether it was refused, and never waited."""
    by_watchdog: bool = False
    seconds: float | None = None
    """For how long it had waited."""
    restated_in: tuple[int, ...] = ()
    """As in `Timeout`."""


class Failed(Report, frozen=True, eq=False):
    kind: FailureKind = FailureKind.EXCEPTION
    trait: FailureTrait | None = None
    exception_type: str = ""
    is_doubtful: bool = False
    """Whether it may have been caught, or may be a peer's failure in words that we do not know."""
    is_generic: bool = False
    is_bare_abort: bool = False
    """Whether it is an abort that gives no reason."""
    is_relayed: bool = False
    """Whether a parent printed it for its child, perhaps long after."""
    is_hidden: bool = False
    """Whether a pool keeps it from being printed."""
    is_own_death: bool = False
    """Whether each such report is of another process, as a traceback is, and a message of several lines is not."""
    child_pid: int | None = None
    is_of_loader: bool = False
    """For a host's record: whether the process is a loader's worker."""

    @property
    def is_kill(self) -> bool:
        return self.signal == "SIGKILL"

    @property
    def is_broken_connection(self) -> bool:
        return self.exception_type in python.BROKEN_CONNECTIONS

    @property
    def sort(self) -> Hashable:
        """What two failures that are alike have in common."""
        if self.kind is FailureKind.EXCEPTION:
            return self.kind, self.trait or self.exception_type
        return self.kind, self.signal if self.kind is FailureKind.SIGNAL else None


class EndKind(enum.Enum):
    TERMINATED = enum.auto()
    """The job was ended from outside."""
    INTERRUPT = enum.auto()
    SIGTERM = enum.auto()
    CLEANUP = enum.auto()
    """A launcher ended it, after another's failure."""
    EXIT = enum.auto()
    RELAY = enum.auto()
    """A launcher says that some child failed."""
    BROKEN_POOL = enum.auto()
    FINISHED = enum.auto()


class Ended(Report, frozen=True, eq=False):
    kind: EndKind = EndKind.EXIT
    status: int | None = None
    reason: EndReason | None = None
    of: FinishOf | None = None
    host: str | None = None
    """The machine that a notice is about."""
    activity: Activity | None = None
    """What it was doing, by its traceback."""
    is_launchers: bool = False
    """Whether that traceback is of a parent which waits for its ranks."""
    is_unkillable: bool = False


class Warned(Report, frozen=True, eq=False):
    """A warning that something takes long, which was never taken back."""

    on: StallOn = StallOn.ABSENT_DEVICE
    missing: tuple[Actor, ...] = ()
    arrived: int | None = None
    expected: int | None = None


# What we could see.


class CoverageFlaw(enum.Enum):
    """Why a rank's silence may be the input's fault and not its own."""

    SIZE_UNKNOWN = enum.auto()
    CUT_AT_START = enum.auto()
    CUT_AT_END = enum.auto()
    ABORTED = enum.auto()


class Covered(Fact, frozen=True, eq=False):
    """The input has the place where a rank would have reported a wait, and it has not. Only so is silence evidence."""

    flaw: CoverageFlaw | None = None
    is_missing_dump: bool = False
    """Whether all that we have is that every other rank wrote a dump."""


class RunState(enum.Enum):
    STALLED = enum.auto()
    ADVANCING = enum.auto()
    ENDED = enum.auto()
    """It advanced until it ended, but not well."""
    SUCCEEDED = enum.auto()


class Watched(Fact, frozen=True, eq=False):
    """What `run` or `watch` knew of the job."""

    state: RunState
    seconds: float
    """For how long it had been in that state, or for one that ended, had run."""
    outdates_samples: bool = False
    """Whether the only samples are its own, of a job that went on."""
