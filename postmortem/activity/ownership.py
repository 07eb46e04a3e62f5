"""Whose code a frame is. The user's is all that is neither the standard library nor a library that we know."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from ..knowledge import FRAMEWORKS
from ..knowledge.framework import Functions
from ..knowledge.python import PROCESS_START, STANDARD_MODULES
from .frames import Frame, Stack, index_of, last_name

_PACKAGES = frozenset(package for framework in FRAMEWORKS for package in framework.packages)
_LAUNCHERS = frozenset(script for framework in FRAMEWORKS for script in framework.launchers)
_CHECKOUT = re.compile(
    "|".join(
        rf"(?<![^/]){package}/(?:{inside})(?:/|$)"
        for framework in FRAMEWORKS
        for package, inside in framework.checkouts
    )
)
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(?:[^/]+\.egg/)?(.*)", re.DOTALL)
_STANDARD = re.compile(r".*/[Ll]ib(?:64)?/python[\d.]+t?/(.*)", re.DOTALL)
_FROZEN = re.compile(r"<frozen ([\w.]+)>")
_TYPED = "<string>"
_PLUMBING = re.compile(
    r"libc[.-]|pthread|sysdeps|nptl|futex|sem_wait|stdc\+\+|^(std|absl|nsync)::|^Absl|^syscall|sleep|^_?Py|^__"
    r"|(module|object|ceval|call)\.c|libpython"
)


@lru_cache(maxsize=1 << 14)
def library_path(file: str | None) -> str | None:
    """The path from its package on, for a file of the standard library or of a known library. None for the user's."""
    if not file:
        return ""
    if frozen := _FROZEN.fullmatch(file):
        return frozen[1].replace(".", "/") + ".py"
    if file.startswith("<") and not file.startswith(("<ipython", "<stdin")):
        return file
    if installed := _INSTALLED.match(file):
        package = re.split(r"/|\.py$", installed[1])[0]
        return installed[1] if package in _PACKAGES else None
    if standard := _STANDARD.match(file):
        return standard[1]
    return _path_outside_installations(file)


def _path_outside_installations(file: str) -> str | None:
    """For a path that a tool has shortened, a launcher's script, or a framework's source checkout."""
    first, slash, _ = file.partition("/")
    is_shortened = first in STANDARD_MODULES or (slash and first in _PACKAGES)
    if is_shortened or file.rpartition("/bin/")[2] in _LAUNCHERS:
        return file
    checkout = _CHECKOUT.search(file)
    return file[checkout.start() :] if checkout else None


def is_users_file(file: str | None) -> bool:
    return library_path(file) is None


def package_of(frame: Frame) -> str:
    """The library that a frame is in; empty for the user's code."""
    return (library_path(frame.file) or "").partition("/")[0]


@lru_cache(maxsize=1 << 14)
def is_standard_library(file: str | None) -> bool:
    """Code that Python made up, as for a dataclass, counts as such."""
    path = library_path(file)
    if path is None or _INSTALLED.match(file or ""):
        return False
    return path.partition("/")[0] not in _PACKAGES


@lru_cache(maxsize=1 << 14)
def user_indexes(stack: Stack) -> tuple[int, ...]:
    """Where the user's frames are, innermost first.

    A forked process still has its parent's frames, with their loops and counters. They count only if it has no others.
    """
    typed = _is_typed_program(stack)
    users = tuple(
        index
        for index, frame in enumerate(stack)
        if not frame.native and (is_users_file(frame.file) or (typed and frame.file == _TYPED))
    )
    fork = index_of(stack, PROCESS_START) or 0
    return tuple(index for index in users if index < fork) or users


def _is_typed_program(stack: Stack) -> bool:
    """The code of `python -c` is the user's, unless multiprocessing wrote it."""
    return bool(stack) and stack[-1].file == _TYPED and "multiprocessing" not in map(package_of, stack[-2:])


@lru_cache(maxsize=1 << 14)
def user_frames(stack: Stack) -> Stack:
    return tuple(stack[index] for index in user_indexes(stack))


def inside_users_call(stack: Stack) -> Stack:
    """The frames that the user's innermost line has called; the whole stack where it has none of the user's."""
    users = user_indexes(stack)
    return stack[: users[0]] if users else stack


@lru_cache(maxsize=1 << 14)
def location_of(stack: Stack) -> Frame | None:
    """The user's innermost frame, or where there is none, the innermost frame that says something."""
    for index in user_indexes(stack):
        return stack[index]
    return next(filter(_says_something, stack), stack[0] if stack else None)


def _says_something(frame: Frame) -> bool:
    if frame.native:
        return frame.function != "??" and not _PLUMBING.search(f"{frame.function} {frame.file}")
    return package_of(frame) not in STANDARD_MODULES


def find_function(frame: Frame, candidates: Iterable[Functions]) -> Functions | None:
    """The first of `candidates` that a frame is in."""
    path, name = library_path(frame.file), last_name(frame)
    if frame.native or not path:
        return None
    return next((row for row in candidates if path.startswith(row.path) and re.fullmatch(row.functions, name)), None)
