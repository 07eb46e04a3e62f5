"""The evidence on one job, joined: who is which rank."""

from msgspec import Struct, field

from postmortem.knowledge.framework import Role
from postmortem.model.clock import Calendar
from postmortem.model.common import Gap, ProcessIds, Source
from postmortem.model.events import Event
from postmortem.model.progress import Counters, PoolResult, Progress, Uncaught, Variables
from postmortem.model.recorded import CoreLog, MemoryCurve, Run
from postmortem.model.stacks import Thread
from postmortem.model.statements import Statement
from postmortem.model.system import Capture, HostFacts, OutputTail, ProcessState, Status
from postmortem.model.waits import ClusterStatus, ProcessWaits, RayWorker


class Sample(Struct):
    """All that was seen of one process at one moment."""

    time: float | None = None
    capture: int | None = None
    """Which capture it is of, counting from the oldest; None for a paste or a log."""
    python: list[Thread] = field(default_factory=list)
    native: list[Thread] = field(default_factory=list)
    state: ProcessState | None = None
    progress: list[Progress] = field(default_factory=list)
    counters: list[Counters] = field(default_factory=list)
    pool_results: list[PoolResult] = field(default_factory=list)
    uncaught: Uncaught | None = None
    variables: Variables | None = None
    waits: ProcessWaits | None = None


class Process(Struct, eq=False):
    who: ProcessIds
    source: Source
    role: Role = "rank"
    title: str = ""
    """What a report calls it, where it has no rank."""
    status: Status = "seen"
    origin: str = ""
    """Where `who.rank` came from."""
    coordinator_id: int | None = None
    """As in `Identity`."""
    world_size: int | None = None
    parent: int | None = None
    inner_pid: int | None = None
    command: str | None = None
    started: float | None = None
    fatal_signal: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    samples: list[Sample] = field(default_factory=list)
    """Oldest first."""
    children: list["Process"] = field(default_factory=list)

    @property
    def python_threads(self) -> list[Thread]:
        """Those of the latest sample that has any."""
        for sample in reversed(self.samples):
            if sample.python:
                return sample.python
        return []

    @property
    def ray(self) -> RayWorker | None:
        for sample in reversed(self.samples):
            if sample.waits:
                return sample.waits.ray
        return None

    @property
    def native_threads(self) -> list[Thread]:
        for sample in reversed(self.samples):
            if sample.native:
                return sample.native
        return []


class Rank(Struct, eq=False):
    """A process, or one replica thread of a process."""

    id: str
    """`host/pid`, with `/tid` for a thread; `rank5` where only the number is known."""
    number: int | None
    origin: str
    process: Process
    thread: int | None = None
    """For a replica thread that still exists: its tid, or its pthread id where the tid is unknown."""
    replica: int | None = None
    """For a replica of torch_xla's thread pool: its index within the process."""
    result: PoolResult | None = None
    raised: Event | None = None
    """The exception that has ended its work, where its memory or its recording holds one."""


class HostEntry(Struct, frozen=True):
    """An entry of a record that covers other jobs too, and what ties it to this one."""

    event: Event
    same_process: bool = False
    """Whether it names a pid of the job."""
    same_time: bool = False
    """Whether it is stamped with the time of the job's trouble."""
    is_foreign: bool = False
    """Whether its time, its program or its job's id shows that it is not about this job."""


class Job(Struct):
    id: str = ""
    others: list[str] = field(default_factory=list)
    """The ids of the other jobs and attempts in the input, newest first."""
    beside: list[str] = field(default_factory=list)
    """Those of `others` that were alive together with it."""
    world_size: int | None = None
    ranks: list[Rank] = field(default_factory=list)
    processes: list[Process] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    """Those since the job was last seen to be well, in the order of their files and lines."""
    earlier_events: list[Event] = field(default_factory=list)
    earlier_runs: list[Event] = field(default_factory=list)
    """Those of `earlier_events` that stand above the last run of their file."""
    host_records: list[HostEntry] = field(default_factory=list)
    calendar: Calendar = field(default_factory=Calendar)
    captures: list[Capture] = field(default_factory=list)
    hosts: list[HostFacts] = field(default_factory=list)
    core_logs: list[CoreLog] = field(default_factory=list)
    memory_curves: list[MemoryCurve] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    code: dict[str, dict[int, str]] = field(default_factory=dict)
    code_sources: dict[tuple[str, int], Source] = field(default_factory=dict)
    """For each line of `code`, where the input has it. Each host gives only the lines at which its own ranks stand."""
    statements: dict[str, dict[Statement, None]] = field(default_factory=dict)
    """By file. Each host may have given some."""
    output_tails: list[OutputTail] = field(default_factory=list)
    cluster: ClusterStatus | None = None
    gaps: list[Gap] = field(default_factory=list)

    @property
    def started(self) -> float | None:
        """When its first rank began, where a capture tells."""
        ranks = (process for process in self.processes if process.role == "rank")
        return min((process.started for process in ranks if process.started), default=None)
