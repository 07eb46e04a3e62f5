"""The closed sets of words in which logs, and the facts made from them, describe what happened."""

import enum
from functools import cached_property


class Reporter(enum.Enum):
    """Who tells of an event."""

    SELF = enum.auto()
    """The process that it is about."""
    AGENT = enum.auto()
    """A launcher that runs between the scheduler's task and the ranks, as torchrun does. Its task is no rank."""
    SPAWN = enum.auto()
    """mp.spawn, an agent that knows its children by index."""
    DEEPSPEED = enum.auto()
    """An agent that lists every child as it clears up, the dead one too."""
    SHELL = enum.auto()
    SCHEDULER = enum.auto()
    """Or any other parent whose tasks are the ranks themselves."""
    HOST = enum.auto()
    """A record that covers other jobs too, such as the kernel's."""
    KUBERNETES = enum.auto()
    """Such a record, about a pod."""

    @cached_property
    def is_agent(self) -> bool:
        return self in (Reporter.AGENT, Reporter.SPAWN, Reporter.DEEPSPEED)

    @cached_property
    def is_host(self) -> bool:
        return self in (Reporter.HOST, Reporter.KUBERNETES)

    @cached_property
    def is_launcher(self) -> bool:
        """Whether it is whatever started the process."""
        return self is not Reporter.SELF and not self.is_host


class Listing(enum.Enum):
    """Where in torchrun's closing summary an exit stands."""

    ROOT_CAUSE = enum.auto()
    OTHER = enum.auto()


class FailureKind(enum.Enum):
    EXCEPTION = enum.auto()
    SIGNAL = enum.auto()
    HOST_OOM = enum.auto()
    DEVICE_OOM = enum.auto()
    DEVICE_FAULT = enum.auto()
    MISMATCH = enum.auto()
    """A runtime found that the ranks made different calls."""
    TRANSPORT = enum.auto()
    """The network itself failed, and not just a peer."""


class FailureTrait(enum.Enum):
    """What is known of a failure beyond its kind, where that bears on how it is weighed or told."""

    CATALOGUED = enum.auto()
    """Its words are those of a known failure, and so are no victim's."""
    RETRIED = enum.auto()
    """The job catches it, and meets it again at every retry."""
    WORKER_GONE = enum.auto()
    """A process of some pool has died, and the pool does not know why."""
    CHECK_FAILED = enum.auto()
    CUDA_ASSERT = enum.auto()
    CUDA_ERROR = enum.auto()
    DISK_FULL = enum.auto()
    DUPLICATE_GPU = enum.auto()
    GARBAGE_SIZE = enum.auto()
    LAUNCH_ID = enum.auto()
    LOADER_CRASH = enum.auto()
    LOADER_GONE = enum.auto()
    LOADER_KILLED = enum.auto()
    MODELS_DIFFER = enum.auto()
    NCCL_ERROR = enum.auto()
    OPEN_FILES = enum.auto()
    PORT_IN_USE = enum.auto()
    UNUSED_PARAMETERS = enum.auto()

    CGROUP_OOM = enum.auto()
    EVICTED_MEMORY = enum.auto()
    OOM_COUNTER = enum.auto()
    POD_OOM = enum.auto()
    SHARED_MEMORY = enum.auto()
    SLURM_OOM = enum.auto()
    XLA_OOM = enum.auto()

    TPU_BAD_CHIP = enum.auto()
    """A coordinator says so of some other host."""
    TPU_HALT = enum.auto()
    TPU_IN_USE = enum.auto()
    TPU_INIT = enum.auto()
    XID = enum.auto()


class TimeoutOf(enum.Enum):
    """What a timeout says of its wait."""

    COLLECTIVE = enum.auto()
    WATCHDOG = enum.auto()
    """A collective, as NCCL's watchdog reports it before it ends the process."""
    STUCK_WATCHDOG = enum.auto()
    STEP = enum.auto()
    """A framework's own watchdog saw no step for too long. It does not know in what the process stood."""
    FIRST_CALL = enum.auto()
    """The first collective, whose communicator was never set up."""
    DESYNC_REPORT = enum.auto()
    STORE = enum.auto()
    BARRIER = enum.auto()
    SHUTDOWN = enum.auto()
    INPUT = enum.auto()
    OTHERS_INPUT = enum.auto()
    """A coordinator says that some workers wait for their input."""
    OTHER_SLICES = enum.auto()
    """A worker of a multislice job has waited too long. Only its coordinator tells why."""
    DIFFERENT_PROGRAMS = enum.auto()
    ABSENT_DEVICE = enum.auto()
    """A collective to which, says the runtime, some device never came."""


class StallOn(enum.Enum):
    """What a warning says is taking long."""

    STARTUP = enum.auto()
    JOINING = enum.auto()
    CONNECTING = enum.auto()
    ABSENT_DEVICE = enum.auto()
    FULL_COLLECTIVE = enum.auto()
    """A collective to which all have come."""
    WORKER = enum.auto()
    """A server's engine waits for one of its workers."""
    SLOW_COMPILE = enum.auto()
    RECOMPILES = enum.auto()
    ONE_COMPILE = enum.auto()
    STORAGE = enum.auto()


class EndReason(enum.Enum):
    """Why a scheduler ended a job. Where it gives several, the first in this order explains the rest."""

    NODE_FAILURE = 1
    PREEMPTED = 2
    EVICTED = 3
    TIME_LIMIT = 4
    CANCELLED = 5

    @property
    def comes_last(self) -> bool:
        """Whether this is also how a job ends that has hung or failed before."""
        return self in (EndReason.TIME_LIMIT, EndReason.CANCELLED)


class FinishOf(enum.Enum):
    JOB = enum.auto()
    PROCESS = enum.auto()
    OUTPUT = enum.auto()
    """The log ends as that of a good job does, in words that a wrapper or a library would print after any end."""
    INTERPRETER = enum.auto()
    """A hook ran at Python's exit, which shows that the script has ended, though not that it has done its work."""
