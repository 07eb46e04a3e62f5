"""torch.distributed, Gloo, the store and the DataLoader."""

from postmortem.parsers.logs.rows import BIG, DEATHS, GAP, ONE_HOST, N, Row

_CALL = r"is running (?:inconsistent )?collective: (?:CollectiveFingerPrint\()?"
_KILLED = rf"DataLoader worker \(pid (?P<victim>{N})\) is killed by signal: "
_LOST = (
    "Connection closed by peer",
    "Connection reset by peer",
    "Read error [",
    "Socket closed",
    "Socket unexpectedly",
)

ROWS = (
    Row(
        "mismatch",
        "Detected mismatch between collectives",
        rf"Rank (?P<group_rank>{N}) {_CALL}(?P<mine>.{{1,900}}?)"
        rf"(?:, but Rank (?P<peer>{N}) {_CALL}(?P<theirs>.{{1,900}}?))?(?:Collectives differ|$)",
    ),
    Row("mismatch", ("Detected mismatch between collectives", "op.preamble.length <= op.nbytes")),
    Row("mismatch", "Received data size doesn't match expected size"),
    # A count of 0 was read from a collective that never ran.
    Row("aborted", "DDP expects same model", "has inconsistent 0 params|has 0 params"),
    Row("mismatch", ("DDP expects same model", "appears not to match sizes of the same param"), topic="models-differ"),
    Row("mismatch", ("Forward order differs across ranks", "disagreement between rank0 and rank")),
    Row("exception", "Expected to have finished reduction in the prior iteration", topic="unused-parameters"),
    Row("lost-peer", "successfully reached monitoredBarrier", rf"(?:Rank (?P<group_rank>{N}) )?successfully reached"),
    Row(
        "timeout",
        "failed to pass monitoredBarrier",
        rf"Ranks? (?P<named>\d[\d, ]{{0,2000}}) failed to pass monitoredBarrier(?: in (?P<millis>{BIG}))?",
    ),
    Row("timeout", "Timed out waiting ", rf"Timed out waiting (?P<millis>{BIG})ms for (?:recv|send) operation"),
    Row("timeout", "Read timeout [", "gloo"),
    Row("lost-peer", "Application timeout caused pair closure"),
    Row(
        "startup",
        "waiting for clients",
        rf"Timed out after {N} seconds waiting for clients\. (?P<arrived>{N})/(?P<world>{N})",
    ),
    Row(
        "startup",
        "Timed out initializing process group",
        rf"on rank:? (?P<rank>{N})(?:{GAP}world_size=(?P<world>{N}), \w+=(?P<arrived>{N}))?",
    ),
    Row(
        "stall",
        "Waiting in store based barrier",
        rf"for rank: (?P<rank>{N})(?:{GAP}world_size=(?P<world>{N}), \w+=(?P<arrived>{N}))?",
        "startup",
    ),
    Row("resumed", "Completed store-based barrier", topic="startup"),
    Row("startup", ("client socket has timed out after", "RendezvousTimeoutError", "connect() timed out")),
    Row("startup", ("connectFullMesh failed", "client socket has failed to connect to any network address")),
    Row("warning", "The server socket has failed to bind to", r"^(?!.*Error)"),
    Row("exception", ("EADDRINUSE", "Address already in use"), r"Error", "port-in-use"),
    Row("aborted", ("Error waiting on exit barrier", "has failed to send a keep-alive", "failed to shutdown the rend")),
    Row("timeout", ("wait timeout after", "Socket Timeout"), rf"wait timeout after (?P<millis>{BIG})|Timeout", "store"),
    Row("transport", ("No route to host", "Network is unreachable", "Connection timed out"), r"gloo/transport"),
    Row("lost-peer", _LOST, r"(?:peer|error) \[(?:127\.[\d.]{5,11}|::1)\]", facts=ONE_HOST),
    Row("lost-peer", (*_LOST, "Broken pipe", "Connection refused"), r"gloo|Gloo|Dist\w+Error|c10d|TCPStore|by peer \["),
    Row("lost-peer", _LOST, r"RuntimeError: (?:Connection|Socket)"),
    Row(
        "lost-peer",
        (
            "Connection was likely closed",
            "failed to recv, got 0 bytes",
            'Failed to check the "should dump" flag',
            "RendezvousConnectionError",
            "RendezvousClosedError",
            "The connection to the C10d store has failed",
        ),
    ),
    Row("lost-peer", "RuntimeError: Broken pipe"),
    Row("host-oom", "is killed by signal: Bus error", _KILLED, "shared-memory"),
    Row(
        "host-oom",
        ("insufficient shared memory (shm)", "unable to write to file </torch_", "unable to allocate shared memory"),
        topic="shared-memory",
    ),
    Row("host-oom", "is killed by signal: Killed", rf"{_KILLED}(?P<signal>Killed)", "loader-killed"),
    Row("sigterm", "is killed by signal: ", rf"{_KILLED}(?P<signal>Terminated|Hangup|Interrupt)"),
    Row("signal", "is killed by signal: ", rf"{_KILLED}(?P<signal>{DEATHS})", "loader-crash"),
    Row("signal", "encountered in worker", r"Unexpected (?P<signal>segmentation fault) encountered", "loader-crash"),
    Row("exception", "exited unexpectedly", rf"DataLoader worker \(pid\S* (?P<victim>{N})", "loader-gone", vague=True),
    Row("timeout", "DataLoader timed out after", topic="data-stall"),
    Row("host-oom", ("DefaultCPUAllocator: can't allocate memory", "DefaultCPUAllocator: not enough memory")),
    Row("stall", ("hit config.cache_size_limit", "hit config.recompile_limit"), topic="recompiling"),
    Row("member", "is connected to ", rf"\[Gloo\] Rank (?P<group_rank>{N}) is connected to (?P<peers>{N}) peer"),
)
