"""Writes a result so that a failure costs nothing that was there before."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from postmortem.model.diagnosis import is_report
from postmortem.model.errors import PostmortemError, UsageError

StrPath = str | os.PathLike[str]

_REMEDIES = {
    errno.ENOSPC: "Free some space, or name a file on another disk with -o.",
    errno.EDQUOT: "Free some space, or name a file on another disk with -o.",
}


@contextlib.contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            with open(path, "wb") as device:
                yield device
            return
        target = Path(os.path.realpath(path))
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".postmortem-{os.urandom(4).hex()}.part")
        try:
            with open(draft, "xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
            draft.replace(target)
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = _REMEDIES.get(error.errno or 0, "Name a file that you may write with -o.")
        raise PostmortemError(f"cannot write {os.fspath(path)}: {error.strerror or error}. {remedy}") from error


def refuse_to_overwrite_evidence(output: StrPath, inputs: Iterable[StrPath]) -> None:
    """An earlier report among the inputs may be replaced; nothing else there may."""
    target = Path(os.path.realpath(output))
    if not os.path.isfile(target) or not any(target.is_relative_to(os.path.realpath(path)) for path in inputs):
        return
    with contextlib.suppress(OSError), target.open("rb") as file:
        head = file.read(200)
        if head and not is_report(head):
            raise UsageError(f"{os.fspath(output)} is part of the input, and would be lost. Name another file with -o.")
