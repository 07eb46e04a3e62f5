"""gdb on the live process, for where no snapshot can be taken. The process is stopped for a second or more."""

from __future__ import annotations

import os
import re
import subprocess

from postmortem.probe import tools
from postmortem.probe.native import gdb, guardian

BYTES = 800 << 20
"""What gdb takes to read the symbols of libtorch."""
_LONGEST_PAUSE = 30.0
_SECONDS_TO_CLEAN_UP = 12.0
_MANGLED = re.compile(r"(?<= )_Z[\w.$]+(?= \()")


def backtrace(gdb_path: str, pid: int, seconds: float) -> tuple[str, tools.Output]:
    """The stacks, and how gdb ended."""
    seconds = min(seconds, _LONGEST_PAUSE)
    # Most of gdb's time goes on demangling every symbol. We have it demangle the few that show, after it has let go.
    command = gdb.command(gdb_path, "demangle-style none", "may-write-memory off", "may-call-functions off")
    command += ["-p", str(pid), "-ex", gdb.BACKTRACE, "-ex", "detach"]
    was_stopped = guardian.is_stopped(pid)
    child = tools.start_helper(guardian.__name__, [str(pid), str(seconds), *command])
    # `communicate` would close the guardian's input, which tells it that we have gone.
    lifeline, child.stdin = child.stdin, None
    try:
        stdout, stderr = child.communicate(timeout=seconds + _SECONDS_TO_CLEAN_UP)
        output = tools.Output(child.returncode, stdout, stderr.decode("utf-8", "replace"))
    except subprocess.TimeoutExpired:
        output = tools.Output(None, b"", "")
    finally:
        if lifeline:
            lifeline.close()
    if (output.status or 0) < 0 and not was_stopped:
        guardian.resume(pid)
    return _demangle(gdb_path, gdb.stacks_only(output.stdout)), output


def _demangle(gdb_path: str, text: str) -> str:
    names = sorted(set(_MANGLED.findall(text)))
    if not names:
        return text
    asks = [word for name in names for word in ("-ex", f"echo \\n{name} \\040", "-ex", f"demangle -l c++ -- {name}")]
    printed = os.fsdecode(tools.run([*gdb.command(gdb_path), *asks], 10).stdout)
    spelled = {name: rest.strip() for name, _, rest in (line.partition(" ") for line in printed.splitlines())}
    return _MANGLED.sub(lambda found: spelled.get(found[0]) or found[0], text)
