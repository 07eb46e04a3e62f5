"""The kinds of fault that an explanation can name. Each has an outcome and a cause here, and a sentence and advice
in `wording`.
"""

import enum

from postmortem.model.diagnosis import Cause, Outcome


class FaultKind(enum.Enum):
    # A rank is somewhere else than its peers need it.
    ABSENT = enum.auto()
    ABSENT_IN_BRANCH = enum.auto()
    ABSENT_UNSEEN = enum.auto()
    SILENT = enum.auto()
    BUSY_PAST_TIMEOUT = enum.auto()
    NO_DUMP = enum.auto()
    STALLED_DEVICE = enum.auto()
    STUCK_GPU = enum.auto()
    DEVICE_NEVER_CAME = enum.auto()
    LEFT_EARLY = enum.auto()
    GONE = enum.auto()
    ALONE_AT_SHUTDOWN = enum.auto()
    FINISHED_ALONE = enum.auto()
    DATA_STALL = enum.auto()
    INPUT_TIMEOUT = enum.auto()
    LOADER_STUCK = enum.auto()
    DEAD_PRODUCER = enum.auto()
    IO_STALL = enum.auto()
    FULL_PIPE = enum.auto()
    CHECKPOINT_STALL = enum.auto()
    WARNED_OF_STORAGE = enum.auto()
    FILE_LOCK = enum.auto()
    THREAD_LOCK = enum.auto()
    FORKED_RUNTIME = enum.auto()
    FORKED_LOCK = enum.auto()
    GIL = enum.auto()
    GIL_HELD_IN_WAIT = enum.auto()
    STOPPED = enum.auto()
    DEBUGGER = enum.auto()
    BREAKPOINT = enum.auto()

    # An actor or a task does not give what is awaited.
    STUCK_TASK = enum.auto()
    UNSET_EVENT = enum.auto()
    STARVED_TASK = enum.auto()
    DEAD_TASK = enum.auto()
    TASK_ON_IO = enum.auto()
    TASK_ON_LOCK = enum.auto()
    BLOCKED_LOOP = enum.auto()
    WAIT_CYCLE = enum.auto()
    LOCK_CYCLE = enum.auto()
    NEVER_CALLED = enum.auto()
    UNSCHEDULABLE = enum.auto()
    UNANSWERED = enum.auto()
    BUSY_TASK = enum.auto()

    # The ranks disagree.
    MISMATCH = enum.auto()
    DIFFERENT_ORDER = enum.auto()
    DIFFERENT_SHAPES = enum.auto()
    DIFFERENT_PROGRAMS = enum.auto()
    UNEVEN_SPLITS = enum.auto()
    UNFINISHED_ALONE = enum.auto()
    ANOTHER_GRAPH = enum.auto()
    LONE_READ = enum.auto()
    MASTER_ONLY = enum.auto()
    MASTER_ONLY_SAVE = enum.auto()
    ELSEWHERE_BY_STACK = enum.auto()
    LEFT_LOOP = enum.auto()
    STOPPED_EARLY = enum.auto()
    SKIPPED_CALL = enum.auto()
    SKIPPED_AFTER_ERROR = enum.auto()
    CONDITIONAL_CALL = enum.auto()
    UNUSED_PARAMETERS = enum.auto()
    BUFFER_BROADCAST = enum.auto()
    DIFFERENT_SETTINGS = enum.auto()
    RAISED_MISMATCH = enum.auto()

    # The network.
    FABRIC = enum.auto()
    NETWORK_ERROR = enum.auto()

    # Before and after the work.
    NEVER_JOINED = enum.auto()
    NEVER_STARTED = enum.auto()
    START_REFUSED = enum.auto()
    NEVER_CONNECTED = enum.auto()
    LAUNCHER_WAITS = enum.auto()
    NOT_SHUT_DOWN = enum.auto()
    STUCK_AT_EXIT = enum.auto()
    MISSED_SHUTDOWN = enum.auto()
    NO_EXIT = enum.auto()

    # A process failed.
    EXCEPTION = enum.auto()
    SIGNAL = enum.auto()
    BARE_ABORT = enum.auto()
    KILLED = enum.auto()
    HOST_OOM = enum.auto()
    DEVICE_OOM = enum.auto()
    DEVICE_FAULT = enum.auto()
    BAD_CHIP = enum.auto()
    LEFT_PEERS = enum.auto()
    QUIET_EXIT = enum.auto()
    LOST_PEER = enum.auto()
    UNEXPLAINED_EXIT = enum.auto()
    BROKEN_POOL = enum.auto()

    # The job was ended from outside.
    NODE_FAILURE = enum.auto()
    HOST_LOST = enum.auto()
    PREEMPTED = enum.auto()
    EVICTED = enum.auto()
    TIME_LIMIT = enum.auto()
    CANCELLED = enum.auto()
    SIGNALLED = enum.auto()
    HANGUP = enum.auto()
    INTERRUPTED = enum.auto()

    # It advances.
    LONG_WORK = enum.auto()
    LONG_CALL = enum.auto()
    STRAGGLER = enum.auto()
    COMPILING = enum.auto()
    SLOW_COMPILE = enum.auto()
    RECOMPILING = enum.auto()
    ADVANCING = enum.auto()
    FINISHED = enum.auto()
    IDLE_SERVER = enum.auto()

    # The evidence does not decide.
    UNEXPLAINED_WAIT = enum.auto()
    STUCK_PROGRAM = enum.auto()
    STANDSTILL = enum.auto()
    STEPS_CEASED = enum.auto()
    INTERRUPTED_IN_WAIT = enum.auto()
    WARNED_OF_WAIT = enum.auto()
    RIVAL_HANGS = enum.auto()
    RIVAL_FAILURES = enum.auto()
    NO_MOVEMENT = enum.auto()
    LAUNCHER_INTERRUPTED = enum.auto()
    RECORD_ENDS = enum.auto()
    LOG_STOPS = enum.auto()
    NOTHING_RECOGNISED = enum.auto()

    @property
    def outcome(self) -> Outcome:
        return _VERDICTS[self][0]

    @property
    def cause(self) -> Cause:
        return _VERDICTS[self][1]


