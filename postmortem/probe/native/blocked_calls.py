"""Whether a thread can be paused unharmed. The helper loads it, so it imports nothing of ours but `machines`.

A pause wakes a thread from its system call, as a signal does. The kernel begins some calls again. Others then return
with only part of their work done, as a `write` to a pipe does, or fail with EINTR, as `epoll_wait` does.
"""

from __future__ import annotations

import os
from typing import NamedTuple

from postmortem.probe.native.machines import IS_KNOWN, MACHINE

_OUTSIDE_ANY_CALL = -1
_READ_WHOLE_OR_NOT_AT_ALL = ("pipe:", "anon_inode:[eventfd]", "anon_inode:[timerfd]")


class Blocked(NamedTuple):
    """A thread that is off the CPU."""

    call: int
    arguments: tuple[int, ...]
    sp: int
    pc: int


def parse(line: bytes) -> Blocked | None:
    """Of `/proc/PID/task/TID/syscall`. None for a thread that runs, or has gone."""
    words = line.split()
    if len(words) < 3:
        return None
    *arguments, sp, pc = (int(word, 16) for word in words[1:])
    return Blocked(int(words[0]), tuple(arguments), sp, pc)


def resumes_unchanged(pid: int, blocked: Blocked) -> bool:
    if blocked.call == _OUTSIDE_ANY_CALL or (IS_KNOWN and blocked.call in MACHINE.resumed_calls):
        return True
    if not IS_KNOWN or blocked.call != MACHINE.read_call:
        return False
    try:
        return os.readlink(f"/proc/{pid}/fd/{blocked.arguments[0]}").startswith(_READ_WHOLE_OR_NOT_AT_ALL)
    except OSError:
        return False
