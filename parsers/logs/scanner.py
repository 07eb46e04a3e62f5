"""Reads a log's failures. One scanner does it all, so that no line is read in two ways."""

import re
from collections import Counter

from msgspec.structs import replace

from postmortem.model.common import merged
from postmortem.model.events import (
    BootClock,
    Event,
    Finished,
    Interrupt,
    Member,
    Raised,
    TracebackContext,
)
from postmortem.model.reports import (
    Reporter,
)
from postmortem.model.stacks import StackDump, Thread
from postmortem.parsers.interning import Memo
from postmortem.parsers.logs import match, quoted_text, torchrun_summary, tracebacks
from postmortem.parsers.logs.messages import QUIET, Messages
from postmortem.parsers.logs.ordinary import OrdinaryOutput
from postmortem.parsers.logs.restatements import Restatements
from postmortem.parsers.logs.tables import ROWS
from postmortem.parsers.logs.torchrun_summary import Summary
from postmortem.parsers.logs.tracebacks import Traceback
from postmortem.parsers.text.lines import is_progress_bar
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner, Span, Stream

_HOOKED = re.compile(r"\[rank\d{1,9}\]: ")
_PATIENCE = 400
"""For how many lines of the file a stream may be silent in the middle of a block."""
_CHATTY = 300
_MOST_STREAMS = 20_000
# These are on many lines of some logs, and say nothing that the first few hundred did not.
_MUTABLE = frozenset(
    trigger
    for row in ROWS
    if row.event is BootClock or (row.event in (Member, Finished) and row.generic)
    for trigger in row.triggers
) | {"Error: ", "Exception: ", "TIMEOUT", "oom_kill ", "nproc_per_node", "Signal: "}
_OF_A_SUMMARY = frozenset(torchrun_summary.TRIGGERS)
_OF_A_BLOCK = _OF_A_SUMMARY.union(tracebacks.TRIGGERS_OF_A_BLOCK)


def _is_below_a_frame(block: Traceback, line: Line) -> bool:
    """For a paste that has lost its indentation."""
    return bool(block.frames) and block.above.lstrip().startswith("File ") and not (line.fields or line.stamp_texts)


