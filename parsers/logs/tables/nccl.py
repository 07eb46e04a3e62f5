"""torch's NCCL watchdog, and NCCL's own log."""

from postmortem.model.events import (
    Aborted,
    DumpSignal,
    Finished,
    HostOom,
    JoinStage,
    LostPeer,
    Member,
    Mismatch,
    Raised,
    StartupFailure,
    Timeout,
    TransportError,
)
from postmortem.model.reports import (
    FailureTrait,
    FinishOf,
    TimeoutOf,
)
from postmortem.parsers.logs.rows import BIG, GAP, N, Row

_GROUP = rf"\[PG (?:(?:ID {N} PG )?GUID )?(?P<group>[^\s\]]{{1,120}}(?: \w{{1,20}}\))?) Rank (?P<group_rank>{N})\]"
_COUNTERS = (
    rf"[Ll]ast enqueued (?:NCCL )?work: (?P<enqueued>{BIG}), (?:last started work: {BIG}, )?"
    rf"last completed (?:NCCL )?work: (?P<completed>{BIG})"
)
_WORK = (
    rf"WorkNCCL\((?:SeqNum=(?P<seq>{BIG}), )?OpType=(?P<op>\w{{1,40}}),"
    rf"(?: NumelIn=(?P<numel>{BIG}), NumelOut=(?P<numel_out>{BIG}))?(?:{GAP}Timeout\(ms\)=(?P<millis>{BIG}))?"
)
_TIMED_OUT = "caught collective operation timeout"
_SECOND_BACKEND = rf"\[TC\]\[rank=(?P<group_rank>{N})\]\[name=(?P<group>[^\]]{{1,120}})\] "
"""How the lines of `nccl2` start. They name no operation and no number."""
_ASKING = rf"\[(?P<group_rank>{N})\] is setting up NCCL communicator and retr[ei]{{2}}ving ncclUniqueId from"
_COMMUNICATOR = (
    rf"(?<!Split )comm 0x\w{{1,16}} rank (?P<group_rank>{N}) n[rR]anks (?P<group_size>{N})(?!{GAP} parent ){GAP}Init "
)

