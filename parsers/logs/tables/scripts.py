"""What trainers and users' own scripts print about their ranks and their progress."""

from postmortem.model.events import (
    Exit,
    Finished,
    Interrupt,
    JoinStage,
    Member,
    Relay,
    Retry,
    Sigterm,
    Stall,
    Timeout,
)
from postmortem.model.reports import Reporter, StallOn, TimeoutOf
from postmortem.parsers.logs.rows import GAP, HOST, N, Row

_IS = r"[ :=]{1,3}"
_RANK = rf"(?<![A-Za-z_-])(?<!local )(?<!node )(?:global[ _])?(?:rank|ordinal|process[ _]index){_IS}(?P<rank>{N})"
_PID = rf"\bpid{_IS}(?P<pid>{N})"
_ON = rf"(?:{GAP}\bhost(?:name)?{_IS}(?P<host>{HOST}))?"
_DONE = (
    *("raining complete", "raining Complete", "raining finished", "raining Finished", "raining done"),
    *("raining is done", "inished training", "inished Training", "one training", "Trainer.fit` stopped"),
    *(
        "arly stopping",
        "stopping_early",
    ),
)

ROWS = (
    Row(Member, "MEMBER: ", rf"GLOBAL_RANK: (?P<rank>{N}), MEMBER: {N}/(?P<world>{N})", stage=JoinStage.JOINING),
    Row(
        Member,
        "All distributed processes registered",
        rf"Starting with (?P<world>{N}) processes",
        stage=JoinStage.JOINED,
    ),
    Row(Sigterm, "Received SIGTERM", rf"(?:\[rank: (?P<rank>{N})\] )?Received (?P<signal>SIGTERM)"),
    Row(Member, "Setting up process group for", rf"\[rank=(?P<rank>{N}), world_size=(?P<world>{N})\]"),
    Row(
        Member,
        "distributed init (rank",
        rf"distributed init \(rank (?P<rank>{N})\): tcp://(?:localhost|127\.0\.0\.1):",
        nodes=1,
    ),
    Row(Member, "distributed init (rank", rf"distributed init \(rank (?P<rank>{N})\)"),
    Row(Member, "Num processes: ", rf"^\s*Num processes: (?P<world>{N})$"),
    Row(
        Member,
        ("pid ", "pid=", "pid: ", "PID ", "PID: "),
        rf"(?i)^.{{0,80}}?{_RANK}\b(?:/(?P<world>{N}))?.{{0,40}}?{_PID}{_ON}",
        generic=True,
    ),
    Row(
        Member,
        ("pid ", "pid=", "pid: ", "PID ", "PID: "),
        rf"(?i)^.{{0,80}}?{_PID}\b.{{0,40}}?{_RANK}{_ON}",
        generic=True,
    ),
    Row(
        Member,
        ("world_size", "world size", "World size", "WORLD_SIZE", "process_count"),
        rf"(?i)^(?!.*(?:parallel|group|local.world))(?:.{{0,200}}?{_RANK})?.{{0,200}}?"
        rf"(?<![a-z_-])(?:world[ _]size|process_count){_IS}(?P<world>{N})\b",
        generic=True,
    ),
    Row(Member, ("process_index", "[process="), rf"(?:process_index|\[process){_IS}(?P<rank>{N})", generic=True),
    Row(
        Member,
        ("orch version", "orch==", "orch_xla==", "orch_xla version", "jax==", "jax: ", "jaxlib: "),
        r"(?i)\b(?:(?:py)?torch(?: version: |==)(?P<version_torch>\d[\w.+]{1,30})"
        r"|torch_xla(?: version: |==)(?P<version_torch_xla>\d[\w.+]{1,30})"
        r"|jax(?:: +|==)(?P<version_jax>\d[\w.+]{1,30})|jaxlib: +(?P<version_jaxlib>\d[\w.+]{1,30}))",
        generic=True,
    ),
    Row(Finished, "'train_runtime'", r"'train_runtime': '?\d", generic=True),
    Row(Exit, "died unexpectedly", r"(?:Engine core|Worker) proc \S+ died unexpectedly", reporter=Reporter.AGENT),
    Row(
        Relay,
        (
            "EngineDeadError: ",
            "Error: Executor failed",
            "Engine core initialization failed",
            "WorkerProc initialization failed",
        ),
        reporter=Reporter.AGENT,
    ),
    Row(Stall, "No available shared memory broadcast block", on=StallOn.WORKER),
    Row(Retry, ("Error: ", "Exception: "), r"(?i)\bretr(?:y|ying|ies)\b.{0,200}\w(?:Error|Exception): ", generic=True),
    Row(Timeout, " timeout (self.watchdog_timeout=", of=TimeoutOf.STEP),
    Row(Relay, ("Received sigquit from a child process", "SIGQUIT received. signum"), reporter=Reporter.AGENT),
    Row(Sigterm, "SIGTERM received. signum", "(?P<signal>SIGTERM)"),
    Row(
        Exit,
        " crashed with exit code ",
        rf"\(pid=(?P<pid>{N})\) crashed with exit code (?P<code>-?\d{{1,3}})",
        reporter=Reporter.AGENT,
    ),
    Row(Interrupt, ("Keyboard interrupt", "nterrupted by user"), r"^.{0,40}(?:Keyboard interrupt|nterrupted by user)"),
    Row(
        Finished,
        _DONE,
        r"(?i)^(?!.*\b(?:epoch|step|fold|after|when|before|if|counter|patience)\b[^:]).{0,200}$",
        generic=True,
    ),
    Row(Finished, ("raining complete", "raining finished", "inished training"), r"(?i) (?:after|in) \d", generic=True),
)