class LogScanner(Scanner):
    triggers = (*match.TRIGGERS, *tracebacks.TRIGGERS, *torchrun_summary.TRIGGERS)
    reads_ordinary_output = True

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._tracebacks: dict[Stream, Traceback] = {}
        self._messages = Messages(self._emit)
        self._ordinary = OrdinaryOutput(log, self._emit)
        self._summaries: dict[Stream, Summary] = {}
        self._restatements = Restatements(log)
        self._swept = 0
        self._hits: Counter[str] = Counter()
        self._members: Memo[object, bool] = Memo(_MOST_STREAMS)

    @classmethod
    def telling_spans(cls, line: Line) -> list[Span] | None:
        return match.telling_spans(line.text, line.triggers) if _OF_A_BLOCK.isdisjoint(line.triggers) else None

    def feed(self, line: Line) -> Follow | None:
        if not line.triggers and is_progress_bar(line.text):
            self._ordinary.search(line)
        elif self._restatements.takes(line):
            self._messages.close(line.stream)
            self._ordinary.note_trouble(line)
        elif not (self._in_summary(line) or self._in_traceback(line) or self._in_message(line)):
            self._read_message(line)
        if line.number - self._swept >= 16:
            self._sweep(line.number)
        if self._ordinary.wants_next_line():
            return Follow.ALL
        busy = line.stream in self._tracebacks or line.stream in self._messages.open or line.stream in self._summaries
        return Follow.STREAM if busy else None

    def finish(self) -> None:
        for stream in list(self._tracebacks):
            self._give_up(stream)
        for stream in list(self._messages.open):
            self._messages.close(stream)
        self.log.emit_all(self._restatements.timeouts())
        if not self.log.has_stacks:
            self._ordinary.finish()

    def _bare(self, line: Line) -> Raised:
        stamp, collected = line.own_and_collectors_time()
        return Raised(
            line.who,
            line.source,
            line.text.strip(" \t|"),
            stamp=stamp or self.log.last_time(),
            stamped=bool(stamp),
            collected=collected,
            level=line.fields.get("level", ""),
            repeated=int(line.fields.get("repeated", 0)),
        )

    def _in_summary(self, line: Line) -> bool:
        summary = self._summaries.get(line.stream)
        if summary is None and _OF_A_SUMMARY.isdisjoint(line.triggers):
            return False
        if not Summary.holds(line.text):
            if summary and line.text.lstrip().startswith("=====") and line.number > summary.heard:
                del self._summaries[line.stream]
            return False
        if event := self._summaries.setdefault(line.stream, summary or Summary()).feed(line):
            self._open(event, line)
        return True

    def _in_traceback(self, line: Line) -> bool:
        text, block = line.text, self._tracebacks.get(line.stream)
        if block is None and not line.triggers and line.stream not in self._messages.open:
            return False
        above = block.above if block else ""
        if tracebacks.HEADER in text:
            self._begin(line)
        elif (block or '", line ' in text) and (frame := tracebacks.frame_in(text)):
            self._block(line).add(frame, text)
        elif tracebacks.is_link(text):
            self._link(line)
        elif not _OF_A_BLOCK.isdisjoint(line.triggers) and (preface := tracebacks.preface_in(text)):
            if "device=" in text:
                self._read_message(line)
            block = self._block(line)
            block.context, block.about = preface
        elif tracebacks.is_raised(text, bool(block and block.open), above) and not (block and block.is_source(text)):
            self._raise(line)
        elif block and (block.is_source(text) or _is_below_a_frame(block, line)):
            block.above = text  # the frame's source
            if "nprocs=" in text:
                self._read_message(line)
            return not line.triggers or text.startswith("  ") or "(" in text
        else:
            return False
        if block := self._tracebacks.get(line.stream):
            block.heard, block.above = line.number, text
        return True

    def _in_message(self, line: Line) -> bool:
        message = self._messages.take(line)
        if message:
            self._restatements.learn(message.event, line)
        return message is not None

    def _block(self, line: Line) -> Traceback:
        if line.stream not in self._tracebacks:
            self._ordinary.note_trouble(line)
            self._tracebacks[line.stream] = Traceback(line.number)
        return self._tracebacks[line.stream]

    def _begin(self, line: Line) -> None:
        block = self._block(line)
        if block.awaits_original or ("Original Traceback" in line.text and block.open):
            return
        block.begin()
        if line.text.lstrip().startswith("traceback") and (summary := self._summaries.get(line.stream)):
            block.context, block.about = TracebackContext.CHILD, summary.who
        elif line.fields.get("level", "").startswith(("W", "I", "D")):
            block.context = block.context or TracebackContext.LOGGED

    def _link(self, line: Line) -> None:
        block, message = self._block(line), self._messages.open.get(line.stream)
        if message and not block.open and not message.event.interleaved:
            del self._messages.open[line.stream]
            block.cause = message.event
            block.context = message.event.context
            block.about = message.event.who

    def _raise(self, line: Line) -> None:
        block = self._tracebacks.get(line.stream) or Traceback(line.number)
        bare = self._bare(line)
        if (once := tracebacks.undoubled(bare.text)) != bare.text:
            bare = replace(bare, text=once, lines=(match.clipped(bare.text),))
        hooked = bool(block.frames and _HOOKED.search(line.raw, 0, 300))
        raised = match.of_exception(replace(bare, who=merged(block.about, bare.who), hooked=hooked), line.triggers)
        event = block.end(raised)
        if event is None:
            self._tracebacks[line.stream] = block
            return
        if not block.open:
            self._tracebacks.pop(line.stream, None)
        self._open(event, line)
        if worker := tracebacks.relayed_from(line.text):
            self._tracebacks[line.stream] = Traceback(line.number, TracebackContext.CHILD, worker)

    def _read_message(self, line: Line) -> None:
        reading = match.read(line.text, line.triggers) if line.triggers else None
        if reading and reading.row.event is Member and not self._is_news(line, reading):
            reading = None
        if reading and not (line.fields or line.stamp_texts or line.stream):
            reading = quoted_text.discounted(reading, line.text)
        if reading is None or reading.row.event is BootClock:
            self._mute_the_chatty(line)
        if reading is None and line.fields.get("level") == "F":
            reading = match.read("Check failed: ")
        if reading is None or reading.row.event in QUIET:
            self._ordinary.search(line)
        if reading:
            for event in match.understood(self._bare(line), reading):
                self._restatements.learn(event, line)
                self._open(replace(event, text=match.clipped(event.text)), line)

    def _is_news(self, line: Line, reading: match.RowMatch) -> bool:
        said = (line.who, reading.row.triggers, *reading.groups.values())
        return not self._members.get(said) and self._members.keep(said, True)

    def _mute_the_chatty(self, line: Line) -> None:
        """Count a line that told nothing against its triggers."""
        for trigger in _MUTABLE.intersection(line.triggers):
            self._hits[trigger] += 1
            if self._hits[trigger] == _CHATTY:
                self.log.mute(trigger)

    def _open(self, event: Event, line: Line) -> None:
        if isinstance(event, (*QUIET, Finished)) or event.reporter.is_host:
            self._emit(event)
            return
        self._ordinary.note_trouble(line)
        self._messages.begin(event, line)

    def _give_up(self, stream: Stream) -> None:
        if event := self._tracebacks.pop(stream).unfinished():
            self._emit(event)

    def _sweep(self, number: int) -> None:
        """Close the blocks whose streams have fallen silent."""
        crowd = len(self._tracebacks) + len(self._messages.open) + len(self._summaries)
        if number - self._swept < crowd:
            return
        self._swept = number
        limit = number - (_PATIENCE + 4 * crowd if crowd < _MOST_STREAMS else 0)
        for stream in [stream for stream, block in self._tracebacks.items() if block.heard < limit]:
            self._give_up(stream)
        for stream in [stream for stream, message in self._messages.open.items() if message.heard < limit]:
            self._messages.close(stream)
        self._summaries = {stream: summary for stream, summary in self._summaries.items() if summary.heard >= limit}

    def _emit(self, event: Event) -> None:
        self.log.emit(event, (type(event).__name__, event.variety, event.signal))
        if isinstance(event, Interrupt) and event.frames and not event.interleaved and event.reporter is Reporter.SELF:
            thread = Thread("python", event.frames, event.source, name="MainThread")
            self.log.emit(StackDump(event.who, [thread], event.source, "KeyboardInterrupt"), "interrupted")


SCANNER = LogScanner
