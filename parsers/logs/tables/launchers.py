"""What launchers say of the processes that they started."""

from functools import partial

from postmortem.parsers.logs.rows import AGENT, DEATHS, GAP, HOST, ONE_HOST, SPAWN, N, Row

_CODE = r"(?P<code>-?\d{1,3})"
_SIGNAL = r"(?:Signals\.)?(?P<signal>SIG[A-Z0-9]{2,6}|\d{1,2})"
_LOCAL = r"--local[_-]rank[= ]"
_SEVERAL = r"(?:nnodes|num[_-]nodes|num_machines)[= ](?!1\b(?!:))|rdzv|master[_-]addr|node[_-]rank|hostfile"


_row = partial(Row, witness="launcher", facts=AGENT)
_spawn = partial(_row, facts=SPAWN)


TORCHRUN = (
    _row("exit", "failed (exitcode: ", rf"\(exitcode: {_CODE}\) local_rank: (?P<local_rank>{N}) \(pid: (?P<pid>{N})"),
    _row("cleanup", " closing signal ", rf"Sending process (?P<pid>{N}) closing signal {_SIGNAL}"),
    _row("cleanup", "Unable to shutdown process", rf"Unable to shutdown process (?P<pid>{N})"),
    _row("interrupt", (" death signal", " got signal: "), r"Received (?:2|\S*SIGINT) death|got signal: 2\b"),
    _row("terminated", " death signal", rf"Received {_SIGNAL} death signal"),
    _row("terminated", " got signal: ", rf"Process {N} got signal: {_SIGNAL}"),
    _row("relay", "ChildFailedError", r"ChildFailedError(?::|$)"),
    _row("restart", ("will restart worker group", "Restarting worker group")),
    _row("start", "Setting OMP_NUM_THREADS environment variable for each process"),
    _row("start", "Starting elastic_operator with launch configs"),
    _row("finished", "worker group successfully finished", topic="job"),
    _row("member", "global_world_sizes=[", rf"global_world_sizes=\[(?P<world>{N})"),
    _row("member", "group_world_size=", rf"group_world_size=(?P<nodes>{N})"),
    _row(
        "member",
        ("nproc_per_node", "nproc-per-node"),
        rf"^(?!.*(?:{_SEVERAL}|srun|mpirun|gcloud)).*(?:torchrun|distributed\.(?:run|launch)) {GAP}"
        rf"nproc.per.node[= ](?P<world>{N})\b",
        facts=AGENT + ONE_HOST,
    ),
    _row(
        "member",
        ("nproc_per_node", "nproc-per-node"),
        rf"^(?=.*--nnodes[= ](?P<nodes>{N})\b(?!:)).*--nproc.per.node[= ](?P<local_size>{N})\b",
    ),
)

PARENTS = (
    _spawn("exit", "terminated with signal ", rf"process (?P<local_rank>{N}) terminated with signal {_SIGNAL}"),
    _spawn("exit", "terminated with exit code ", rf"process (?P<local_rank>{N}) terminated with exit code {_CODE}"),
    _row("cleanup", "Terminating process ", rf"Terminating process (?P<pid>{N}) via signal {_SIGNAL}"),
    _spawn("relay", "ProcessRaisedException", r"ProcessRaisedException(?::|$)"),
    _row("member", "nprocs=", r"(?i)\bnprocs=(?:\w{1,20}\.)?world_?size\b", facts=AGENT + ONE_HOST),
    _row("relay", ("process pool was terminated abruptly", "A child process terminated abruptly"), topic="broken-pool"),
    _row("exit", "Remote command exitted with code", rf"with code: {_CODE}"),
    _row(
        "exit",
        "Command execution on worker",
        rf"on worker (?P<node>{N}) failed with exit status {_CODE}",
        facts=(),
    ),
    _row("exit", "returned non-zero exit status", rf"CalledProcessError: .*'\]' returned non-zero exit status {_CODE}"),
    _row("exit", "died with <Signals.", rf"died with <{_SIGNAL}"),
    _row(
        "exit",
        "Child process with PID",
        rf"\[rank: (?P<rank>{N})\] .{{20,30}} (?P<pid>{N}) terminated with code {_CODE}",
    ),
    _row("exit", "Child process with PID", rf"PID (?P<pid>{N}) terminated with code {_CODE}"),
)

