"""Puts events on one clock, whatever their hosts' zones and however little their stamps say."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timezone
from functools import lru_cache

from msgspec.structs import replace

from postmortem.model.clock import DAY, SAME_MOMENT, Calendar, Stamp, zone_in
from postmortem.model.events import BootClock, Event, Member, Output, Remark, Start, Step, Timeout
from postmortem.model.reports import Reporter
from postmortem.model.system import Capture

_YEAR = 365.25 * DAY
_NO_ANCHORS = (Member, Start, BootClock, Remark, Output)


@lru_cache(maxsize=1024)
def _in_year_near(day: float, reference_day: float) -> float:
    """The midnight of a day that was stamped with no year. Both count in days since the epoch."""
    moment, reference = datetime.fromtimestamp(day * DAY, timezone.utc), reference_day * DAY
    year = min(max(1970 + int(reference / _YEAR), 1972), 9000)
    # A 29 February that its year lacks becomes 1 March.
    firsts = (datetime(near, moment.month, 1, tzinfo=timezone.utc).timestamp() for near in range(year - 1, year + 2))
    return min((first + (moment.day - 1) * DAY for first in firsts), key=lambda seconds: abs(seconds - reference))


class JobClock:
    def __init__(self, events: Sequence[Event], captures: Sequence[Capture]) -> None:
        self._captures = {capture.source.file.rpartition("/")[0]: capture for capture in captures}
        offsets = {capture.utc_offset for capture in captures}
        self._offset = offsets.pop() if len(offsets) == 1 else None
        self._boots = {
            event.source.file: event.epoch - event.stamp.seconds
            for event in events
            if isinstance(event, BootClock) and event.stamp and event.stamp.clock == "boot"
        }
        dated = [event.stamp.seconds for event in events if event.stamp and event.stamp.clock in ("utc", "local")]
        self._reference = max((capture.started for capture in captures), default=dated[-1] if dated else None)
        self.calendar = Calendar(self._offset or 0, has_year=self._reference is not None)
        self._seconds: dict[int, float] = {}
        self._read_stamps(events)
        self._discount_collector(events)
        if not captures:
            self._align_zones(events)

    def place(self, event: Event) -> Event:
        """One of the events that the clock was made from, with its `seconds`."""
        seconds = self._seconds.get(id(event))
        return event if seconds is None else replace(event, seconds=seconds)

    def _capture_of(self, file: str) -> Capture | None:
        while self._captures and (file := file.rpartition("/")[0]):
            if file in self._captures:
                return self._captures[file]
        return None

    def _read_stamps(self, events: Sequence[Event]) -> None:
        latest: dict[str, float] = {}
        for event in sorted(events, key=lambda event: bool(event.stamp and event.stamp.clock == "daily")):
            file = event.source.file
            seconds = self._on_calendar(event.stamp, file, latest.get(file, self._reference)) if event.stamp else None
            if seconds is not None:
                self._seconds[id(event)] = latest[file] = seconds
                self._reference = self._reference or seconds

    def _discount_collector(self, events: Sequence[Event]) -> None:
        """Move what has only a collector's stamp onto the job's own clock, by the nearest line that has both."""
        both = [event for event in events if event.collected is not None and id(event) in self._seconds]
        nearest = {event.source.file: event for event in reversed(both)}
        for event in (event for event in events if id(event) in self._seconds) if both else ():
            if event.collected is not None:
                nearest[event.source.file] = event
            elif event.stamp:
                other = nearest.get(event.source.file, both[-1])
                since = event.stamp.seconds - int(other.collected or 0)
                if abs(since) < DAY:
                    self._seconds[id(event)] = self._seconds[id(other)] + (since if abs(since) >= 1 else 0)

    def _on_calendar(self, stamp: Stamp, file: str, near: float | None) -> float | None:
        capture = self._capture_of(file)
        skew = capture.clock_offset if capture else 0.0
        if stamp.clock == "boot":
            boot = (capture and capture.boot_time) or self._boots.get(file)
            return boot + stamp.seconds - skew if boot else None
        if stamp.clock == "utc":
            return stamp.seconds - skew
        offset = (capture.utc_offset if capture else self._offset) or 0
        seconds = stamp.seconds
        if near is not None and stamp.clock == "yearless":
            seconds = _in_year_near(seconds // DAY, near // DAY) + seconds % DAY
        elif near is not None and stamp.clock == "daily":
            seconds += round((near + offset - seconds) / DAY) * DAY
        return seconds - offset - skew

    def _align_zones(self, events: Sequence[Event]) -> None:
        """Move a file's or a host's stamps by whole hours, where that makes its last events meet the others'."""
        writers: dict[object, list[Event]] = defaultdict(list)
        for event in events:
            if event.stamp and id(event) in self._seconds:
                universal = event.stamp.clock in ("utc", "boot")
                writers[event.source.file, universal, event.reporter is Reporter.SELF and event.who.host].append(event)
        ordered = sorted(writers.values(), key=lambda own: -sum(not event.reporter.is_host for event in own))
        anchors = self._anchors(ordered[0]) if len(ordered) > 1 else []
        for own in ordered[1:]:
            gaps = [mine - theirs for mine in self._anchors(own) for theirs in anchors]
            zone = next(filter(None, map(zone_in, gaps)), None)
            if zone and min(map(abs, gaps)) > SAME_MOMENT:
                for event in own:
                    self._seconds[id(event)] -= zone

    def _anchors(self, events: list[Event]) -> list[float]:
        """The moments at which others would have seen this writer's last trouble, too."""
        telling = [event for event in events if not isinstance(event, _NO_ANCHORS)]
        steps = [event for event in telling if isinstance(event, Step)]
        waits = [event for event in telling if isinstance(event, Timeout) and event.millis]
        return [
            *(self._seconds[id(event)] for event in (*telling[-1:], *steps[-1:], *waits[-1:])),
            *(self._seconds[id(event)] - (event.millis or 0) / 1000 for event in waits[-1:]),
        ]
