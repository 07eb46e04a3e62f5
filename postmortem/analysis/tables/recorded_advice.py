"""What to do next, for the topics that only a recording shows."""

RECORDED_ADVICE: dict[str, tuple[str, ...]] = {
    "another-graph": (
        "Every core must run the same graphs in the same order. Find what makes {who} differ in the step that ends at "
        "{place}: a branch on the ordinal, or on a value or a shape that only it has.",
    ),
    "lone-read": (
        "Reading a tensor at {place} runs its graph on {who} alone. Read it on every core, or after the step's sync, "
        "as `xm.add_step_closure` does.",
    ),
    "hidden-exception": ("Fix the exception at {place}. The other cores only wait for the one that raised it.",),
    "recorded-oom": ("Use less memory at {place}: a smaller batch, rematerialisation, or a sharded model.",),
    "last-recorded": (
        "Look at what {who} does after {place}, the last line that the recorder saw, and before its next collective.",
        "`postmortem run -- COMMAND` also takes its stack, while it is stuck.",
    ),
    "watched-hang": (
        "Read the stacks: what is each {noun} waiting for, and who should have provided it?",
        "If the job is meant to stand still for this long, pass a larger `--stall`.",
    ),
    "ran-to-its-end": ("Nothing to do.",),
    "record-ends": (
        "If the job still runs, `postmortem collect --pid-all` shows what it does now.",
        "If it has died, add the scheduler's log and the kernel's record: `postmortem collect --logs LOG`.",
    ),
}
