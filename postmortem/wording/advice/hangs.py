"""What to do about a job that hangs, or is slow."""

from postmortem.catalogue.entry import Only
from postmortem.model.explanation import Doubt
from postmortem.model.faults import FaultKind
from postmortem.model.platforms import Platform
from postmortem.model.reports import TimeoutOf
from postmortem.wording.advice.phrases import CHECK_NCCL, COLLECT, DECIDE_ALIKE, RECORDER, RUN, SAME_CALLS, Advice

_ALL_STARTED = (
    "Check that every process was started, with the same world size, address and port, and can reach that address.",
    Only(Platform.SLURM, "Under Slurm, start the job with `srun`, or only the first node runs it."),
    Only(Platform.TPU, "On a TPU pod, start the job with `--worker=all`."),
)
_LOOK_FOR_XID = Only(Platform.CUDA, "Look for Xid lines in that host's `dmesg`, and for ECC errors in `nvidia-smi -q`.")

ADVICE: Advice = {
    # A rank is somewhere else than its peers need it.
    **dict.fromkeys(
        (FaultKind.ABSENT, FaultKind.ELSEWHERE_BY_STACK),
        (
            "Find out what holds {who} at {place}: the others cannot go on until that ends.",
            "If that work is meant to be slow, give it a time limit, or move it off the training loop into a thread.",
        ),
    ),
    FaultKind.ABSENT_IN_BRANCH: (
        "Find out what holds {who} at {place}, in a branch that the other {nouns} do not take. Give that work a "
        "time limit, or move it off the training loop.",
        "If it makes a collective call itself, every {noun} must make that call, outside the condition.",
    ),
    **dict.fromkeys(
        (FaultKind.ABSENT_UNSEEN, FaultKind.SILENT),
        (
            "Find out what {who} did meanwhile: a checkpoint, an evaluation or a data load that only it runs, or a "
            "branch that skips the call. If that work is only slow, raise the timeout.",
        ),
    ),
    FaultKind.NO_DUMP: (
        "Read the log of {who} and its host's kernel record: a rank that is frozen or dead writes no dump.",
    ),
    **dict.fromkeys(
        (FaultKind.STALLED_DEVICE, FaultKind.STUCK_GPU),
        (
            "Check the accelerator of {who}, and drain its host if `dmesg` shows errors of the device.",
            _LOOK_FOR_XID,
            "If it is sound, a kernel never returned: `CUDA_LAUNCH_BLOCKING=1` shows which on the next run.",
        ),
    ),
    FaultKind.UNEVEN_SPLITS: (
        "What each {noun} expects from a peer must be what that peer sends to it. Exchange the split sizes with an "
        "all-to-all of their own first, and size the output by the answer.",
    ),
    **dict.fromkeys(
        (FaultKind.DEVICE_NEVER_CAME, FaultKind.WARNED_OF_WAIT),
        (
            "Some device never came to this collective: look for one that failed or ran out of memory.",
            COLLECT,
        ),
    ),
    **dict.fromkeys(
        (
            FaultKind.LEFT_EARLY,
            FaultKind.LEFT_LOOP,
            FaultKind.LEFT_PEERS,
            FaultKind.ALONE_AT_SHUTDOWN,
            FaultKind.FINISHED_ALONE,
        ),
        (
            "Give every {noun} the same number of steps: use `DistributedSampler` with `drop_last=True`, or pad the "
            "shorter shards, or agree on the smallest count before the loop.",
            "If the loop can `break` or skip a batch, have all {nouns} decide that alike, by reducing it first.",
        ),
    ),
    FaultKind.GONE: (
        "Find out why {who} ended: `postmortem collect --logs LOG` adds its log and the kernel's record.",
        "If it ran out of data, give every {noun} the same number of steps.",
    ),
    **dict.fromkeys(
        (FaultKind.DATA_STALL, FaultKind.INPUT_TIMEOUT, FaultKind.LOADER_STUCK),
        (
            "Look at what the input of {who} is waiting for{at}: a slow or dead mount, a bad file, a lock.",
            "Give that read a time limit. `DataLoader(timeout=...)` turns such a hang into an error.",
        ),
    ),
    FaultKind.IO_STALL: (
        "Check what {who} is waiting for{at}: is the mount, the server or the other end of the pipe alive?",
        "Give the call a time limit, so that it fails and does not hold up the job.",
    ),
    FaultKind.DEAD_PRODUCER: (
        "Fix the error at {place}.",
        "Have the producer hand its exception on, through the queue or its future's `result()`, so that the job fails "
        "and does not hang.",
    ),
    FaultKind.FULL_PIPE: (
        "Get the pipe's reader going again, and the job goes on. Ending the reader ends the job too, by a broken pipe.",
        "Next time send the output to a file, and have that program follow the file.",
    ),
    FaultKind.FORKED_LOCK: (
        'Start the workers with `spawn` or `forkserver`, as `DataLoader(multiprocessing_context="spawn")` does: a fork '
        "copies each lock as it is, but not the thread that holds it.",
        "Or make the lock of {place} anew in each worker, in `worker_init_fn`.",
    ),
    FaultKind.WARNED_OF_STORAGE: (
        "The kernel's stack below that line names the file system or the driver. Check that mount and its server.",
    ),
    FaultKind.CHECKPOINT_STALL: (
        "Check the storage that is written to at {place}. If it is only slow, write to a local disk and copy "
        "afterwards, save in the background, or raise the collective's timeout.",
    ),
    FaultKind.FILE_LOCK: (
        "Do not hold a file lock across a collective: release it first, or let one {noun} do the work while the "
        "others wait at a barrier.",
        "If the holder is no part of this job, end it, or point the job at another cache folder.",
    ),
    FaultKind.THREAD_LOCK: (
        "Take the locks in the same order in every thread, and hold none across a wait for another thread. Start at "
        "{place}.",
    ),
    **dict.fromkeys(
        (FaultKind.GIL, FaultKind.GIL_HELD_IN_WAIT),
        ("The call at {place} keeps the GIL. Use one that releases it, or move it to a process of its own.",),
    ),
    FaultKind.FORKED_RUNTIME: (
        'Start child processes with `spawn` or `forkserver`, as `DataLoader(multiprocessing_context="spawn")` does: '
        "the runtime's threads do not survive a fork.",
        "Or keep JAX and torch_xla out of the children, and use NumPy{at}.",
    ),
    FaultKind.STOPPED: (
        "Resume {who} with `kill -CONT {pid}`; the job goes on if no timeout has passed. We left it stopped.",
        "Find what stopped it: a profiler or debugger that was killed, Ctrl-Z, or a read from a terminal.",
    ),
    FaultKind.DEBUGGER: ("Detach the debugger from {who}, or continue in it. We left it as it was.",),
    FaultKind.BREAKPOINT: (
        "Remove the breakpoint at {place}, or continue from it. `PYTHONBREAKPOINT=0` ignores them all.",
    ),
    # The ranks disagree.
    FaultKind.MISMATCH: (SAME_CALLS,),
    FaultKind.UNFINISHED_ALONE: (SAME_CALLS,),
    FaultKind.RAISED_MISMATCH: (SAME_CALLS,),
    **dict.fromkeys((FaultKind.SKIPPED_CALL, FaultKind.CONDITIONAL_CALL, FaultKind.STOPPED_EARLY), (DECIDE_ALIKE,)),
    FaultKind.SKIPPED_AFTER_ERROR: (
        "The handler{fork} must make the calls that the error has cut off: run the step on a small batch, with a loss "
        "of zero. Or let the error end the job.",
    ),
    FaultKind.UNUSED_PARAMETERS: (
        "Pass `find_unused_parameters=True` to DDP.",
        "Or use every parameter in every step{fork}, on a dummy input whose result is multiplied by zero.",
    ),
    FaultKind.BUFFER_BROADCAST: (
        "Where one {noun} runs the model alone, call `model.module` and not the wrapper.",
        "Or pass `broadcast_buffers=False` to DDP.",
    ),
    FaultKind.DIFFERENT_SETTINGS: ("Make that value the same on every {noun}.",),
    FaultKind.DIFFERENT_ORDER: (
        "Enter the groups in the same order on every {noun}, and pair each send with a receive that is not itself "
        "behind a send.",
    ),
    FaultKind.DIFFERENT_SHAPES: (
        "Give every {noun} the same shapes: pad the batch, or drop a short last one with `drop_last=True`.",
    ),
    FaultKind.DIFFERENT_PROGRAMS: (
        "The workers ran different programs. Give all the same code, flags and shapes, and no branch on the rank.",
    ),
    FaultKind.ANOTHER_GRAPH: (
        "Every core must run the same graphs in the same order. Find what makes {who} differ in the step that ends "
        "at {place}: a branch on the ordinal, or on a value or a shape that only it has.",
    ),
    FaultKind.LONE_READ: (
        "Reading a tensor at {place} runs its graph on {who} alone. Read it on every core, or after the step's "
        "sync, as `xm.add_step_closure` does.",
    ),
    FaultKind.MASTER_ONLY: (
        "Every {noun} must make this call, not the master alone. Take it out of the `if`, and keep only the "
        "printing or writing inside.",
    ),
    FaultKind.MASTER_ONLY_SAVE: (
        "Every core must call `xm.save`, not the master alone: it runs the pending graph, all-reduce included. Take "
        "the call out of the `if`; it writes only on the master by itself.",
    ),
    FaultKind.FABRIC: (
        "Look for errors of a link or a device on the hosts: `postmortem collect --logs LOG` gathers the kernel's "
        "record.",
        *CHECK_NCCL,
    ),
    # Before and after the work.
    FaultKind.NEVER_JOINED: (
        "Check that every {noun} was started, with the same world size and address, and can reach that address.",
        "Do downloads and other slow set-up after joining, or raise the rendezvous timeout.",
    ),
    **dict.fromkeys(
        (FaultKind.NEVER_STARTED, FaultKind.START_REFUSED),
        (
            *_ALL_STARTED,
            "Read the logs of those that did not come: they may have failed, or still be loading.",
        ),
    ),
    FaultKind.NEVER_CONNECTED: (
        *_ALL_STARTED,
        *CHECK_NCCL,
    ),
    FaultKind.LAUNCHER_WAITS: (
        "Check that the launcher runs on every node, with the same `--nnodes`, rendezvous id and endpoint, and that "
        "each node can reach that endpoint.",
    ),
    **dict.fromkeys(
        (FaultKind.NOT_SHUT_DOWN, FaultKind.STUCK_AT_EXIT),
        (
            "Before you end the job, check that its results are whole: a thread that still runs may be writing them.",
            "Have every {noun} close its group or reach its exit, and end its threads and children first; see {place}.",
        ),
    ),
    FaultKind.MISSED_SHUTDOWN: (
        "Look at what {who} still did at the end, such as a last checkpoint, and wait for it first.",
        COLLECT,
    ),
    # It advances.
    FaultKind.BUSY_PAST_TIMEOUT: ("Do that work before the job starts, or raise the collective's timeout.",),
    FaultKind.LONG_WORK: (
        "The work{at} is getting on, so the job may go on by itself. Collect again in a minute to see.",
        "If that work can outlast the collective's timeout, raise the timeout or spread the work over the {nouns}.",
    ),
    FaultKind.LONG_CALL: (
        "If the call at {place} should have ended by now, take it for a hang. If not, wait, and collect again.",
        "If it can outlast the collective's timeout, raise the timeout or do that work before the job starts.",
    ),
    FaultKind.STRAGGLER: (
        "Compare {who} with the others at {place}: its share of the data, its storage, its host's load, its device.",
    ),
    **dict.fromkeys(
        (FaultKind.COMPILING, FaultKind.RECOMPILING),
        (
            "Keep the shapes the same from step to step: pad to a few fixed sizes, and drop or pad the last batch.",
            "If this is the first compile, wait for it; a persistent compilation cache saves it next time.",
        ),
    ),
    FaultKind.SLOW_COMPILE: (
        "Pass large arrays as arguments, so that XLA does not fold them as constants, and use `lax.scan` or a "
        "smaller graph in place of long unrolled loops{at}.",
        "If it does finish, a persistent compilation cache saves the time in the next run.",
    ),
    FaultKind.ADVANCING: ("Nothing to do. If it seems stuck later, collect again into the same folder.",),
    FaultKind.FINISHED: ("Nothing to do.",),
    # The evidence does not decide.
    **dict.fromkeys(
        (FaultKind.UNEXPLAINED_WAIT, FaultKind.NO_MOVEMENT, FaultKind.RIVAL_HANGS),
        (
            "Start the next run with `postmortem run -- COMMAND`, which records each collective and graph as it "
            "happens.",
        ),
    ),
    FaultKind.STUCK_PROGRAM: (
        Only(
            Platform.TPU,
            "Search `/tmp/tpu_logs` and `dmesg` on every host for a halted core or an ICI link that is down: "
            "`postmortem collect --logs LOG` gathers both.",
        ),
        _LOOK_FOR_XID,
        "Restart from a checkpoint. If it stops at the same step again, suspect a kernel or a loop that never ends; "
        "if at another, the hardware.",
    ),
    FaultKind.STANDSTILL: (
        "Read the stacks: what is each {noun} waiting for, and who should have provided it?",
        "If the job is meant to stand still for this long under `run` or `watch`, pass a larger `--stall`.",
    ),
    **dict.fromkeys(
        (
            FaultKind.NO_EXIT,
            FaultKind.STEPS_CEASED,
            FaultKind.INTERRUPTED,
            FaultKind.INTERRUPTED_IN_WAIT,
            FaultKind.LAUNCHER_INTERRUPTED,
        ),
        (
            COLLECT,
            RUN,
        ),
    ),
    **dict.fromkeys(
        (FaultKind.RECORD_ENDS, FaultKind.LOG_STOPS),
        (
            "If the job still runs, `postmortem collect --pid-all` shows what it does now.",
            "If it has died, add its standard error, the scheduler's log and the kernel's record: `postmortem collect "
            "--logs LOG`.",
        ),
    ),
    FaultKind.NOTHING_RECOGNISED: (
        "If the job still hangs, run `postmortem collect --pid-all` on each host, then `postmortem report dumps/`.",
        "If it has died, give every rank's whole log; `postmortem collect --logs LOG` adds the kernel's record.",
    ),
    # What to collect.
    Doubt.RANKS_UNSEEN: (
        "The culprit may be a {noun} of which we have nothing. Give the log of every {noun}. While the job "
        "hangs, run `postmortem collect --pid-all --hosts A,B`.",
    ),
    Doubt.LINES_FOLDED: (
        "Ray has folded several ranks' lines into one, which hides who is missing. Set `RAY_DEDUP_LOGS=0`, or give the "
        "workers' own logs from `/tmp/ray/session_latest/logs`.",
    ),
    Doubt.NO_STACK: (COLLECT,),
    TimeoutOf.WATCHDOG: (RECORDER,),
    TimeoutOf.STUCK_WATCHDOG: (
        "The watchdog itself was stuck, in a call to the GPU or for the GIL.",
        _LOOK_FOR_XID,
    ),
    TimeoutOf.OTHER_SLICES: (
        "Every worker prints this line. Give the log of Megascale's coordinator, whose digest names the cause and the "
        "hosts: task 0 of slice 0, or under Pathways the `resource_manager`.",
    ),
    TimeoutOf.FIRST_CALL: (
        "It was still busy before its first collective. Do slow set-up beforehand, or raise the timeout.",
    ),
}