ROWS = (
    Row(
        Timeout, _TIMED_OUT, rf"\[Rank (?P<group_rank>{N})\] (?:Watchdog )?{_TIMED_OUT}: {_WORK}", of=TimeoutOf.WATCHDOG
    ),
    Row(Timeout, _TIMED_OUT, rf"{_GROUP} Watchdog {_TIMED_OUT}: {_WORK}", of=TimeoutOf.WATCHDOG),
    Row(Timeout, ("WorkNCCL(",), rf"(?:timeout: |[Ww]ork ){_WORK}(?={GAP}tim(?:ed|ing) out)", of=TimeoutOf.WATCHDOG),
    Row(Timeout, _TIMED_OUT, rf"\[Rank (?P<group_rank>{N})\]", of=TimeoutOf.WATCHDOG),
    Row(Timeout, (_TIMED_OUT, "Caught collective operation timeout"), of=TimeoutOf.WATCHDOG),
    Row(
        Timeout,
        "] Operation timed out after",
        rf"{_SECOND_BACKEND}Operation timed out after (?P<millis>{BIG}) ms",
        of=TimeoutOf.WATCHDOG,
    ),
    Row(Timeout, "Aborting process on rank", rf"{_SECOND_BACKEND}{GAP}due to timeout", of=TimeoutOf.WATCHDOG),
    Row(Timeout, "Error: NCCL operation timed out", of=TimeoutOf.WATCHDOG),
    Row(Aborted, ("Aborting process on rank", "flight recorder dump before aborting"), _SECOND_BACKEND, generic=True),
    Row(Timeout, "Timeout at NCCL work", rf"(?:{_GROUP} )?Timeout at NCCL work: (?P<seq>{BIG}), {_COUNTERS}"),
    Row(
        DumpSignal,
        ("dump signal", "timeout signal", "global timeout from"),
        rf"(?:{_GROUP}{GAP})?(?:dump|timeout) signal.{{0,400}}?{_COUNTERS}",
    ),
    Row(DumpSignal, ("Received a dump signal", "Observed flight recorder dump signal", "global timeout from another")),
    # Printed for an error of any kind, and so no proof of a timeout.
    Row(
        Aborted,
        "detected by watchdog at work",
        rf"(?:{_GROUP}{GAP})?detected by watchdog at work(?: sequence id)?: (?P<seq>{BIG}){GAP}{_COUNTERS}",
    ),
    Row(
        Timeout,
        "but didn't join collective",
        r"\[(?P<missing>\d[\d, ]{0,2000})\] finished collective",
        of=TimeoutOf.DESYNC_REPORT,
    ),
    Row(
        Timeout,
        "are the lagging ranks that caused this timeout",
        r"ranks \[(?P<missing>\d[\d, ]{0,2000})\] are the lagging ranks.{0,40}They never joined",
        of=TimeoutOf.DESYNC_REPORT,
    ),
    Row(Mismatch, "Mismatched collective detected"),
    Row(Timeout, ("watchdog got stuck for", "Heartbeat monitor timed out"), of=TimeoutOf.STUCK_WATCHDOG),
    Row(
        Timeout,
        "ncclUniqueId from",
        rf"{_ASKING} \[(?P<missing>{N})\]{GAP}(?:[Tt]imeout|timed out)",
        of=TimeoutOf.FIRST_CALL,
    ),
    Row(LostPeer, "ncclUniqueId from"),
    Row(
        HostOom,
        "shared memory segment",
        r"Error while (?:creating|attaching to) shared memory",
        trait=FailureTrait.SHARED_MEMORY,
    ),
    Row(HostOom, ("posix_fallocate failed", "failed to extend /dev/shm"), trait=FailureTrait.SHARED_MEMORY),
    Row(
        StartupFailure,
        ("ranks has already checked in", "mismatch in rank count from procs", "mismatch in info from procs"),
    ),
    Row(Raised, ("Duplicate GPU detected", "Multiple Ranks are using the same GPU"), trait=FailureTrait.DUPLICATE_GPU),
    Row(Mismatch, ("Message truncated : received", "message truncated : receiving")),
    Row(TransportError, ("Got completion from peer", "Got completion with error", "Got CQE with error"), "NET/"),
    Row(TransportError, "NET/OFI Request", "completed with error"),
    Row(TransportError, "NET/IB : ", r"Got (?:non-fatal )?async (?:error )?event ?: port error"),
    Row(TransportError, "NET/IB : ", r"Got async (?:error )?event ?: .{0,30}(?:fatal|catastrophic)"),
    Row(TransportError, "NET/IB : ", r"async fatal event"),
    Row(TransportError, "Call to ibv_", r"Call to ibv_(?:modify_qp|reg_mr|create_[cq][qp]|post_)\w* failed"),
    Row(
        TransportError,
        ("No route to host", "Network is unreachable", "Connection timed out", "Software caused connection abort"),
        r"NCCL WARN|socket(?:Start|Poll)Connect|socketProgress|NET/Socket",
    ),
    Row(TransportError, ("Connect: exceeded retries", "Connect: exceeded timeouts"), "socket"),
    Row(TransportError, ("Bootstrap : no socket interface found", "NET/Socket : no interface found")),
    Row(
        TransportError, ("Failed to initialize any NET plugin", "NET/OFI Couldn't open AV", "efa_rdm_txe_handle_error")
    ),
    Row(
        Raised,
        ("Failed to bind NVLink SHARP", "is available but not working on this system"),
        "NVLS|MNNVL",
        trait=FailureTrait.NCCL_ERROR,
    ),
    Row(LostPeer, "Connection closed by remote peer"),
    Row(LostPeer, ("ncclRemoteError", "remote process exited or there was"), generic=True),
    Row(LostPeer, ("Connection refused", "Connection reset by peer", "Broken pipe"), "NCCL WARN|socket[SP]"),
    Row(
        Aborted,
        (
            "Some NCCL operations have failed or timed out",
            "we are taking the entire process down",
            "NCCL communicator was aborted",
            "Terminating the process after attempting to dump",
        ),
        generic=True,
    ),
    Row(TransportError, ("ncclSystemError", "unhandled system error"), trait=FailureTrait.NCCL_ERROR, generic=True),
    Row(Raised, "NCCL operation nccl", "failed: ", trait=FailureTrait.NCCL_ERROR, generic=True),
    Row(
        Raised, ("NCCL error", "NCCL Error"), r"NCCL [Ee]rror(?: in)?[: ]", trait=FailureTrait.NCCL_ERROR, generic=True
    ),
    Row(Member, "Init START", _COMMUNICATOR, stage=JoinStage.CONNECTING),
    Row(Member, "Init COMPLETE", _COMMUNICATOR, stage=JoinStage.CONNECTED),
    Row(Member, "NCCL INFO Using network", stage=JoinStage.CONNECTING),
    Row(Member, "NCCL version ", r"^(?:NCCL INFO )?NCCL version (?P<version_nccl>\d[\w.+]{1,30})"),
    Row(
        Finished,
        ("has NOT been destroyed before we destruct", "destroy_process_group() was not called before program exit"),
        of=FinishOf.INTERPRETER,
    ),
)
