"""Times, as logs give them: often without a zone, a year or any date."""

from typing import Literal, NamedTuple

Clock = Literal["utc", "local", "yearless", "daily", "boot"]

LEAP_YEAR = 2000
"""The year that a `yearless` stamp is placed in, so that 29 February has a place."""


class Stamp(NamedTuple):
    """A time. Two stamps compare only on the same clock and, unless that is `utc`, in the same zone or boot."""

    seconds: float
    """By clock:

    - `utc`: since the epoch. The stamp named its zone.
    - `local`: since the epoch, had its unknown zone been UTC.
    - `yearless`: the same, had its unknown year also been `LEAP_YEAR`.
    - `daily`: since midnight.
    - `boot`: since the host started.
    """
    clock: Clock
    resolution: float = 1.0
    """The worth of its last digit, in seconds."""
    offset: int = 0
    """For `utc`: how many seconds the zone that it named is ahead of UTC."""
