"""XLA, the TPU runtime, torch_xla and JAX's coordination service."""

from postmortem.parsers.logs.rows import DEATHS, GAP, N, Row

_BARRIER = ("Barrier timed out", "barrier has failed", "barrier in coordination service has failed")
_MEGASCALE = ("Megascale detects a hang", "MegaScale detects a hang")
_RECEIVED = rf"\*\*\* (?P<signal>{{}})(?: \(@0x\w{{1,16}}\))?,? (?:see \S+ )?received (?:by PID (?P<pid>{N}))?"
_SENDER = rf"(?:{GAP}from PID (?P<sender>{N}))?"
_HANDLED = ("*** SIG",)

ROWS = (
    Row("mismatch", "unexpected peer shows up in the launch group", topic="launch-id"),
    Row("mismatch", "sync_global_devices name mismatch"),
    Row("mismatch", "passed to device_put is not the same on each process"),
    Row("host-oom", "RESOURCE_EXHAUSTED", r"(?i)out of host memory|memory space host"),
    Row(
        "device-oom",
        (
            "Ran out of memory in memory space",
            "That was not possible. There are",
            "Out of memory while trying to allocate",
            "Exceeded hbm capacity",
            "OOM when allocating tensor",
        ),
        r"^(?!.{0,200}(?:autotun|caller indicates that this is not a failure))",
        "xla-oom",
    ),
    Row("device-oom", ("RESOURCE_EXHAUSTED", "Resource exhausted"), r"(?i)memory|allocat|hbm", "xla-oom"),
    Row("device-fault", "Core halted unexpectedly", topic="tpu-halt"),
    Row("device-fault", "continuator has halted unexpectedly", topic="tpu-halt", vague=True),
    Row("transport", ("ICI link", "ICI failure"), r"ICI (?:link|failure).{0,80}(?:down|fail|error)"),
    Row("exception", ("TPU is already in use", "Device or resource busy"), r"TPU|/dev/(?:accel|vfio)", "tpu-in-use"),
    Row(
        "startup",
        (
            "Failed to establish SliceBuilder",
            "Failed to get global TPU topology",
            "Failed to connect to client mesh master",
            "channel->WaitForConnected(",
        ),
    ),
    Row("startup", "TPU initialization failed", r"(?i)deadline|failed to connect|timed out"),
    Row("exception", "TPU initialization failed", topic="tpu-init"),
    Row("stall", "TPU backend initialization is taking more than", topic="startup"),
    Row("device-fault", _MEGASCALE, r"(?i)bad (?:TPU|SparseCore|tensor core) chips?|BAD_(?:TPU|SC)_CHIP", "tpu-halt"),
    Row("transport", _MEGASCALE, r"(?i)networking.issue"),
    Row("timeout", _MEGASCALE, r"(?i)different.modules?|fingerprint|inconsistent", "mismatched-collective"),
    Row("timeout", _MEGASCALE, r"(?i)data.input.stall", "data-stall"),
    Row("timeout", _MEGASCALE, r"(?i)not.queued", "missed-collective"),
    Row("timeout", _MEGASCALE),
    # The coordination service.
    Row("startup", _BARRIER, r"PjRT_Client_Connect|Wait_for_all_tasks|cluster_register|\[Init\]"),
    Row(
        "startup",
        ("Gloo context initialization failed", "cluster registration failed", "Timed out waiting for all tasks"),
    ),
    Row("startup", ("local_topology/", "global_topology", "Getting local topologies failed"), "DEADLINE|[Tt]imed out"),
    Row("startup", "CoordinationService/RegisterTask", vague=True),
    Row("lost-peer", ("stopped sending heartbeats", "detected missing heartbeats"), topic="heartbeat"),
    Row("lost-peer", "heartbeat timeout", rf"(?:task:|Task )(?P<named>{N}) heartbeat timeout", "heartbeat"),
    Row("lost-peer", "unexpectedly tried to connect with a different incarnation", rf"task:(?P<named>{N})"),
    Row("timeout", _BARRIER, r"Shutdown(?: barrier|::)", "shutdown"),
    Row("timeout", "Barrier timed out", r"(?:Id|Barrier_id): (?P<barrier>\S{1,200}?)\.?(?: |$)|$", "barrier"),
    Row("timeout", "Timed out waiting for barrier", topic="barrier"),
    Row("timeout", "Failed to disconnect from coordination service", "DEADLINE", "shutdown"),
    Row("timeout", "GetKeyValue() timed out", topic="store"),
    Row("terminated", ("preemption notice", "Received preemption"), r"(?i)received.{0,20} preemption", "preempted"),
    Row("sigterm", "SIGTERM caught at", "(?P<signal>SIGTERM)"),
    Row(
        "lost-peer",
        (
            "JAX distributed service detected fatal errors",
            "Polled an error from coordination service",
            "Failed to send RPC to coordination service",
            "Coordination service agent in error status",
            "Coordination agent is set to ERROR",
            "Barrier failed because",
            "heartbeat request from an already-in-error task",
            "Barrier failed from a task error",
            "Terminating process because the coordinator",
            "Error reported from /job:",
            "Failed to meet rendezvous",
            "Failed to retrieve mesh configuration",
            "SLICE_FAILURE_",
        ),
        vague=True,
    ),
    Row(
        "lost-peer", ("UNAVAILABLE: ", "Unavailable: "), "Socket closed|failed to connect|Connection reset", vague=True
    ),
    Row("lost-peer", ("Aborted: Session ", "ABORTED: Session "), "is not found"),
    Row("lost-peer", "Cancelled by TearDown"),
    # The threads of one process, one a device, that meet before a collective.
    Row("resumed", "is unstuck", topic="rendezvous"),
    Row("timeout", "Termination timeout for", r"but (?:not all|only)", "missed-collective"),
    Row("timeout", "Termination timeout for"),
    Row("stall", "may be stuck", r"waiting for(?:.{0,900}but (?:not all|only)| all participants)", "rendezvous"),
    Row("stall", "may be stuck", r"[Tt]hread has been waiting", "rendezvous", facts=(("reason", "all arrived"),)),
    # Compiles.
    Row("stall", ("Very slow compile?", "Constant folding an instruction is taking"), topic="compiling"),
    Row("stall", ("CompileTime too frequent", "CompileTime too slow"), topic="recompiling"),
    Row("stall", "Compilation Analysis: Compilation Cause", topic="compile"),
    Row("resumed", "Execution Analysis: Execution Cause", topic="compile"),
    Row("stall", "Finished XLA compilation of", r"compilation of (?P<name>\S{1,200}) in", "compile"),
    Row("warning", ("could not allocate pinned host", "ran out of memory trying to allocate"), topic="memory"),
    # absl's and glog's handlers.
    Row("sigterm", _HANDLED, _RECEIVED.replace("{}", "SIGTERM|SIGHUP") + _SENDER),
    Row("signal", _HANDLED, _RECEIVED.replace("{}", r"SIG[A-Z]{3,5}")),
    Row("sigterm", ("Raising signal 15", "Remote crash gathering disabled for SIGTERM"), "(?P<signal>15|SIGTERM)"),
    Row("signal", "RAW: Raising signal", rf"Raising signal (?P<signal>{N}) with", facts=(("echo", "yes"),)),
    Row(
        "signal",
        ("Check failed: ", "Non-OK-status: "),
        r"^(?!.{0,80}(?:\wError: |Exception))",
        "check-failed",
        vague=True,
    ),
    Row("signal", "Attempting to fetch value instead of handling error", topic="check-failed", vague=True),
    Row("aborted", "*** Check failure stack trace"),
    Row("signal", "Caught signal ", rf"Caught signal {N} \((?P<signal>{DEATHS})"),
    Row("exception", "Exception in device=", rf"Exception in device=\w{{3}}:(?P<rank>{N}): ", vague=True),
)
