"""Slurm, PBS, LSF, Kubernetes' events, and the cloud's own notices."""

from functools import partial

from postmortem.parsers.logs.rows import DEATHS, GAP, HOST, N, Row

_notice = partial(Row, witness="launcher")
_record = partial(Row, witness="host")

_CANCELLED = (
    rf"\*\*\* (?:JOB|STEP) (?P<job>{N})\S{{0,20}} ON {HOST} (?:CANCELLED|FAILED \S+ \S+ \S+) AT (?P<time>[\dT:-]{{19}})"
)
_TASKS = rf"srun: error: (?P<host>{HOST}): tasks? (?P<tasks>\d[\d,-]{{0,2000}}): "
_ACCOUNT = rf"^\s*(?:(?P<job>{N})[\w.+]{{0,20}}[ |]{GAP}(?<![^ |])|State: |{GAP}JobState=)(?:{{}})(?![^ |+])"
_POD_EVENT = rf"\b(?:{{}})\b +(?:pod/(?P<host>{HOST})|\d+[smhd]|node/)"

ROWS = (
    _notice("terminated", "DUE TO TIME LIMIT", _CANCELLED, "time-limit"),
    _notice("terminated", "DUE TO PREEMPTION", _CANCELLED, "preempted"),
    # The host that it names is the batch host, and not the one that failed.
    _notice("terminated", "DUE TO NODE FAILURE", _CANCELLED, "node-failure"),
    _notice("cleanup", ("DUE TO TASK FAILURE", "FAILED (non-zero exit code"), _CANCELLED),
    _notice("terminated", " CANCELLED AT ", _CANCELLED, "cancelled"),
    _notice("terminated", "Node failure on ", rf"Node failure on (?P<host>{HOST})", "node-failure"),
    _notice("cleanup", ("srun: Terminating ", "srun: launch/slurm: _step_signal", "srun: Force Terminated")),
    _notice("interrupt", "srun: interrupt (one more"),
    _notice("host-oom", ("oom_kill event", "oom-kill event"), rf"Detected {N} oom", "slurm-oom"),
    _notice("host-oom", ("Exceeded job memory limit", "exceeded memory limit"), "slurm", "slurm-oom"),
    _notice("host-oom", ": Out Of Memory", _TASKS, "slurm-oom"),
    _notice("exit", "srun: error: ", rf"{_TASKS}(?:Exited with exit code (?P<code>\d{{1,3}})|(?P<signal>{DEATHS}))"),
    _record("host-oom", "OUT_OF_ME", _ACCOUNT.replace("{}", "OUT_OF_ME(?:MORY)?"), "slurm-oom"),
    _record("terminated", "TIMEOUT", _ACCOUNT.replace("{}", "TIMEOUT"), "time-limit"),
    _record("terminated", "NODE_FAIL", _ACCOUNT.replace("{}", "NODE_FAIL"), "node-failure"),
    _record("terminated", "PREEMPTED", _ACCOUNT.replace("{}", "PREEMPTED"), "preempted"),
    _record("terminated", "CANCELLED", rf"^\s*(?P<job>{N})[ |]{GAP}CANCELLED(?:\+| by \d)", "cancelled"),
    _notice("terminated", ("job killed: walltime", "TERM_RUNLIMIT"), topic="time-limit"),
    _notice("host-oom", ("job killed: mem ", "TERM_MEMLIMIT"), topic="slurm-oom"),
    _notice("terminated", "TERM_PREEMPT", topic="preempted"),
    _record("terminated", "PREEMPTED", r"state\W{1,4}PREEMPTED|^\S+ +[a-z]+-[a-z]+\d-[a-z] .* PREEMPTED", "preempted"),
    _record("terminated", ("compute.instances.preempted", "Instance was preempted"), topic="preempted"),
    _record("terminated", ("compute.instances.hostError", "UNHEALTHY_MAINTENANCE"), topic="node-failure"),
    _record("host-oom", "low on resource: memory", _POD_EVENT.replace("{}", "Evicted"), "evicted-memory"),
    _record("terminated", "Evicted", _POD_EVENT.replace("{}", "Evicted"), "evicted"),
    _record("terminated", "Preempted", _POD_EVENT.replace("{}", "Preempted"), "preempted"),
    _record("terminated", "NodeNotReady", _POD_EVENT.replace("{}", "NodeNotReady"), "node-failure"),
    _record("terminated", "was active longer than specified deadline", topic="time-limit"),
)
