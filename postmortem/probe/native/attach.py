"""gdb on the live process, for where no snapshot can be taken. The process is stopped for a second or more."""

from __future__ import annotations

import subprocess

from postmortem.probe import procfs, tools
from postmortem.probe.native import blocked_calls, gdb, gdb_guard

BYTES = 800 << 20
"""What gdb takes to read the symbols of libtorch."""
_LONGEST_PAUSE = 30.0
_SECONDS_TO_CLEAN_UP = 12.0


def is_harmless(pid: int) -> bool:
    """Whether no thread is blocked in a call that the stop would cut short."""
    lines = (procfs.read_text(f"/proc/{pid}/task/{tid}/syscall") for tid in procfs.list_numbers(f"/proc/{pid}/task"))
    blocked = filter(None, (blocked_calls.parse(line.encode()) for line in lines))
    return gdb_guard.is_stopped(pid) or all(blocked_calls.resumes_unchanged(pid, each) for each in blocked)


def backtrace(gdb_path: str, pid: int, seconds: float) -> tuple[str, tools.ToolOutput]:
    """The stacks, and how gdb ended."""
    seconds = min(seconds, _LONGEST_PAUSE)
    command = gdb.command(gdb_path, gdb.DEMANGLE_LATER, "may-write-memory off", "may-call-functions off")
    command += ["-p", str(pid), "-ex", gdb.BACKTRACE, "-ex", "detach"]
    was_stopped = gdb_guard.is_stopped(pid)
    child = tools.start_helper(gdb_guard.__name__, [str(pid), str(seconds), *command])
    # `communicate` would close the guard's input, which tells it that we have gone.
    lifeline, child.stdin = child.stdin, None
    try:
        stdout, stderr = child.communicate(timeout=seconds + _SECONDS_TO_CLEAN_UP)
        output = tools.ToolOutput(child.returncode, stdout, stderr.decode("utf-8", "replace"))
    except subprocess.TimeoutExpired:
        output = tools.ToolOutput(None, b"", "")
    finally:
        if lifeline:
            lifeline.close()
    if (output.status or 0) < 0 and not was_stopped:
        gdb_guard.resume(pid, in_doubt=True)
    return gdb.demangle(gdb_path, gdb.stacks_only(output.stdout)), output
