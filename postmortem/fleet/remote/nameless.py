"""Makes a program runnable without giving it a name on any disk, so that it goes when we do, however we end."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import tempfile
from collections.abc import Callable, Iterator

from postmortem.probe import tools

_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279, "ppc64le": 360, "s390x": 350}
_MFD_CLOEXEC = 1


def hold(program: bytes) -> str:
    """A path that runs the program while we live. Raises `OSError`, with why it would not run."""
    complaints = []
    for create in _places():
        try:
            descriptor = _fill(create(), program)
        except OSError as error:
            complaints.append(str(error.strerror))
            continue
        path = f"/proc/{os.readlink('/proc/self')}/fd/{descriptor}"
        output = tools.run([path, "--version"], 10)
        if output.status == 0:
            return path
        os.close(descriptor)
        complaints.append(tools.complaint(output).replace(path, "it"))
    raise OSError("; ".join(dict.fromkeys(complaints)))


def _places() -> Iterator[Callable[[], int]]:
    yield _in_memory
    folders = ("/dev/shm", os.environ.get("XDG_RUNTIME_DIR"), os.environ.get("TMPDIR"), "/tmp", "/var/tmp")
    for folder in filter(None, (*folders, os.path.expanduser("~"))):
        yield functools.partial(_in_folder, folder)


def _in_memory() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("py-spy")
    # A Python built for old systems, as conda's is, lacks the function though the kernel has the call.
    number = _MEMFD_CREATE.get(os.uname().machine, -1)
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(number, b"py-spy", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _in_folder(folder: str) -> int:
    with tempfile.TemporaryFile(dir=folder) as file:
        return os.dup(file.fileno())


def _fill(descriptor: int, program: bytes) -> int:
    """Returns a descriptor that only reads: the kernel runs no file that is open for writing."""
    with open(descriptor, "wb") as file:
        file.write(program)
        file.flush()
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, 0o500)
        return os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY)
