"""Reads the lines of NCCL's watchdog in a large job, where thousands of ranks print the same ones.

Each shape of line is parsed once. A rank keeps one event, its timeout. A later line of that rank's adds no event if it
only restates the timeout, or gives its group and counters: the timeout notes which line was parsed in its place.
"""

import enum
import re
from collections.abc import Hashable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from postmortem.model.events import CollectiveWait, Event
from postmortem.parsers.interning import Memo
from postmortem.parsers.logs.continuations import native_frame_in
from postmortem.parsers.logs.match import clipped
from postmortem.parsers.logs.watchdog_shapes import Told, WatchdogShape, is_timeout, is_uncaught, is_watchdogs, shape_of
from postmortem.parsers.text.scanner import Line, Log
from postmortem.parsers.text.shapes import AS_ZEROS

READ_IN_FULL = 64
"""How many ranks' timeouts."""

_MOST_RANKS = 1 << 20
_SHAPE_BYTES = 1000
_WHOLE_STACK = re.compile(rb"Exception raised from .*\n(?:frame #\d.*\n)+\n")
_NOTHING = Told()


class _Filler(enum.Enum):
    """A line that tells nothing by itself."""

    REMARK = enum.auto()
    FRAME = enum.auto()
    """Of the stack below another line."""
    ANNOUNCEMENT = enum.auto()
    """`terminate called`, above a `what():`."""


class _RankReport(Struct):
    timeout: CollectiveWait
    group_rank: int
    told: Told
    run: int

    def event(self) -> Event:
        told, timeout = self.told, self.timeout
        return replace(
            timeout,
            placement=replace(timeout.placement, group=told.group, group_rank=self.group_rank),
            seq=told.seq,
            op=told.op,
            numel=told.numel,
            numel_out=told.numel_out,
            millis=told.millis,
            enqueued=told.enqueued,
            completed=told.completed,
            restated_in=told.restated_in,
        )


class Restatements:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._shapes: Memo[bytes, WatchdogShape] = Memo(8 << 20)
        self._fillers: Memo[bytes, _Filler] = Memo(8 << 20)
        self._reports: dict[Hashable, _RankReport] = {}
        self._by_launcher: dict[Hashable, _RankReport] = {}
        self._last_announcement = -1
        self._timed_out: set[Hashable] = set()
        self._run = 0
        """It rises when a writer times out again. The job may have restarted, so no earlier timeout is added to."""
        self._last_taken = -1

    def takes(self, line: Line) -> bool:
        """Whether `line` needs no parsing. If so, the lines below it are taken too, as far as they need none."""
        if len(self._timed_out) <= READ_IN_FULL or "repeated" in line.fields:
            return False
        data = line.raw.encode(errors="replace")
        if filler := _filler_in(line, is_below_one_taken=line.number == self._last_taken + 1):
            self._fillers.keep(data.translate(AS_ZEROS), filler, len(data) + _SHAPE_BYTES)
        if is_uncaught(line) or not self._take(data, line.number, line):
            return False
        self._log.take_each(self._take, _WHOLE_STACK)
        return True

    def learn(self, event: Event, line: Line) -> None:
        """From a line that was parsed."""
        if not (isinstance(event, CollectiveWait) and (is_watchdogs(line) or is_uncaught(line))):
            return
        if len(self._timed_out) <= READ_IN_FULL and not is_timeout(line):
            return
        data = line.raw.encode(errors="replace")
        zeroed = data.translate(AS_ZEROS)
        if shape := self._shapes.get(zeroed):
            shape.model = event
        elif shape := shape_of(line, event):
            self._shapes.keep(zeroed, shape, len(data) + _SHAPE_BYTES)
        if shape and shape.is_timeout:
            writer = shape.writer_of(data)
            self._run += writer in self._timed_out
            self._timed_out.add(writer)

    def timeouts(self) -> Iterator[Event]:
        """Those among the lines that were taken."""
        return (report.event() for report in self._reports.values())

    def _take(self, data: bytes, number: int, line: Line | None = None) -> bool | None:
        zeroed = data.translate(AS_ZEROS)
        shape = self._shapes.get(zeroed)
        if line is None and (number == self._last_announcement + 1) != (shape is not None and shape.is_uncaught):
            return False
        if shape is None:
            filler = self._fillers.get(zeroed)
            if filler is _Filler.ANNOUNCEMENT:
                self._last_announcement = number
                return None
            is_taken = filler is not None and (number == self._last_taken + 1 or filler is _Filler.REMARK)
        elif shape.is_timeout:
            is_taken = self._begin(shape, data, line or self._log.line_of(data, number))
        else:
            is_taken = self._add(shape, data)
        if is_taken:
            self._last_taken = number
        return is_taken

    def _begin(self, shape: WatchdogShape, data: bytes, line: Line) -> bool:
        writer, told, rank = shape.writer_of(data), shape.added_to(_NOTHING, data), data[shape.rank]
        if told is None or not rank.isdigit() or writer in self._timed_out or len(self._reports) >= _MOST_RANKS:
            return False
        stamp, collected = line.own_and_collectors_time()
        timeout = replace(
            shape.model,
            who=line.who,
            source=line.source,
            text=clipped(line.text),
            stamp=stamp or shape.model.stamp,
            stamped=stamp is not None,
            collected=collected,
        )
        self._timed_out.add(writer)
        self._reports[writer] = self._by_launcher[shape.launcher_of(data)] = _RankReport(
            timeout, int(rank), told, self._run
        )
        return True

    def _add(self, shape: WatchdogShape, data: bytes) -> bool:
        report = (self._by_launcher if shape.is_uncaught else self._reports).get(shape.writer_of(data))
        told = shape.added_to(report.told, data) if report and report.run == self._run else None
        if report is None or told is None:
            return False
        report.told = told
        return True


def _filler_in(line: Line, is_below_one_taken: bool) -> _Filler | None:
    text = line.text
    if is_below_one_taken and (not text or text.startswith("Exception raised from") or native_frame_in(text)):
        return _Filler.FRAME
    if text.startswith("terminate called after throwing an instance of"):
        return _Filler.ANNOUNCEMENT
    return _Filler.REMARK if is_watchdogs(line) and not line.triggers else None
