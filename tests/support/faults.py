"""The faults that the example jobs can have, each with the verdict that it should get."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    outcome: str
    causes: tuple[str, ...]
    """The best answer first, then any that is also true."""
    function: str | None = None
    """The culprit's innermost user frame, where a stack still shows it and only one answer is right."""
    code: str | None = None
    """A piece of that frame's line."""
    mentions: tuple[str, ...] = ()
    """What the verdict must name."""
    spinning: int = 0
    """How many threads of a culprit keep running."""
    is_traceable: bool = True
    """False where no host can tell whose it is, so that nobody may be blamed."""

    parting: str | None = None
    """The statement at which the ranks went apart."""

    @property
    def moves(self):
        return self.outcome in ("healthy", "slow")


MISSED = ("missed-collective",)
MISMATCHED = ("mismatched-collective",)
ALONE = MISMATCHED + MISSED

FAULTS = {
    "healthy": Fault("healthy", ("none",)),
    # Stuck in its own code.
    "sleep": Fault("hang", MISSED, "publish", "time.sleep"),
    "inline-sleep": Fault("hang", MISSED, "<module>", "time.sleep"),
    "epoch-end": Fault("hang", MISSED, "publish", "time.sleep"),
    "event": Fault("hang", MISSED, "await_evaluation", "evaluated.wait"),
    "busy-loop": Fault("hang", MISSED, "find_threshold", spinning=1),
    "subprocess": Fault("hang", (*MISSED, "io-stall"), "sync_checkpoints", "subprocess.run"),
    "never-splits": Fault("hang", (*MISSED, "startup"), "publish", "time.sleep"),
    "stuck-gpu": Fault("hang", MISSED),
    # Waiting for something else.
    "backward-hook": Fault("hang", ("io-stall",), "read_shard", "with open"),
    "socket": Fault("hang", ("io-stall",), "post_metrics", "client.recv"),
    "file": Fault("hang", ("io-stall",), "read_shard", "with open"),
    "file-lock": Fault("hang", ("io-stall",), "lock_cache", "fcntl.flock", mentions=("tokenizer.lock",)),
    "queue": Fault("hang", ("data-stall",), "next_prefetched", "prefetched.get"),
    "loader": Fault("hang", ("data-stall",), mentions=("shard-0007.bin",)),
    "deadlock": Fault("hang", ("lock-deadlock",), "flush_statistics", "with file_lock"),
    "gil": Fault("hang", ("lock-deadlock",), "compress_logs", "PyDLL"),
    "gil-regex": Fault("hang", ("lock-deadlock",), "clean_text", "re.match", spinning=1),
    # Frozen.
    "sigstop": Fault("hang", ("stopped",)),
    "debugger": Fault("hang", ("stopped",)),
    "breakpoint": Fault("hang", ("stopped",), "inspect_batch"),
    # Out of step.
    "fewer-batches": Fault("hang", ("early-exit",)),
    "skip-step": Fault("hang", (*MISMATCHED, "early-exit"), mentions=("no usable row",), parting="if not rows:"),
    "lone-save": Fault("hang", ALONE, "save_checkpoint", "xm.save"),
    "lone-read": Fault("hang", ALONE, "log_norm", ".item()"),
    "lone-mesh-reduce": Fault("hang", ALONE, "log_accuracy", "xm.mesh_reduce"),
    "lone-checkpoint": Fault("hang", ALONE, "save_checkpoint"),
    "lone-metric": Fault("hang", ALONE, "log_metric"),
    "lone-evaluate": Fault("hang", ALONE, "evaluate_now"),
    "lone-barrier": Fault("hang", MISMATCHED, "save_checkpoint", "dist.barrier"),
    "other-op": Fault("hang", MISMATCHED),
    "other-shape": Fault("hang", MISMATCHED, "count_tokens"),
    "other-gather": Fault("hang", MISMATCHED, "gather_predictions"),
    "other-all-to-all": Fault("hang", MISMATCHED, "route_tokens"),
    "group-order": Fault("hang", MISMATCHED, "main", "dist.all_reduce"),
    "other-graph": Fault("hang", MISMATCHED),
    "wedge": Fault("hang", ("undetermined",), mentions=("tpu_logs",), is_traceable=False),
    # Before and after the work.
    "late-host": Fault("hang", ("startup",), "publish", "time.sleep"),
    "never-joins": Fault("hang", ("startup",), "publish", "time.sleep"),
    "teardown": Fault("hang", ("shutdown",)),
    # Moving.
    "straggler": Fault("slow", ("slow",), "augment", "time.sleep"),
    "straggler-busy": Fault("slow", ("slow",)),
    "recompile": Fault("slow", ("compiling",), "score_unpadded", mentions=("shape",)),
    # Dead.
    "raise": Fault("crash", ("exception",)),
    "segfault": Fault("crash", ("signal",)),
}
