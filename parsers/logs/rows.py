"""The shape of a row in the tables of messages."""

import re
from typing import Any

from postmortem.model.common import ProcessIds
from postmortem.model.events import (
    Event,
    Placement,
)
from postmortem.model.reports import (
    Reporter,
)

N = r"\d{1,9}"
BIG = r"-?\d{1,20}"
HOST = r"[A-Za-z0-9][\w.-]{0,99}"
GAP = r".{0,300}?"
DEATHS = (
    "Segmentation fault|Bus error|Aborted|Killed|Terminated|Illegal instruction|Floating[ -]point exception|Hangup"
    "|Interrupt"
)
"""Signals as a shell spells them."""


_GROUP_NAME = re.compile(r"\(\?P<(\w+)>")
_FOR_ANY_EVENT = frozenset((*ProcessIds.__struct_fields__, *Placement.__struct_fields__, "time", "tasks"))


class Row:
    """One message. Where several rows fit a line, the first that is not `generic` has it.

    A line must hold one of `triggers`, as exact text, and fit `pattern`. The pattern's groups, and the keywords, which
    give what the message implies without saying it, are named for a field of `event`, `ProcessIds` or `Placement`, or:

    - `code`: an exit code, which gives the signal or the status;
    - `time`: a stamp within the message;
    - `tasks`: a list of Slurm tasks, each of which gets the event;
    - `version_NAME`: the version of a package.
    """

    def __init__(self, event: type[Event], triggers: str | tuple[str, ...], pattern: str = "", **implied: Any) -> None:
        self.event = event
        self.triggers = (triggers,) if isinstance(triggers, str) else triggers
        self.pattern = pattern
        self.reporter: Reporter = implied.pop("reporter", Reporter.SELF)
        self.generic: bool = implied.pop("generic", False)
        self.implied = implied
        for name in (*_GROUP_NAME.findall(pattern), *implied):
            if name not in _FOR_ANY_EVENT and _field_for(name) not in event.__struct_fields__:
                raise TypeError(f"The row for {self.triggers[0]!r} gives {name}, which {event.__name__} lacks.")


def _field_for(name: str) -> str:
    if name.startswith("version_"):
        return "versions"
    return "status" if name == "code" else name
