"""Reads a log's failures. One scanner does it all, so that no line is read in two ways."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice

from postmortem.model.events import Event
from postmortem.model.stacks import Frame, StackDump, Thread
from postmortem.parsers.headings import merged
from postmortem.parsers.interning import Memo, intern_stack
from postmortem.parsers.logs import details, meaning, summaries, tracebacks
from postmortem.parsers.logs.steps import step_in
from postmortem.parsers.logs.summaries import Summary
from postmortem.parsers.logs.tables import ROWS
from postmortem.parsers.logs.tracebacks import Traceback
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner, Stream

_QUIET = ("member", "warning", "clock", "resumed", "step", "start")
_HOOKED = re.compile(r"\[rank\d{1,9}\]: ")
_TAIL = 12
"""For how many lines of its stream a message may go on."""
_PATIENCE = 400
"""For how many lines of the file a stream may be silent in the middle of a block."""
_WATCH = 60
"""How many lines on each side of a failure are searched for steps."""
_STEPS_ENOUGH = 4
_MOST_WATCHES = 2000
_CHATTY = 300
_MOST_NATIVE_FRAMES = 64
_MOST_STREAMS = 20_000
# These are on many lines of some logs, and say nothing that the first few hundred did not.
_MUTABLE = frozenset(
    trigger
    for row in ROWS
    if row.kind == "clock" or (row.kind in ("member", "finished") and row.vague)
    for trigger in row.literals
) | {"Error: ", "Exception: ", "TIMEOUT", "oom_kill ", "nproc_per_node", "Signal: "}


@dataclass(slots=True)
class _Message:
    """An event whose next lines may yet add to it."""

    event: Event
    heard: int
    message: list[str]
    native: list[Frame] = field(default_factory=list)
    tail: int = _TAIL


class LogScanner(Scanner):
    triggers = (*meaning.TRIGGERS, *tracebacks.TRIGGERS, *summaries.TRIGGERS)

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._tracebacks: dict[Stream, Traceback] = {}
        self._messages: dict[Stream, _Message] = {}
        self._summaries: dict[Stream, Summary] = {}
        self._latest: Stream = ()
        self._searched = 0
        """The last line that was searched for a step."""
        self._watch = 0
        self._watches = 0
        self._steps = 0
        self._swept = 0
        self._hits: Counter[str] = Counter()
        self._members: Memo[object, bool] = Memo(_MOST_STREAMS)

    def feed(self, line: Line) -> Follow | None:
        if not (self._in_summary(line) or self._in_traceback(line) or self._adds_to_message(line)):
            self._read_message(line)
        if line.number - self._swept >= 16:
            self._sweep(line.number)
        self._watch -= self._watch > 0
        if self._watch:
            return Follow.ALL
        busy = line.stream in self._tracebacks or line.stream in self._messages or line.stream in self._summaries
        return Follow.STREAM if busy else None

    def finish(self) -> None:
        for stream in list(self._tracebacks):
            self._give_up(stream)
        for stream in list(self._messages):
            self._close(stream)
        self._look_back()

    def _bare(self, line: Line) -> Event:
        time = line.time
        facts = {name: line.fields[name] for name in ("level", "repeated", "tid") if name in line.fields}
        text = line.text.strip(" \t|")
        if time and len(stamps := line.stamps) > 1:
            if time.clock == "boot" and "program" in line.fields:
                time = stamps[0]
            else:
                facts["collected"] = str(int(stamps[0].seconds))
        return Event(
            "exception", line.who, line.source, text, (), time or self.log.last_time(), bool(time), facts=facts
        )

    def _in_summary(self, line: Line) -> bool:
        summary = self._summaries.get(line.stream)
        if summary is None and not any(trigger in summaries.TRIGGERS for trigger in line.triggers):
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
        if block is None and not line.triggers and line.stream not in self._messages:
            return False
        above = block.above if block else ""
        if tracebacks.HEADER in text:
            self._begin(line)
        elif (frame := tracebacks.frame_in(text)) and (block or '", line ' in text):
            self._block(line).add(frame)
        elif tracebacks.is_link(text):
            self._link(line)
        elif preface := tracebacks.preface_in(text):
            if "device=" in text:
                self._read_message(line)
            block = self._block(line)
            block.context, block.about = preface
        elif tracebacks.is_raised(text, bool(block and block.open), above):
            self._raise(line)
        elif block and block.frames and above.lstrip().startswith("File ") and not (line.fields or line.stamp_texts):
            block.above = text  # the frame's source
            return not line.triggers or text.startswith("  ") or "(" in text
        else:
            return False
        if block := self._tracebacks.get(line.stream):
            block.heard, block.above = line.number, text
        return True

    def _block(self, line: Line) -> Traceback:
        if line.stream not in self._tracebacks:
            self._note_trouble(line)
            self._tracebacks[line.stream] = Traceback(line.number)
        return self._tracebacks[line.stream]

    def _begin(self, line: Line) -> None:
        block = self._block(line)
        if "Original Traceback" in line.text and block.open:
            return
        block.begin()
        if line.text.lstrip().startswith("traceback") and (summary := self._summaries.get(line.stream)):
            block.context, block.about = "child", summary.who
        elif line.fields.get("level", "").startswith(("W", "I", "D")):
            block.context = block.context or "logged"

    def _link(self, line: Line) -> None:
        block, message = self._block(line), self._messages.get(line.stream)
        if message and not block.open and "tangled" not in message.event.facts:
            del self._messages[line.stream]
            block.cause = message.event
            block.context = message.event.facts.get("context", "")
            block.about = message.event.who

    def _raise(self, line: Line) -> None:
        block = self._tracebacks.get(line.stream) or Traceback(line.number)
        bare = self._bare(line)
        # torch puts its prefix only on an exception that nothing caught.
        facts = {**bare.facts, "uncaught": "yes"} if block.frames and _HOOKED.search(line.raw, 0, 300) else bare.facts
        raised = meaning.of_exception(replace(bare, who=merged(block.about, bare.who), facts=facts), line.triggers)
        event = block.end(raised)
        if event is None:
            self._tracebacks[line.stream] = block
            return
        if not block.open:
            self._tracebacks.pop(line.stream, None)
        self._open(event, line)
        if worker := tracebacks.relayed_from(line.text):
            self._tracebacks[line.stream] = Traceback(line.number, "child", worker)

    def _adds_to_message(self, line: Line) -> bool:
        # Only the first line of a rank's message carries torch's prefix.
        stream = line.stream
        latest = self._messages.get(self._latest)
        if latest and latest.heard >= line.number - 2 and self._latest[: len(stream)] == stream:
            stream = self._latest
        message = self._messages.get(stream)
        if message is None:
            return False
        event = message.event
        if frame := details.native_frame_in(line.text):
            if len(message.native) < _MOST_NATIVE_FRAMES:
                message.native.append(frame)
        elif details.lists_tasks(event) and details.continues_list(line.text) and len(message.message) < 1100:
            message.message.append(line.text.strip())
        elif not self._clarifies(message, line):
            message.tail -= 1
            if not message.tail:
                self._close(stream)
            return False
        message.heard = line.number
        return True

    def _clarifies(self, message: _Message, line: Line) -> bool:
        """Take a line that says what a vague message, or an exception with no words, was about."""
        event, text = message.event, line.text.strip(" \t|")
        wordless = event.text.endswith(":") and event.kind == "exception"
        if not text or not (wordless or "vague" in event.facts) or event.witness != "self" or "level" in line.fields:
            return False
        reading = meaning.read(text, line.triggers)
        if wordless and not reading:
            message.event = replace(event, text=meaning.clipped(f"{event.text} {text}"))
        elif reading and reading.row.witness == "self" and reading.row.kind not in (*_QUIET, "finished", "sigterm"):
            if reading.row.topic != "check-failed" and reading.row.kind == "signal":
                return False
            if reading.row.vague and event.kind != "aborted" and reading.row.kind in ("aborted", "signal", "exception"):
                return True
            facts = {name: value for name, value in event.facts.items() if name != "vague"}
            lines = (*(event.lines or (event.text,)), meaning.clipped(text))[-4:]
            clearer = replace(event, text=meaning.clipped(text), facts=facts, lines=lines)
            message.event = next(meaning.understood(clearer, reading))
            message.message.append(text)
        else:
            return False
        return True

    def _read_message(self, line: Line) -> None:
        reading = meaning.read(line.text, line.triggers) if line.triggers else None
        if reading and reading.row.kind == "member" and not self._is_news(line, reading):
            reading = None
        if reading is None or reading.row.kind == "clock":
            self._mute_the_chatty(line)
        if reading is None and line.fields.get("level") == "F":
            reading = meaning.read("Check failed: ")
        if self._watch and (reading is None or reading.row.kind in _QUIET) and line.number > self._searched:
            self._searched = line.number
            if step := step_in(line):
                self._emit(step)
                self._steps += 1
                self._watch *= self._steps < _STEPS_ENOUGH
        if reading:
            for event in meaning.understood(self._bare(line), reading):
                self._open(replace(event, text=meaning.clipped(event.text)), line)

    def _is_news(self, line: Line, reading: meaning.Reading) -> bool:
        said = (line.who, reading.row.triggers, *reading.groups.values())
        return not self._members.get(said) and self._members.keep(said, True)

    def _mute_the_chatty(self, line: Line) -> None:
        """Count a line that told nothing against its triggers."""
        for trigger in _MUTABLE.intersection(line.triggers):
            self._hits[trigger] += 1
            if self._hits[trigger] == _CHATTY:
                self.log.mute(trigger)

    def _open(self, event: Event, line: Line) -> None:
        if event.kind in _QUIET or event.witness == "host":
            self._emit(event)
            return
        self._note_trouble(line)
        self._close(line.stream)
        self._messages[line.stream] = _Message(event, line.number, [line.text[:4000]])
        self._latest = line.stream

    def _note_trouble(self, line: Line) -> None:
        """Look for steps on both sides of a failure: they tell whether the job lived through it."""
        if not self._watch:
            self._watches += 1
            if self._watches > _MOST_WATCHES and self._watches % 100:
                return
            self._look_back()
        self._searched = max(self._searched, line.number)
        self._watch, self._steps = _WATCH, 0

    def _look_back(self) -> None:
        for line in islice(self.log.before(), _WATCH):
            if line.number <= self._searched:
                break
            if step := step_in(line):
                self._emit(step)

    def _close(self, stream: Stream) -> None:
        message = self._messages.pop(stream, None)
        if message is None:
            return
        event = message.event
        if message.native and not event.frames:
            event = replace(event, frames=intern_stack(message.native))
        if details.lists_tasks(event):
            event = details.with_tasks(event, "\n".join(message.message))
        self._emit(event)

    def _give_up(self, stream: Stream) -> None:
        if event := self._tracebacks.pop(stream).unfinished():
            self._emit(event)

    def _sweep(self, number: int) -> None:
        """Close the blocks whose streams have fallen silent."""
        crowd = len(self._tracebacks) + len(self._messages) + len(self._summaries)
        if number - self._swept < crowd:
            return
        self._swept = number
        limit = number - (_PATIENCE + 4 * crowd if crowd < _MOST_STREAMS else 0)
        for stream in [stream for stream, block in self._tracebacks.items() if block.heard < limit]:
            self._give_up(stream)
        for stream in [stream for stream, message in self._messages.items() if message.heard < limit]:
            self._close(stream)
        self._summaries = {stream: summary for stream, summary in self._summaries.items() if summary.heard >= limit}

    def _emit(self, event: Event) -> None:
        self.log.emit(event, (event.kind, event.topic, event.signal))
        if event.kind == "interrupt" and event.frames and "tangled" not in event.facts and event.witness == "self":
            thread = Thread("python", event.frames, event.source, name="MainThread")
            self.log.emit(StackDump(event.who, [thread], event.source, "KeyboardInterrupt"), "interrupted")


SCANNER = LogScanner