DEEPSPEED = (
    _row(
        "member", "spawned with command", rf"process (?P<pid>{N}) spawned with .*{_LOCAL}(?P<local_rank>{N})", "spawned"
    ),
    _row("start", "WORLD INFO DICT", r"DICT: \{'[^']{1,99}': \[[\d, ]{1,999}\]\}", facts=AGENT + ONE_HOST),
    _row("start", "WORLD INFO DICT", facts=(*AGENT, ("nodes", "several"))),
    _row("member", "Unable to find hostfile, will proceed", facts=AGENT + ONE_HOST),
    _row(
        "member",
        "num_local_procs=",
        rf"nnodes=(?P<nodes>{N}), num_local_procs=(?P<local_size>{N})(?:, node_rank=(?P<node>{N}))?",
    ),
    _row("member", "dist_world_size=", rf"dist_world_size=(?P<world>{N})"),
    # It lists the dead one too, and its last line quotes the last command that it started, whichever died.
    _row("cleanup", "Killing subprocess ", rf"Killing subprocess (?P<pid>{N})", "all"),
    _row("exit", "exits with return code = ", rf"exits with return code = {_CODE}"),
    _row("finished", " exits successfully", rf"Process (?P<pid>{N}) exits successfully"),
    _row("terminated", "Main process received SIG", rf"Main process received {_SIGNAL}"),
    _row("exit", "ssh exited with exit code", rf"pdsh@\S+ (?P<host>{HOST}): ssh exited with exit code {_CODE}"),
)

MPI = (
    _row(
        "exit",
        "noticed that process rank",
        rf"process rank (?P<task>{N}) (?:with PID (?:0|(?P<pid>{N})|\S+) on node (?P<host>{HOST}) )?exited on"
        rf"(?: signal {_SIGNAL})?",
        facts=(),
    ),
    _row("exit", "Process name: [[", rf"Process name: \[\[{N},{N}\],(?P<task>{N})\]", facts=()),
    _row("exit", "KILLED BY SIGNAL: ", rf"KILLED BY SIGNAL: {_SIGNAL}", facts=()),
    _row("exit", " died from signal ", rf"rank (?P<task>{N}) died from signal {_SIGNAL}", facts=()),
    _row("exit", " exited with code ", rf"rank (?P<task>{N}) exited with code {_CODE}", facts=()),
    _row("relay", ("Primary job  terminated normally", "BAD TERMINATION OF ONE OF YOUR"), facts=()),
    _row("relay", "Horovod detected that one or more processes exited", facts=()),
    _row("relay", ("ORTE has lost communication", "PRTE has lost communication"), topic="node-lost", facts=()),
    Row("signal", "Signal: ", rf"Signal: (?P<signal>{DEATHS}) \(\d"),
    Row("lost-peer", ("Horovod has been shut down", "peer process has unexpectedly disconnected")),
    Row("stall", "[missing ranks: ", r"\[missing ranks: (?P<named>\d[\d, ]{0,2000})", "rendezvous"),
    Row("stall", "are waiting for remainder of ranks", topic="rendezvous", facts=(("lists", "yes"),)),
    _row(
        "exit", "MPI_ABORT was invoked on rank", rf"invoked on rank (?P<task>{N}) in communicator MPI_COMM_W", facts=()
    ),
)

RAY = (
    _row(
        "host-oom",
        "Memory on the node (IP: ",
        rf"IP: (?P<host>{HOST}),{GAP}pid=(?P<pid>{N}).*exceeds the memory usage threshold",
        facts=(),
    ),
    _row("host-oom", "due to the node running low on memory", facts=()),
    _row("host-oom", "killed due to memory pressure (OOM)", facts=()),
    _row("terminated", "has been marked dead because the detector", topic="node-failure", facts=()),
    _row("terminated", "because its node has died", topic="node-failure", facts=()),
    _row(
        "relay",
        ("RayTaskError", "RayActorError", "ActorDiedError", "WorkerCrashedError", "TrainingFailedError"),
        r"Error(?:\(\w+\))?:",
        facts=(),
        vague=True,
    ),
    _row("exit", "A worker died or was killed while", rf"Worker PID: (?P<pid>{N})", facts=()),
    _row("relay", ("A worker died or was killed while", "The actor is dead because its worker"), facts=()),
    _row(
        "member",
        ") world_rank=",
        rf"ip=(?P<host>{HOST}), pid=(?P<pid>{N})\) world_rank=(?P<rank>{N}), local_rank=(?P<local_rank>{N})",
        facts=(),
    ),
)

ROWS = (*TORCHRUN, *PARENTS, *DEEPSPEED, *MPI, *RAY)
