"""Lists the files beneath the PATHs, and names each."""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath

from msgspec import Struct

from postmortem.model.common import Gap
from postmortem.schema.layout import is_capture_name, locate

STDIN = "-"

MANY_CAPTURES = 64

_USUAL_CAPTURE_BYTES = 200 << 10
_DEPTH_OF_A_CAPTURE = 3
_NEVER_EVIDENCE = frozenset({".git", "__pycache__", "__MACOSX", ".DS_Store"})


class InputFile(Struct, frozen=True):
    name: str
    path: str
    size: int | None = None
    """None for a pipe."""
    gap: Gap | None = None
    """Why it will not be opened."""
    is_capture: bool = False
    """Whether it is a whole capture's folder, which whoever parses it will list."""


def walk(paths: Sequence[str], whole_captures: bool = False) -> Iterator[InputFile]:
    """With `whole_captures`, a folder that holds many gives each as one entry."""
    seen: set[tuple[int, int]] = set()
    unique = {path if path == STDIN else os.path.abspath(path): path for path in paths}
    whole_captures &= not any(locate(path) for path in unique)  # Or a file of one might be read twice.
    for path, name in zip(unique.values(), _names(list(unique)), strict=True):
        if path == STDIN:
            yield InputFile(name, path)
        else:
            yield from _beneath(path, name, seen, whole_captures)


def files_of_capture(capture: InputFile) -> Iterable[InputFile]:
    try:
        return _plain_files(capture.path, capture.name, _DEPTH_OF_A_CAPTURE)
    except OSError:
        return _beneath(capture.path, capture.name, set(), whole_captures=False)


def _plain_files(path: str, name: str, depth: int) -> list[InputFile]:
    """What `_beneath` would give, with fewer system calls. It raises `OSError` at a link, or anything else unusual."""
    files = []
    with os.scandir(path) as listing:
        children = {child.name: child for child in listing if not _is_left_by_a_tool(child.name)}
    for own_name, child in sorted(children.items()):
        whole_name = f"{name}/{printable(own_name)}"
        if child.is_file(follow_symlinks=False):
            files.append(InputFile(whole_name, child.path, child.stat().st_size))
        elif depth and child.is_dir(follow_symlinks=False):
            files += _plain_files(child.path, whole_name, depth - 1)
        else:
            raise OSError("it is no plain file or folder")
    if not children:
        raise OSError("it is empty")
    return files


def is_clutter(name: str) -> bool:
    """Whether a `/`-separated name is of something that tools leave in folders and archives."""
    return any(map(_is_left_by_a_tool, name.split("/")))


def _is_left_by_a_tool(part: str) -> bool:
    return part in _NEVER_EVIDENCE or part.startswith("._")


def printable(name: str) -> str:
    """A file's name with an escape for each byte that is not UTF-8."""
    return name if name.isascii() else name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def refusal(name: str, error: Exception) -> Gap:
    """The gap for a file or folder that the system would not open."""
    remedy = "Check the path."
    if isinstance(error, PermissionError):
        remedy = "Run as its owner, or make it readable with chmod."
    elif not isinstance(error, FileNotFoundError | NotADirectoryError | ValueError):
        remedy = "Copy it to a local disk, and try again."
    reason = getattr(error, "strerror", None) or str(error)
    return Gap(name, f"it cannot be read: {reason[:1].lower()}{reason[1:]}", remedy)


def _names(paths: list[str]) -> list[str]:
    """Each path's last part, or as many more as it takes to keep its capture and to tell it from the others."""
    parts = [("stdin",) if path == STDIN else PurePath(printable(path)).parts[1:] or ("root",) for path in paths]
    depths = list(map(_depth_of_capture, parts))
    while True:
        names = ["/".join(own[-depth:]) for own, depth in zip(parts, depths, strict=True)]
        taken = Counter(names)
        taken.update({folder for name in names for folder in map(str, PurePath(name).parents)})
        clashing = [at for at, name in enumerate(names) if taken[name] > 1 and depths[at] < len(parts[at])]
        if not clashing:
            return names
        for at in clashing:
            depths[at] += 1


def _depth_of_capture(parts: tuple[str, ...]) -> int:
    place = locate("/".join(parts) + "/")
    return len(parts) - place.capture.count("/") if place else 1


def _beneath(top: str, top_name: str, seen: set[tuple[int, int]], whole_captures: bool) -> Iterator[InputFile]:
    pending = [(top, top_name, False)]
    while pending:
        path, name, is_one_of_many = pending.pop()
        try:
            status = os.stat(path)
            identity, is_folder = (status.st_dev, status.st_ino), stat.S_ISDIR(status.st_mode)
            # Hard links are left apart: a tool that saves space makes them of the equal files of different ranks.
            if identity in seen and (status.st_nlink < 2 or is_folder) and status.st_ino:
                continue
            seen.add(identity)
            if not is_folder:
                yield _file(name, path, status, is_given=path == top)
            elif is_one_of_many and is_capture_name(name.rpartition("/")[2]):
                yield InputFile(name, path, _USUAL_CAPTURE_BYTES, is_capture=True)
            elif children := _children(path):
                are_many = whole_captures and sum(map(is_capture_name, children)) >= MANY_CAPTURES
                pending += [(f"{path}/{child}", f"{name}/{printable(child)}", are_many) for child in children]
            elif path == top:
                yield InputFile(name, path, gap=Gap(name, "the folder is empty", "Check the path, or collect again."))
        except (OSError, ValueError) as error:
            yield InputFile(name, path, gap=refusal(name, error))


def _children(path: str) -> list[str]:
    """The last first."""
    return sorted([child for child in os.listdir(path) if not _is_left_by_a_tool(child)], reverse=True)


def _file(name: str, path: str, status: os.stat_result, is_given: bool) -> InputFile:
    if stat.S_ISREG(status.st_mode):
        return InputFile(name, path, status.st_size)
    if is_given and (stat.S_ISFIFO(status.st_mode) or path in ("/dev/stdin", os.devnull)):
        return InputFile(name, path)
    why = "it is a pipe, a socket or a device, which could keep us waiting for ever"
    return InputFile(name, path, gap=Gap(name, why, "If it is a pipe that holds a log, give it as a PATH."))
