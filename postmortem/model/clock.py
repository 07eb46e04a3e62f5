"""Times, as logs give them: often without a zone, a year or any date."""

from typing import Literal

from msgspec import Struct

Clock = Literal["utc", "local", "yearless", "daily", "boot"]

LEAP_YEAR = 2000
"""The year that a `yearless` stamp is placed in, so that 29 February has a place."""


class Stamp(Struct, frozen=True):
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


_SKEW = 1.0
"""By how many seconds two hosts' clocks may differ."""


class Time(Struct, frozen=True):
    """All that the input tells of when something happened: its place in a file, and its place on the job's clock."""

    file: str | None = None
    line: int | None = None
    seconds: float | None = None
    """Since the epoch. Unless it `is_exact`, this is the earliest that it can have been."""
    is_exact: bool = False
    stamp: Stamp | None = None
    host: str | None = None


UNKNOWN_TIME = Time()


class Calendar(Struct, frozen=True):
    """How the job's times are shown."""

    utc_offset: int = 0
    has_year: bool = True


def before(a: Time, b: Time) -> bool:
    """Whether `a` is shown to have come before `b`. Where the order is unknown, neither is before the other."""
    same_file = a.file is not None and a.file == b.file
    if same_file and a.line and b.line and a.seconds and b.seconds and a.line >= b.line and a.seconds >= b.seconds:
        return False  # As most lines of a long log are, beside its first.
    gap = seconds_between(a, b)
    if gap and abs(gap) > _margin(a, b, same_file):
        earlier = a if gap > 0 else b
        if earlier.is_exact or same_file:
            return earlier is a
    return same_file and (a.line or 0) < (b.line or 0)


def _margin(a: Time, b: Time, same_file: bool) -> float:
    same_host = a.host == b.host and (same_file or a.host is not None)
    return max(0.0 if same_host else _SKEW, a.stamp.resolution if a.stamp else 0, b.stamp.resolution if b.stamp else 0)


def seconds_between(a: Time, b: Time) -> float | None:
    """Positive where `a` is the earlier."""
    return None if a.seconds is None or b.seconds is None else b.seconds - a.seconds


DAY = 86400.0
SAME_MOMENT = 150.0
"""How far apart two files may tell of one failure."""
_ZONE_GAPS = tuple(3600.0 * hours for hours in (*range(1, 18), 4.5, 5.5, 9.5, 10.5, 12.5, 13.5))


def zone_in(gap: float, tolerance: float = SAME_MOMENT) -> float | None:
    """The difference of zones that would account for a gap in time, if any does."""
    zone = next((zone for zone in _ZONE_GAPS if abs(abs(gap) - zone) < tolerance), None)
    return zone and (zone if gap > 0 else -zone)
