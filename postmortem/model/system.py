"""What the operating system says of processes and hosts, and what a capture says of itself."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct, field

from postmortem.model.common import ProcessIds, Source
from postmortem.model.progress import DeadTask
from postmortem.model.statements import Statement

Status = Literal["seen", "gone", "refused", "not-tried"]


class ProcessFacts(Struct, frozen=True):
    """What does not change from one sample to the next. A process may have several, each with a part."""

    who: ProcessIds
    source: Source
    parent: int | None = None
    command: str | None = None
    started: float | None = None
    """Seconds since the epoch, on its host's clock."""
    inner_pid: int | None = None
    """Its pid in its own PID namespace, where that is not ours."""
    environment: Mapping[str, str] = field(default_factory=dict)
    live_environment: bool = False
    """Whether `environment` is today's, read from memory, and not the one at exec."""
    versions: Mapping[str, str] = field(default_factory=dict)
    """Of `python`, `torch`, `torch_xla`, `libtpu`, `jax`, `nccl` and the like."""


class Task(Struct, frozen=True):
    """One thread, as `/proc` shows it."""

    tid: int
    state: str
    name: str = ""
    cpu_seconds: float = 0.0
    wait_channel: str | None = None
    syscall: str | None = None
    """The name of the call that it is blocked in."""
    target: str | None = None
    """What that call is on: a path, `pipe:[N]`, `socket:[N]`, a socket's peer as `tcp:ADDRESS:PORT`, or a child
    as `pid:N`."""
    lock_holder: int | None = None
    """The pid that holds the file lock that it waits for."""
    pipe_reader: str | None = None
    """The program that should read the pipe which it is blocked in writing to, with its pid."""
    pthread: int | None = None
    sleeping: bool = False
    """Whether that call is a plain sleep, which waits for nothing but the time."""
    timeout: float | None = None
    """Seconds until that call gives up, at most. None: never, or not known."""


class ProcessState(Struct, frozen=True):
    """One look at a process through `/proc` or `ps`, taken before we paused it in any way."""

    who: ProcessIds
    source: Source
    state: str
    """The kernel's letter: R, S, D, T, t, Z."""
    time: float | None = None
    tracer: int | None = None
    rss_bytes: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    tasks: tuple[Task, ...] = ()
    exit_status: int | None = None
    """Of a zombie, as `waitpid` would give it."""
    held_locks: tuple[str, ...] = ()
    """The files that it has locked."""


class HostFacts(Struct, frozen=True):
    host: str
    source: Source
    facts: Mapping[str, str]
    """Ready to show, by label: kernel, CPUs, memory, cgroup limit, accelerator."""
    oom_kills: int | None = None
    """In the job's cgroup, or where it has died, the collector's. They have no time, and may be an earlier run's."""


class SourceLines(Struct, frozen=True):
    """Lines of the job's own code, around the places where its stacks stand."""

    file: str
    lines: Mapping[int, str]
    source: Source
    statements: tuple[Statement, ...] = ()


class OutputLine(NamedTuple):
    text: str
    rank: int | None = None
    """By its own label."""


class OutputTail(Struct, frozen=True):
    """The last lines of a file that some of a host's processes print to."""

    host: str
    source: Source
    writers: tuple[int, ...]
    lines: tuple[OutputLine, ...]
    dead_threads: tuple[DeadTask, ...] = ()


class Capture(Struct, frozen=True):
    """A manifest: one call on one host."""

    host: str
    source: Source
    started: float
    status: Status = "seen"
    """Of the host. One that could not be reached has a manifest too, with `reason`."""
    reason: str | None = None
    boot_id: str | None = None
    clock_offset: float = 0.0
    """The host's clock less the collector's, in seconds."""
    processes: Mapping[int, Status] = field(default_factory=dict)
    whole_host: bool = False
    """Whether every process of the job on this host was looked for, so that one not listed is not there."""
    boot_time: float | None = None
    """Seconds since the epoch, on the host's clock: what the kernel's stamps count from."""
    utc_offset: int | None = None
    """Of the host's local time, in seconds east."""
    address: str | None = None
    """The name by which the host was reached, where it was collected from afar."""