_K = FaultKind
_KINDS: dict[tuple[Outcome, Cause], tuple[FaultKind, ...]] = {
    ("hang", "missed-collective"): (
        *(_K.ABSENT, _K.ABSENT_IN_BRANCH, _K.ABSENT_UNSEEN, _K.ELSEWHERE_BY_STACK, _K.NEVER_CALLED),
        *(_K.SILENT, _K.BUSY_PAST_TIMEOUT, _K.NO_DUMP, _K.STALLED_DEVICE, _K.STUCK_GPU, _K.DEVICE_NEVER_CAME),
    ),
    ("hang", "mismatched-collective"): (
        *(_K.MISMATCH, _K.DIFFERENT_ORDER, _K.DIFFERENT_SHAPES, _K.DIFFERENT_PROGRAMS, _K.UNFINISHED_ALONE),
        *(_K.ANOTHER_GRAPH, _K.LONE_READ, _K.MASTER_ONLY, _K.MASTER_ONLY_SAVE, _K.UNEVEN_SPLITS),
        *(_K.SKIPPED_CALL, _K.SKIPPED_AFTER_ERROR, _K.CONDITIONAL_CALL),
        *(_K.UNUSED_PARAMETERS, _K.BUFFER_BROADCAST, _K.DIFFERENT_SETTINGS),
    ),
    ("hang", "early-exit"): (
        *(_K.LEFT_EARLY, _K.LEFT_LOOP, _K.STOPPED_EARLY),
        *(_K.GONE, _K.ALONE_AT_SHUTDOWN, _K.FINISHED_ALONE),
    ),
    ("hang", "data-stall"): (
        *(_K.DATA_STALL, _K.INPUT_TIMEOUT, _K.LOADER_STUCK, _K.DEAD_PRODUCER),
        *(_K.STARVED_TASK, _K.DEAD_TASK),
    ),
    ("hang", "io-stall"): (
        *(_K.IO_STALL, _K.CHECKPOINT_STALL, _K.WARNED_OF_STORAGE, _K.FILE_LOCK),
        *(_K.FULL_PIPE, _K.TASK_ON_IO),
    ),
    ("hang", "lock-deadlock"): (
        *(_K.THREAD_LOCK, _K.FORKED_RUNTIME, _K.FORKED_LOCK, _K.GIL),
        *(_K.GIL_HELD_IN_WAIT, _K.TASK_ON_LOCK, _K.LOCK_CYCLE),
    ),
    ("hang", "stuck-task"): (_K.STUCK_TASK, _K.UNSET_EVENT, _K.BLOCKED_LOOP),
    ("hang", "wait-cycle"): (_K.WAIT_CYCLE,),
    ("hang", "unschedulable"): (_K.UNSCHEDULABLE,),
    ("hang", "stopped"): (_K.STOPPED, _K.DEBUGGER, _K.BREAKPOINT),
    ("hang", "fabric"): (_K.FABRIC,),
    ("hang", "startup"): (_K.NEVER_JOINED, _K.NEVER_STARTED, _K.NEVER_CONNECTED, _K.LAUNCHER_WAITS),
    ("hang", "shutdown"): (_K.NOT_SHUT_DOWN, _K.STUCK_AT_EXIT, _K.MISSED_SHUTDOWN, _K.NO_EXIT),
    ("hang", "undetermined"): (
        *(_K.UNEXPLAINED_WAIT, _K.STUCK_PROGRAM, _K.STANDSTILL, _K.STEPS_CEASED),
        *(_K.INTERRUPTED_IN_WAIT, _K.WARNED_OF_WAIT, _K.RIVAL_HANGS, _K.UNANSWERED),
    ),
    ("crash", "exception"): (_K.EXCEPTION,),
    ("crash", "signal"): (_K.SIGNAL, _K.BARE_ABORT),
    ("crash", "host-oom"): (_K.HOST_OOM,),
    ("crash", "device-oom"): (_K.DEVICE_OOM,),
    ("crash", "device-fault"): (_K.DEVICE_FAULT, _K.BAD_CHIP),
    ("crash", "mismatched-collective"): (_K.RAISED_MISMATCH,),
    ("crash", "early-exit"): (_K.LEFT_PEERS,),
    ("crash", "fabric"): (_K.NETWORK_ERROR,),
    ("crash", "startup"): (_K.START_REFUSED,),
    ("crash", "terminated"): (
        *(_K.NODE_FAILURE, _K.HOST_LOST, _K.PREEMPTED, _K.EVICTED, _K.TIME_LIMIT, _K.CANCELLED),
        *(_K.KILLED, _K.SIGNALLED, _K.HANGUP, _K.INTERRUPTED),
    ),
    ("crash", "undetermined"): (_K.QUIET_EXIT, _K.LOST_PEER, _K.UNEXPLAINED_EXIT, _K.BROKEN_POOL, _K.RIVAL_FAILURES),
    ("slow", "slow"): (_K.LONG_WORK, _K.LONG_CALL, _K.STRAGGLER, _K.BUSY_TASK),
    ("slow", "compiling"): (_K.COMPILING, _K.SLOW_COMPILE, _K.RECOMPILING),
    ("healthy", "none"): (_K.ADVANCING, _K.FINISHED, _K.IDLE_SERVER),
    ("unknown", "undetermined"): (
        *(_K.NO_MOVEMENT, _K.LAUNCHER_INTERRUPTED, _K.RECORD_ENDS),
        *(_K.LOG_STOPS, _K.NOTHING_RECOGNISED),
    ),
}
_VERDICTS = {kind: verdict for verdict, kinds in _KINDS.items() for kind in kinds}
