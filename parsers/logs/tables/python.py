"""Python itself, the C and C++ runtimes under it, and the shell above it."""

from postmortem.parsers.logs.rows import DEATHS, N, Row

_SHELL = (
    *("Segmentation fault", "Bus error", "Aborted", "Killed", "Terminated", "Illegal instruction", "Hangup"),
    "Floating point exception",
)

ROWS = (
    Row("interrupt", "KeyboardInterrupt", r"^\W{0,4}KeyboardInterrupt\b|Detected KeyboardInterrupt"),
    Row("signal", "Fatal Python error: ", rf"Fatal Python error: (?P<signal>{DEATHS})"),
    Row("signal", "Fatal Python error: ", topic="check-failed"),
    Row("host-oom", "MemoryError", r"^\s*(?:[\w.]{1,60}\._?Array|[\w.]{1,60}\.Arrow)?MemoryError\b"),
    Row("host-oom", ("Cannot allocate memory", "std::bad_alloc"), r"Error|what\(\)|terminate called"),
    Row("host-oom", "No space left on device", r"/dev/shm|shared.memory|SemLock", "shared-memory"),
    Row("exception", ("No space left on device", "Disk quota exceeded"), r"^\s*[\w.]+Error", "disk-full"),
    Row("exception", "PytorchStreamWriter failed writing", topic="disk-full"),
    Row("exception", "Too many open files", r"^\s*[\w.]+Error", "open-files"),
    Row(
        "signal",
        (
            "double free or corruption",
            "free(): invalid",
            "corrupted size vs. prev_size",
            "corrupted double-linked list",
        ),
        topic="check-failed",
    ),
    Row("signal", "terminate called without an active exception", topic="check-failed", facts=(("echo", "yes"),)),
    Row("aborted", "terminate called after throwing", vague=True),
    Row("signal", "what():", r"^\s*what\(\):", "check-failed", vague=True),
    Row(
        "exit",
        _SHELL,
        rf"^(?:\S{{1,200}}: line {N}: +(?P<pid>{N}) |\[\d+\][+-]? +(?:{N} )?|zsh: )?(?P<signal>{DEATHS})"
        r"(?: +\(core dumped\)|$|  +\S| (?=\S{0,99}(?:python|torchrun|deepspeed|accelerate)))",
        witness="launcher",
        facts=(("shell", "yes"),),
    ),
    Row("exit", "terminated with exit code ", r"command terminated with exit code (?P<code>\d{1,3})", "", "launcher"),
)
