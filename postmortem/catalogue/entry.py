"""The form of an entry in the catalogue of known failures."""

import enum
from typing import NamedTuple

from postmortem.model.diagnosis import Action
from postmortem.model.events import Event
from postmortem.model.faults import FaultKind
from postmortem.model.platforms import Platform
from postmortem.model.reports import FailureTrait


class Words(NamedTuple):
    """The failure's message, or one of the few lines below it, holds `text` exactly, and fits `pattern` too."""

    text: str
    pattern: str = ""
    alone: bool = False
    """Whether the program prints this as it fails, with no exception around it. The entry must then give `event`.

    Any line that fits is taken for a failure, so a healthy job must never print it.
    """


class InCall(NamedTuple):
    """The culprit's stack holds a function that fits `functions`, in a file whose path holds `path`."""

    path: str
    functions: str = ".*"


class KilledBy(NamedTuple):
    signal: str


class Circumstance(enum.Enum):
    """Something about a verdict that no single line says."""

    FIRST_COLLECTIVE_ON_ONE_HOST = enum.auto()
    FIRST_COLLECTIVE = enum.auto()
    IN_NCCL_BOOTSTRAP = enum.auto()


Sign = Words | InCall | KilledBy | FaultKind | FailureTrait | Circumstance


class Only(NamedTuple):
    """A step that is given only where the job may run on this platform."""

    platform: Platform
    text: str


class KnownFailure(NamedTuple):
    id: str
    """It stands in the report's JSON, and so never changes."""
    title: str
    signs: tuple[Sign, ...]
    """Any one of them is enough."""
    meaning: str
    """One or two sentences, which follow the error's own words in the verdict."""
    steps: tuple[str | Only, ...]
    """What to do, in the order in which to try it."""
    documented: str
    """The address of the source, the manual or the maintainers' answer that the entry was checked against."""
    example: str = ""
    """A message that `signs` recognise. A test holds them to it."""
    event: type[Event] | None = None
    """What such a line is, where it is no plain exception and no row of `parsers/logs/tables` reads it."""
    is_general: bool = False
    """Whether it covers a family of failures, and so gives way to any entry that is not general."""
    action: Action | None = None
    """What a scheduler should do, where that is not what this kind of fault usually calls for."""


class Topic(NamedTuple):
    """The entries of one module, under their heading in the docs."""

    heading: str
    entries: tuple[KnownFailure, ...]
