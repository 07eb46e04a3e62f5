"""Stacks, as any tool printed them."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field

from postmortem.activity.frames import Stack
from postmortem.model.common import ProcessIds, Source

StackKind = Literal["python", "native"]


class Thread(Struct):
    kind: StackKind
    """`python` also where native frames are mixed in, as by `py-spy --native`."""
    frames: Stack
    source: Source
    tid: int | None = None
    """The kernel's id (LWP). The main thread's is the pid."""
    pthread: int | None = None
    name: str | None = None
    active: bool | None = None
    owns_gil: bool | None = None
    locals: Mapping[int, Mapping[str, str]] = field(default_factory=dict)
    """By index into `frames`: each name's repr. Arguments come first, in their order."""
    faulted: bool = False
    """Whether this is the thread that took the dump's `fatal_signal`."""
    label: str | None = None
    """What its header calls it, where the ids and the name do not tell. Only in verbatim reading."""
    printed: tuple[str, ...] = ()
    """Its frames as the tool printed them. Only in verbatim reading, for the first thread of a file with this stack."""


class StackDump(Struct):
    """One tool's look at the threads of one process."""

    who: ProcessIds
    threads: list[Thread]
    source: Source
    tool: str
    command: str | None = None
    fatal_signal: str | None = None
    """Set where the stacks are those of a process that died of this signal: a core, a signal handler's print."""
