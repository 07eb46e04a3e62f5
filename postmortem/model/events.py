"""Things that happened, as logs and the kernel tell them."""

from dataclasses import dataclass

from postmortem.model.common import Source, Who
from postmortem.model.stacks import Stack


@dataclass(frozen=True, slots=True)
class Event:
    kind: str
    who: Who
    source: Source
    text: str
    frames: Stack = ()
