"""Finds and runs the programs that we drive."""

from __future__ import annotations

import contextlib
import errno
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
from typing import NamedTuple, Sequence

_HELPER_SOURCE = "POSTMORTEM_HELPER"
_LOAD_MODULE = "import sys; exec({source!r}, vars(sys.modules.setdefault({name!r}, type(sys)({name!r}))))\n"
# Not LD_PRELOAD, PYTHONPATH and the like: under `run` or `srun` they are the job's, and break gdb.
_PASSED_ON = ("PATH", "HOME", "TMPDIR")
_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279, "ppc64le": 360, "s390x": 350}
_MFD_CLOEXEC = 1


class ToolOutput(NamedTuple):
    status: int | None
    """None where it ran out of time."""
    stdout: bytes
    stderr: str


def find_py_spy(given: str | None = None) -> str | None:
    """The one that was installed with us comes before any on PATH."""
    places = [os.path.dirname(sys.executable), os.path.dirname(os.path.realpath(sys.argv[0] if sys.argv else ""))]
    places += [os.path.join(sys.prefix, "local", "bin"), os.path.expanduser("~/.local/bin")]
    return (
        (given and shutil.which(given))
        or shutil.which("py-spy", path=os.pathsep.join(places))
        or shutil.which("py-spy")
    )


def find_gdb() -> str | None:
    return shutil.which("gdb")


def tool_environment() -> dict[str, str]:
    """With no debuginfod: a stuck host must not wait for the network."""
    return {
        **{name: os.environ[name] for name in _PASSED_ON if name in os.environ},
        "LC_ALL": "C",
        "DEBUGINFOD_URLS": "",
    }


def start(
    command: Sequence[str], environment: dict[str, str] | None = None, descriptors: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    """Starts a tool in a session of its own, which Ctrl-Z cannot freeze, and first in line for the OOM killer."""
    child = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment or tool_environment(),
        pass_fds=descriptors,
        start_new_session=True,
    )
    with contextlib.suppress(OSError), open(f"/proc/{child.pid}/oom_score_adj", "w") as score:
        score.write("1000")
    return child


def start_helper(module: str, arguments: Sequence[str] = (), imports: Sequence[str] = ()) -> subprocess.Popen[bytes]:
    """Runs one of our modules as a program. We may have been loaded from a zip, so it is handed its source.

    `imports` are the others that it needs, each after those that it needs itself.
    """
    steps = [_LOAD_MODULE.format(name=name, source=_source_of(name)) for name in imports]
    command = [sys.executable, "-I", "-S", "-c", f"import os; exec(os.environ.pop('{_HELPER_SOURCE}'))", *arguments]
    return start(command, {**os.environ, _HELPER_SOURCE: "".join(steps) + f"exec({_source_of(module)!r})"})


def _source_of(module: str) -> str:
    return str(importlib.util.find_spec(module).loader.get_source(module))  # type: ignore[union-attr]


def finish(child: subprocess.Popen[bytes], seconds: float, given: bytes = b"") -> ToolOutput:
    """What the tool printed, even if it had to be killed. Only for tools whose death leaves nothing stopped."""
    try:
        stdout, stderr = child.communicate(given, timeout=max(seconds, 0.01))
        return ToolOutput(child.returncode, stdout, stderr.decode("utf-8", "replace"))
    except subprocess.TimeoutExpired as late:
        return ToolOutput(None, late.stdout or b"", (late.stderr or b"").decode("utf-8", "replace"))
    finally:
        end(child)


def end(child: subprocess.Popen[bytes]) -> None:
    if child.poll() is None:
        with contextlib.suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(1)
    for pipe in (child.stdin, child.stdout, child.stderr):
        with contextlib.suppress(OSError):
            if pipe:
                pipe.close()


def run(
    command: Sequence[str], seconds: float, environment: dict[str, str] | None = None, descriptors: Sequence[int] = ()
) -> ToolOutput:
    try:
        return finish(start(command, environment, descriptors), seconds)
    except OSError as error:
        return ToolOutput(127, b"", f"{command[0]} could not be started: {error.strerror}")


def complaint(output: ToolOutput) -> str:
    """Why a tool failed, in its own first words."""
    if output.status is None:
        return "it ran out of time"
    if output.status < 0:
        return f"it was ended by signal {-output.status}"
    lines = [line.strip() for line in output.stderr.splitlines() if line.strip()]
    return lines[0][:300] if lines else f"it exited with status {output.status}"


def memory_file(name: str) -> int:
    """The descriptor of a file that is on no disk. Raises `OSError`."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    # A Python built for old systems, as conda's is, lacks the function though the kernel has the call.
    try:
        import ctypes
    except ImportError as error:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS)) from error
    number = _MEMFD_CREATE.get(os.uname().machine, -1)
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(number, name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
