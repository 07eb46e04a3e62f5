"""The kernel's record, its drivers, and the daemons that kill for memory."""

from postmortem.parsers.logs.rows import GAP, N, Row

_NAME = r"(?P<name>[^()]{1,40})"
_XID = rf"Xid \((?:PCI:)?[\w:.]{{1,20}}\): (?P<reason>{{}})\b(?:, pid='?(?P<pid>{N}))?"
# Memory errors that were not corrected, NVLink, a GPU off the bus, its firmware. The rest are a program's faults.
_HARDWARE = "48|62|64|74|79|94|95|119|120|140|143|149|154"

ROWS = (
    Row(
        "host-oom",
        ("cgroup out of memory: Kill",),
        rf"Kill(?:ed)? process (?P<pid>{N}) \({_NAME}\)",
        "cgroup-oom",
        "host",
    ),
    Row(
        "host-oom",
        ("Killed process ", "memory: Kill process "),
        rf"Kill(?:ed)? process (?P<pid>{N})(?:, UID {N},)? \({_NAME}\)",
        witness="host",
    ),
    Row(
        "host-oom",
        "oom-kill:constraint=CONSTRAINT_MEMCG",
        rf",task=(?P<name>[^,]{{1,40}}),pid=(?P<pid>{N})",
        "cgroup-oom",
        "host",
    ),
    Row("host-oom", "oom-kill:constraint=", rf",task=(?P<name>[^,]{{1,40}}),pid=(?P<pid>{N})", witness="host"),
    Row("host-oom", " to process ", rf'sending SIG\w+ to process (?P<pid>{N}) uid {N} "(?P<name>[^"]+)"', "", "host"),
    Row("host-oom", "due to memory pressure for", r"Killed /\S+ due to", witness="host"),
    Row("host-oom", "oom_kill ", r"^(?:\S{1,200}:)?\s*oom_kill (?P<kills>[1-9]\d{0,8})$", "oom-counter", "host"),
    Row("device-fault", "NVRM: Xid", _XID.replace("{}", _HARDWARE), "xid", "host"),
    Row("warning", "NVRM: Xid", _XID.replace("{}", N), "xid", "host"),
    Row("device-fault", "has fallen off the bus", r"NVRM: GPU", "xid", "host"),
    Row("device-fault", "SXid (PCI", r"SXid \S+ \d+, Fatal", "xid", "host"),
    Row("device-fault", "Unable to determine the device handle for GPU", topic="xid", witness="host"),
    Row("device-fault", ("GPU reset begin", "uncorrectable hardware error"), "amdgpu", witness="host"),
    Row(
        "signal",
        "]: segfault at ",
        rf"(?P<name>[^\s\[]{{1,40}})\[(?P<pid>{N})\]: (?P<signal>segfault) at",
        witness="host",
    ),
    Row(
        "signal",
        "traps: ",
        rf"traps: (?P<name>[^\[]{{1,40}})\[(?P<pid>{N})\] (?:trap )?"
        r"(?P<signal>general protection|invalid opcode|divide)",
        witness="host",
    ),
    Row("transport", ("Link down", "Link is Down"), rf"(?:mlx\d|\bib\d|NIC Link){GAP}[dD]own", witness="host"),
    Row(
        "stall",
        "blocked for more than",
        rf"task (?P<name>\S{{1,40}}):(?P<pid>{N}) blocked for more than",
        "io-stall",
        "host",
    ),
    Row("stall", "not responding, ", r"nfs: server \S+ not responding", "io-stall", "host"),
    Row("clock", " audit(1", r"audit\((?P<epoch>\d{10})\.", witness="host"),
)
