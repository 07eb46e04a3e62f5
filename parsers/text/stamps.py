"""The ways in which logs write a time."""

import re
from datetime import datetime, timezone
from functools import lru_cache

from postmortem.model.clock import LEAP_YEAR, Clock, Stamp

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? "
_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d)(?:[.,]\d{1,9})?(?: (?P<half>[AP]M)\b)?"
# Most names of zones mean several, so a stamp with any but the first two counts as local.
_ZONE = r"(?: ?(?P<zone>Z\b|UTC\b|GMT\b|[+-]\d\d:?\d\d\b)| (?:[PMCE][SD]T|CES?T|[BIJK]ST)\b)?"

_DATED = (
    rf"(?P<year>\d{{4}})[-/](?P<month>\d\d)[-/](?P<day>\d\d)(?:[T_ :-]|, ){_TIME}{_ZONE}",
    rf"(?P<month>\d\d)/(?P<day>\d\d)/(?P<year>\d{{4}}) {_TIME}{_ZONE}",
    rf"{_WEEKDAY}{_MONTH} {{1,2}}(?P<day>\d\d?) {_TIME}{_ZONE} (?P<year>\d{{4}})",
    rf"{_WEEKDAY}(?P<day>\d\d?) {_MONTH} (?P<year>\d{{4}}) {_TIME}{_ZONE}",
    rf"{_MONTH} {{1,2}}(?P<day>\d\d?) {_TIME}",
    rf"(?P<month>\d\d)[-/](?P<day>\d\d) {_TIME}",
)
_OF_GLOG = rf"(?P<year>\d{{4}})?(?P<month>\d\d?)(?P<day>\d\d) {_TIME}"
_OF_DMESG = rf"{_MONTH} ?(?P<day>\d\d?) (?P<hour>\d\d):(?P<minute>\d\d)"
_FORMS = tuple(re.compile(form, re.ASCII) for form in (*_DATED, _OF_GLOG, _OF_DMESG, _TIME + _ZONE))
_SECONDS = re.compile(r"(\d{1,10})(?:\.(\d{1,9}))?", re.ASCII)
_FRACTION = re.compile(r":\d\d:\d\d([.,](\d{1,9}))(?!\d)", re.ASCII)
_EARLIEST_EPOCH = 1e9


def without_names(pattern: str) -> str:
    """A pattern whose named groups no longer capture, so that it can stand beside others with the same names."""
    return re.sub(r"\(\?P<\w+>", "(?:", pattern)


DATE_AND_TIME = without_names(f"(?:{'|'.join(_DATED)})")
"""A pattern, with no groups, of each stamp that cannot be taken for anything else."""
TIME_OF_DAY = without_names(_TIME)
DMESG_MINUTE = without_names(_OF_DMESG)


def parse_stamp(text: str) -> Stamp | None:
    """The time that the whole of `text` gives. A bare number is seconds since the epoch or, if small, since boot."""
    fraction = _FRACTION.search(text)
    if fraction is None:
        return _to_the_second(text)
    whole, digits = _to_the_second(text[: fraction.start(1)] + text[fraction.end() :]), fraction[2]
    return whole and Stamp(whole.seconds + float(f".{digits}"), whole.clock, 10.0 ** -len(digits), whole.offset)


@lru_cache(maxsize=256)
def _to_the_second(text: str) -> Stamp | None:
    if found := _SECONDS.fullmatch(text):
        seconds = float(text)
        return Stamp(seconds, "utc" if seconds >= _EARLIEST_EPOCH else "boot", 10.0 ** -len(found[2] or ""))
    for form in _FORMS:
        if found := form.fullmatch(text):
            try:
                return _stamp({name: value for name, value in found.groupdict().items() if value})
            except ValueError:
                return None
    return None


def _stamp(parts: dict[str, str]) -> Stamp:
    hour = int(parts["hour"])
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "PM")
    seconds = hour * 3600 + int(parts["minute"]) * 60 + float(parts.get("second", 0))
    resolution = 1.0 if "second" in parts else 60.0
    if "day" not in parts:
        return Stamp(seconds, "daily", resolution)
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.index(parts["month"]) + 1
    midnight = datetime(int(parts.get("year", LEAP_YEAR)), month, int(parts["day"]), tzinfo=timezone.utc).timestamp()
    clock: Clock = "utc" if "zone" in parts else "local" if "year" in parts else "yearless"
    offset = _zone_offset(parts.get("zone", "Z"))
    return Stamp(midnight + seconds - offset, clock, resolution, offset)


def _zone_offset(zone: str) -> int:
    if zone[0] not in "+-":
        return 0
    return int(f"{zone[0]}1") * (int(zone[1:3]) * 3600 + int(zone[-2:]) * 60)
