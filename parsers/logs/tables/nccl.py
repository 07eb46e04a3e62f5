"""torch's NCCL watchdog, and NCCL's own log."""

from postmortem.parsers.logs.rows import BIG, GAP, N, Row

_GROUP = rf"\[PG (?:ID {N} PG GUID )?(?P<group>[^\s\]]{{1,120}}(?: \w{{1,20}}\))?) Rank (?P<group_rank>{N})\]"
_COUNTERS = (
    rf"[Ll]ast enqueued (?:NCCL )?work: (?P<enqueued>{BIG}), (?:last started work: {BIG}, )?"
    rf"last completed (?:NCCL )?work: (?P<completed>{BIG})"
)
_WORK = (
    rf"WorkNCCL\((?:SeqNum=(?P<seq>{BIG}), )?OpType=(?P<op>\w{{1,40}}),"
    rf"(?: NumelIn=(?P<numel>{BIG}), NumelOut=(?P<numel_out>{BIG}))?(?:{GAP}Timeout\(ms\)=(?P<millis>{BIG}))?"
)
_TIMED_OUT = "caught collective operation timeout"
_ASKING = rf"\[(?P<group_rank>{N})\] is setting up NCCL communicator and retr[ei]{{2}}ving ncclUniqueId from"

ROWS = (
    Row("timeout", _TIMED_OUT, rf"\[Rank (?P<group_rank>{N})\] (?:Watchdog )?{_TIMED_OUT}: {_WORK}", "watchdog"),
    Row("timeout", ("WorkNCCL(",), rf"(?:timeout: |[Ww]ork ){_WORK}(?={GAP}tim(?:ed|ing) out)", "watchdog"),
    Row("timeout", _TIMED_OUT, rf"\[Rank (?P<group_rank>{N})\]", "watchdog"),
    Row("timeout", (_TIMED_OUT, "Caught collective operation timeout"), topic="watchdog"),
    Row("timeout", "Timeout at NCCL work", rf"(?:{_GROUP} )?Timeout at NCCL work: (?P<seq>{BIG}), {_COUNTERS}"),
    Row(
        "standing",
        ("dump signal", "timeout signal", "global timeout from"),
        rf"(?:{_GROUP}{GAP})?(?:dump|timeout) signal.{{0,400}}?{_COUNTERS}",
    ),
    Row("standing", ("Received a dump signal", "Observed flight recorder dump signal", "global timeout from another")),
    # Printed for an error of any kind, and so no proof of a timeout.
    Row(
        "aborted",
        "detected by watchdog at work",
        rf"(?:{_GROUP}{GAP})?detected by watchdog at work(?: sequence id)?: (?P<seq>{BIG}){GAP}{_COUNTERS}",
    ),
    Row("timeout", "but didn't join collective", r"\[(?P<named>\d[\d, ]{0,2000})\] finished collective", "desync"),
    Row("mismatch", "Mismatched collective detected"),
    Row("timeout", ("watchdog got stuck for", "Heartbeat monitor timed out"), topic="stuck-watchdog"),
    Row("timeout", "ncclUniqueId from", rf"{_ASKING} \[(?P<named>{N})\]{GAP}(?:[Tt]imeout|timed out)", "first-call"),
    Row("lost-peer", "ncclUniqueId from"),
    Row("host-oom", "shared memory segment", r"Error while (?:creating|attaching to) shared memory", "shared-memory"),
    Row("host-oom", ("posix_fallocate failed", "failed to extend /dev/shm"), topic="shared-memory"),
    Row("startup", ("ranks has already checked in", "mismatch in rank count from procs")),
    Row("exception", "Duplicate GPU detected", topic="duplicate-gpu"),
    Row("mismatch", ("Message truncated : received", "message truncated : receiving"), facts=(("reason", "sizes"),)),
    Row("transport", ("Got completion from peer", "Got completion with error", "Got CQE with error"), "NET/"),
    Row("transport", "NET/OFI Request", "completed with error"),
    Row("transport", "NET/IB : ", r"Got async (?:error )?event ?: (?:port error|.{0,30}(?:fatal|catastrophic))"),
    Row("transport", "NET/IB : ", r"async fatal event"),
    Row("transport", "Call to ibv_", r"Call to ibv_(?:modify_qp|reg_mr|create_[cq][qp]|post_)\w* failed"),
    Row(
        "transport",
        ("No route to host", "Network is unreachable", "Connection timed out", "Software caused connection abort"),
        r"NCCL WARN|socket(?:Start|Poll)Connect|socketProgress|NET/Socket",
    ),
    Row("transport", ("Connect: exceeded retries", "Connect: exceeded timeouts"), "socket"),
    Row("transport", ("Bootstrap : no socket interface found", "NET/Socket : no interface found")),
    Row("lost-peer", ("Connection closed by remote peer", "ncclRemoteError", "remote process exited or there was")),
    Row("lost-peer", ("Connection refused", "Connection reset by peer", "Broken pipe"), "NCCL WARN|socket[SP]"),
    Row(
        "aborted",
        (
            "Some NCCL operations have failed or timed out",
            "we are taking the entire process down",
            "NCCL communicator was aborted",
            "Terminating the process after attempting to dump",
        ),
        vague=True,
    ),
    Row("transport", ("ncclSystemError", "unhandled system error"), topic="nccl-error", vague=True),
    Row("exception", "NCCL operation nccl", "failed: ", "nccl-error", vague=True),
    Row("exception", ("NCCL error", "NCCL Error"), r"NCCL [Ee]rror(?: in)?[: ]", "nccl-error", vague=True),
    Row(
        "member",
        ("Init COMPLETE", "Init START"),
        rf"(?<!Split )comm 0x\w{{1,16}} rank (?P<group_rank>{N}) n[rR]anks (?P<group_size>{N})(?!{GAP} parent )"
        rf"{GAP}Init (?P<reason>COMPLETE|START)",
    ),
    Row("member", "NCCL INFO Using network", topic="connecting"),
    Row("member", "NCCL version ", r"^(?:NCCL INFO )?NCCL version (?P<version_nccl>\d[\w.+]{1,30})"),
    Row(
        "finished",
        ("has NOT been destroyed before we destruct", "destroy_process_group() was not called before program exit"),
        topic="exit-hook",
    ),
)
