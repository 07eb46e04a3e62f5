"""Puts events on one timeline, whatever their hosts' zones and however little their stamps say."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timezone

from postmortem.model.clock import Stamp
from postmortem.model.events import Event
from postmortem.model.system import Capture

DAY = 86400.0
_YEAR = 365.25 * DAY
_SKEW = 1.0
"""By how many seconds two hosts' clocks may differ."""
_SAME_MOMENT = 150.0
"""How far apart two files may tell of one failure."""
_ZONE_GAPS = tuple(3600.0 * hours for hours in (*range(1, 18), 4.5, 5.5, 9.5, 10.5, 12.5, 13.5))
_ROUTINE = ("member", "start", "clock", "warning")


def zone_in(gap: float, tolerance: float = _SAME_MOMENT) -> float | None:
    """The difference of zones that would account for a gap in time, if any does."""
    zone = next((zone for zone in _ZONE_GAPS if abs(abs(gap) - zone) < tolerance), None)
    return zone and (zone if gap > 0 else -zone)


def _in_year_near(stamp: Stamp, reference: float) -> float:
    moment = datetime.fromtimestamp(stamp.seconds, timezone.utc)
    year = min(max(1970 + int(reference / _YEAR), 1972), 9000)
    # A 29 February that its year lacks becomes 1 March.
    firsts = (datetime(near, moment.month, 1, tzinfo=timezone.utc).timestamp() for near in range(year - 1, year + 2))
    into_month = (moment.day - 1) * DAY + stamp.seconds % DAY
    return min((first + into_month for first in firsts), key=lambda seconds: abs(seconds - reference))


class Clock:
    def __init__(self, events: Sequence[Event], captures: Sequence[Capture]) -> None:
        self._captures = {capture.source.file.rpartition("/")[0]: capture for capture in captures}
        offsets = {capture.utc_offset for capture in captures}
        self._offset = offsets.pop() if len(offsets) == 1 else None
        self._boots = {
            event.source.file: epoch - event.time.seconds
            for event in events
            if (epoch := event.number("epoch")) and event.time and event.time.clock == "boot"
        }
        dated = [event.time.seconds for event in events if event.time and event.time.clock in ("utc", "local")]
        self._reference = max((capture.started for capture in captures), default=dated[-1] if dated else None)
        self._has_year = self._reference is not None
        self._seconds: dict[int, float] = {}
        self._place(events)
        self._discount_collector(events)
        if not captures:
            self._align_zones(events)

    def when(self, event: Event) -> float | None:
        """Seconds since the epoch; for an event with no stamp of its own, the earliest that it can have been."""
        return self._seconds.get(id(event))

    def precedes(self, a: Event, b: Event) -> bool:
        """Whether `a` is shown to have happened before `b`."""
        first, second = self.when(a), self.when(b)
        same_file = a.source.file == b.source.file
        if first is not None and second is not None and a.time and b.time:
            same_host = a.who.host == b.who.host and (same_file or a.who.host is not None)
            margin = max(a.time.resolution, b.time.resolution, 0 if same_host else _SKEW)
            if second - first > margin and (a.stamped or same_file):
                return True
            if first - second > margin and (b.stamped or same_file):
                return False
        return same_file and (a.source.line or 0) < (b.source.line or 0)

    def between(self, a: Event, b: Event) -> float | None:
        first, second = self.when(a), self.when(b)
        return None if first is None or second is None else second - first

    def show(self, event: Event) -> str:
        seconds = self.when(event)
        if not event.stamped or event.time is None:
            return ""
        if seconds is None:
            return f"{event.time.seconds:.0f} s after boot"
        dated = "%Y-%m-%d " if self._has_year else "%m-%d "
        form = "%H:%M:%S" if event.time.clock == "daily" else dated + "%H:%M:%S"
        return datetime.fromtimestamp(min(max(seconds + (self._offset or 0), 0), 2e11), timezone.utc).strftime(form)

    def _capture_of(self, file: str) -> Capture | None:
        while self._captures and (file := file.rpartition("/")[0]):
            if file in self._captures:
                return self._captures[file]
        return None

    def _place(self, events: Sequence[Event]) -> None:
        latest: dict[str, float] = {}
        for event in sorted(events, key=lambda event: bool(event.time and event.time.clock == "daily")):
            file = event.source.file
            seconds = event.time and self._on_calendar(event.time, file, latest.get(file, self._reference))
            if seconds is not None:
                self._seconds[id(event)] = latest[file] = seconds
                self._reference = self._reference or seconds

    def _discount_collector(self, events: Sequence[Event]) -> None:
        """Move what has only a collector's stamp onto the job's own clock, by the nearest line that has both."""
        both = [event for event in events if "collected" in event.facts and id(event) in self._seconds]
        firsts = {event.source.file: event for event in reversed(both)}
        nearest: dict[str, Event] = {}
        for event in events if both else ():
            file = event.source.file
            if "collected" in event.facts:
                nearest.update({file: event} if id(event) in self._seconds else {})
            elif event.time and id(event) in self._seconds:
                other = nearest.get(file) or firsts.get(file) or both[-1]
                since = event.time.seconds - (other.number("collected") or 0)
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
            seconds = _in_year_near(stamp, near)
        elif near is not None and stamp.clock == "daily":
            seconds += round((near + offset - seconds) / DAY) * DAY
        return seconds - offset - skew

    def _align_zones(self, events: Sequence[Event]) -> None:
        """Move a file's or a host's stamps by whole hours, where that makes its last events meet the others'."""
        writers: dict[object, list[Event]] = defaultdict(list)
        for event in events:
            if event.time and id(event) in self._seconds:
                universal = event.time.clock in ("utc", "boot")
                writers[event.source.file, universal, event.witness == "self" and event.who.host].append(event)
        ordered = sorted(writers.values(), key=lambda own: -sum(event.witness != "host" for event in own))
        anchors = self._anchors(ordered[0]) if ordered else []
        for own in ordered[1:]:
            gaps = [mine - theirs for mine in self._anchors(own) for theirs in anchors]
            zone = next(filter(None, map(zone_in, gaps)), None)
            if zone and min(map(abs, gaps)) > _SAME_MOMENT:
                for event in own:
                    self._seconds[id(event)] -= zone

    def _anchors(self, events: list[Event]) -> list[float]:
        """The moments at which others would have seen this writer's last trouble, too."""
        telling = [event for event in events if event.kind not in _ROUTINE]
        steps = [event for event in telling if event.kind == "step"]
        waits = [event for event in telling if event.number("millis")]
        return [
            *(self._seconds[id(event)] for event in (*telling[-1:], *steps[-1:], *waits[-1:])),
            *(self._seconds[id(event)] - (event.number("millis") or 0) / 1000 for event in waits[-1:]),
        ]
