"""The part that a process plays in a job, as far as its stack or its command line shows it."""

from __future__ import annotations

import re
from functools import lru_cache

from ..knowledge import FRAMEWORKS, launchers, python
from ..knowledge.framework import Mark, Role, Title
from .frames import Stack, index_of

TRAINING_LAUNCHERS = tuple(name for framework in FRAMEWORKS for name in framework.launchers)
"""These start nothing but training jobs."""
RANK_VARIABLES = tuple(variable for framework in FRAMEWORKS for variable in framework.rank_variables)
"""The first that is set gives the rank. The same holds for the two below."""
LOCAL_RANK_VARIABLES = tuple(name for framework in FRAMEWORKS for name in framework.local_rank_variables)
NODE_VARIABLES = tuple(name for framework in FRAMEWORKS for name in framework.node_variables)

_ROLE_FRAMES = tuple(row for framework in FRAMEWORKS for row in framework.role_frames)
_TITLES = tuple(row for framework in FRAMEWORKS for row in framework.titles)
_SERVICE = "|".join(pattern for framework in FRAMEWORKS for pattern in framework.services)
_HELPER_COMMAND = "|".join(pattern for framework in FRAMEWORKS for pattern in framework.helper_commands)
_SCRIPTS = "|".join(map(re.escape, (*TRAINING_LAUNCHERS, "postmortem")))
_PROGRAMS = "|".join(map(re.escape, launchers.GENERAL_LAUNCHERS))
_LAUNCHER_COMMAND = rf"^(\S*python\S* (-\w+ )*)?\S*\b({_SCRIPTS})( |$)|-m ({_SCRIPTS})\b|^\S*\b({_PROGRAMS})\b"


@lru_cache(maxsize=4096)
def fork_in(stack: Stack) -> int | None:
    """Where the frames begin that a forked child has from its parent."""
    indexes = (index_of(stack, mark) for mark in python.FORKS)
    return min((index for index in indexes if index is not None), default=None)


@lru_cache(maxsize=4096)
def own_index_of(stack: Stack, mark: Mark) -> int | None:
    """Where `mark` is among a thread's own frames, which are not those from before a fork."""
    return index_of(stack[: fork_in(stack)], mark)


@lru_cache(maxsize=4096)
def role_in(stack: Stack) -> Role | None:
    """The role of the innermost frame that shows one."""
    found = ((own_index_of(stack, mark), role) for mark, role in _ROLE_FRAMES)
    shown = [(index, role) for index, role in found if index is not None]
    return min(shown)[1] if shown else None


@lru_cache(maxsize=4096)
def role_of_command(command: str) -> Role | None:
    if re.search(_HELPER_COMMAND, command) or is_service(command):
        return "helper"
    return "launcher" if re.search(_LAUNCHER_COMMAND, command) else None


def is_service(command: str) -> bool:
    return re.search(_SERVICE, command) is not None


@lru_cache(maxsize=4096)
def title_of(command: str) -> Title | None:
    """With its name filled in."""
    for row in _TITLES:
        if found := re.match(row.pattern, command.strip()):
            return row._replace(name=found.expand(row.name))
    return None
