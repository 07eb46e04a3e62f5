"""Where in the user's code some ranks went another way than the rest, and the values in which they differ."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from postmortem.activity.frames import Frame
from postmortem.model.common import Source
from postmortem.model.facts import Actor


class PartingKind(enum.Enum):
    LEFT_LOOP = enum.auto()
    END_OF_EPOCH = enum.auto()
    """A trainer's loop has ended for it."""
    OWN_CALL = enum.auto()
    """It makes a call that the others have got round."""
    SKIPPED_CALL = enum.auto()
    UNUSED_PARAMETERS = enum.auto()
    SETTING = enum.auto()


class Weight(enum.IntEnum):
    """How strongly the code speaks against a rank."""

    NONE = 0
    BREAKS_A_TIE = 1
    OUTRANKS_THE_VOTE = 2
    CERTAIN = 3


class CodeLine(NamedTuple):
    frame: Frame
    text: str
    """Without its indentation."""
    source: Source


class Printout(NamedTuple):
    """A line of the job's output."""

    text: str
    source: Source
    is_own: bool = True
    """False where several ranks write to its file, and it bears no label."""


class Parting(Struct, frozen=True):
    """Seen from the rank that went astray."""

    kind: PartingKind
    source: Source
    line: CodeLine | None = None
    weight: Weight = Weight.NONE
    is_proven: bool = False
    is_on_rank: bool = False
    """Whether its condition tests the rank."""
    way: str = ""
    """How a call was got round: `continue`, `break`, `return` or `except`. Empty for a plain `if`.

    To tell a trainer to stop counts as `break`.
    """
    jump: str = ""
    """The word with which the body of `line` ends, where that is the way."""
    skipped: str = ""
    """That call, as users spell it."""
    call: Frame | None = None
    """The line that makes it, in the statement's own function."""
    tested: tuple[str, ...] = ()
    """The variables on which it depends."""
    origin: CodeLine | None = None
    """A second line that has a part in it: where a tested variable is set, or is read."""
    printout: Printout | None = None
    """What the branch printed."""


class Difference(NamedTuple):
    """A variable, rank by rank."""

    name: str
    holders: Mapping[str, tuple[Actor, ...]]
    """By value, the rarest first."""
    source: Source
    """Of the first holder's value."""
