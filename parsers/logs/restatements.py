"""Reads the lines of NCCL's watchdog in a large job, where thousands of ranks print the same ones.

Each shape of line is parsed once. A rank keeps one event, its timeout. A later line of that rank's adds no event if it
only restates the timeout, or gives its group and counters: the timeout notes which line was parsed in its place.
"""

from collections.abc import Hashable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from postmortem.model.events import CollectiveWait, Event
from postmortem.parsers.interning import Memo
from postmortem.parsers.logs.continuations import native_frame_in
from postmortem.parsers.logs.match import clipped
from postmortem.parsers.logs.watchdog_shapes import Told, WatchdogShape, is_timeout, is_watchdogs, shape_of
from postmortem.parsers.text.scanner import Line, Log
from postmortem.parsers.text.shapes import AS_ZEROS

READ_IN_FULL = 64
"""How many timeouts."""

_MOST_RANKS = 1 << 20
_SHAPE_BYTES = 1000
_NOTHING = Told()


class _RankReport(Struct):
    timeout: CollectiveWait
    group_rank: int
    told: Told
    is_open: bool = True
    """False once its writer has timed out again, so that a line could belong to either."""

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
        self._of_stacks: Memo[bytes, bool] = Memo(8 << 20)
        """Has the shapes that tell nothing, and says which of them are lines of the stack below another line."""
        self._reports: dict[Hashable, _RankReport] = {}
        self._timeouts = 0
        self._last_taken = -1

    def takes(self, line: Line) -> bool:
        """Whether `line` needs no parsing. If so, the lines below it are taken too, as far as they need none."""
        if self._timeouts <= READ_IN_FULL or "repeated" in line.fields:
            return False
        data = line.raw.encode(errors="replace")
        is_of_a_stack = line.number == self._last_taken + 1 and _is_of_a_stack(line.text)
        if is_of_a_stack or (is_watchdogs(line) and not line.triggers):
            self._of_stacks.keep(data.translate(AS_ZEROS), is_of_a_stack, len(data) + _SHAPE_BYTES)
        if not self._take(data, line.number, line):
            return False
        self._log.take_each(self._take)
        return True

    def learn(self, event: Event, line: Line) -> None:
        """From a line that was parsed."""
        if not (isinstance(event, CollectiveWait) and is_watchdogs(line)):
            return
        self._timeouts += is_timeout(line)
        if self._timeouts <= READ_IN_FULL:
            return
        data = line.raw.encode(errors="replace")
        zeroed = data.translate(AS_ZEROS)
        if shape := self._shapes.get(zeroed):
            shape.model = event
        elif shape := shape_of(line, event):
            self._shapes.keep(zeroed, shape, len(data) + _SHAPE_BYTES)
        if shape and shape.is_timeout and (earlier := self._reports.get(shape.writer_of(data))):
            earlier.is_open = False

    def timeouts(self) -> Iterator[Event]:
        """Those among the lines that were taken."""
        return (report.event() for report in self._reports.values())

    def _take(self, data: bytes, number: int, line: Line | None = None) -> bool:
        zeroed = data.translate(AS_ZEROS)
        shape = self._shapes.get(zeroed)
        if shape is None:
            is_taken = zeroed in self._of_stacks and (number == self._last_taken + 1 or not self._of_stacks[zeroed])
        elif shape.is_timeout:
            is_taken = self._begin(shape, data, line or self._log.line_of(data, number))
        else:
            is_taken = self._add(shape, data)
        if is_taken:
            self._last_taken = number
        return is_taken

    def _begin(self, shape: WatchdogShape, data: bytes, line: Line) -> bool:
        writer, told, rank = shape.writer_of(data), shape.added_to(_NOTHING, data), data[shape.rank]
        if told is None or not rank.isdigit() or writer in self._reports or len(self._reports) >= _MOST_RANKS:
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
        self._reports[writer] = _RankReport(timeout, int(rank), told)
        return True

    def _add(self, shape: WatchdogShape, data: bytes) -> bool:
        report = self._reports.get(shape.writer_of(data))
        told = shape.added_to(report.told, data) if report and report.is_open else None
        if report is None or told is None:
            return False
        report.told = told
        return True


def _is_of_a_stack(text: str) -> bool:
    return not text or text.startswith("Exception raised from") or native_frame_in(text) is not None
