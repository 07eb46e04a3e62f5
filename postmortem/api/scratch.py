"""A temporary folder, for input that must be read more than once."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from postmortem.model.errors import PostmortemError


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="postmortem-") as folder:
            yield Path(folder)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PostmortemError(f"cannot use a temporary folder: {error}. Set TMPDIR to one that has room.") from error


def rereadable(path: str, folder: Path) -> str:
    """The path itself, or for standard input and a pipe, a copy of what it gives."""
    if path != "-" and not (os.path.exists(path) and Path(path).is_fifo()):
        return path
    folder.mkdir()
    copy = folder / ("stdin" if path == "-" else Path(path).name)
    with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as pipe, copy.open("wb") as file:
        shutil.copyfileobj(pipe, file)
    return str(copy)
