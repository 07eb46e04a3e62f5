"""Messages that run over several lines."""

from collections.abc import Callable

from msgspec import Struct, field
from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.model.events import (
    Aborted,
    BootClock,
    Crash,
    Event,
    Failure,
    Finished,
    Member,
    Raised,
    Remark,
    Resumed,
    Retry,
    Sigterm,
    Start,
    StartupFailure,
    Step,
    Wait,
)
from postmortem.model.reports import (
    FailureTrait,
    Reporter,
)
from postmortem.parsers.interning import intern_stack
from postmortem.parsers.logs import continuations, match
from postmortem.parsers.logs.named_hosts import hosts_listed_in, hosts_named_in
from postmortem.parsers.logs.rows import Row
from postmortem.parsers.text.scanner import Line, Stream

QUIET = (Member, Remark, BootClock, Resumed, Retry, Step, Start)
"""The kinds of event that are no trouble, and take one line."""
_TAIL = 12
"""For how many lines of its stream a message may go on."""
_MOST_NATIVE_FRAMES = 64
_MOST_DETAILS = 5
_NCCL_REASON = "Last error:"


class Message(Struct):
    """An event whose next lines may yet add to it."""

    event: Event
    heard: int
    message: list[str]
    native: list[Frame] = field(default_factory=list)
    tail: int = _TAIL
    below: list[str] = field(default_factory=list)
    is_over: bool = False

    def note_line_below(self, line: Line) -> None:
        """The message goes on until a line has a logger's prefix of its own, or is another process's warning."""
        self.is_over |= bool(line.fields.get("level")) != bool(self.event.level) or "Warning: " in line.text
        if not self.is_over and len(self.below) < _MOST_DETAILS and line.text.strip():
            self.below.append(match.clipped(line.text.strip()))


class Messages:
    """The latest message of each stream. It is emitted once no more can be added to it."""

    def __init__(self, emit: Callable[[Event], None]) -> None:
        self.open: dict[Stream, Message] = {}
        self._emit = emit
        self._latest: Stream = ()

    def begin(self, event: Event, line: Line) -> None:
        self.close(line.stream)
        if hosts := hosts_named_in(line.text[:4000]):
            event = replace(event, named_hosts=hosts)
        self.open[line.stream] = Message(event, line.number, [line.text[:4000]])
        self._latest = line.stream

    def take(self, line: Line) -> Message | None:
        """The open message of which `line` was a part, if any."""
        # Only the first line of a rank's message carries torch's prefix.
        stream = line.stream
        latest = self.open.get(self._latest)
        if latest and latest.heard >= line.number - 2 and self._latest[: len(stream)] == stream:
            stream = self._latest
        message = self.open.get(stream)
        if message is None:
            return None
        event = message.event
        if frame := continuations.native_frame_in(line.text):
            if len(message.native) < _MOST_NATIVE_FRAMES:
                message.native.append(frame)
        elif (
            continuations.lists_tasks(event) and continuations.continues_list(line.text) and len(message.message) < 1100
        ):
            message.message.append(line.text.strip())
        elif hosts := hosts_listed_in(line.text):
            lines = (*(event.lines or (event.text,)), match.clipped(line.text.strip()))[:_MOST_DETAILS]
            message.event = replace(event, named_hosts=event.named_hosts or hosts, lines=lines)
        elif not self._clarifies(message, line):
            message.note_line_below(line)
            message.tail -= 1
            if not message.tail:
                self.close(stream)
            return None
        message.heard = line.number
        return message

    def _clarifies(self, message: Message, line: Line) -> bool:
        """Take a line that says what a vague message, or an exception with no words, was about."""
        event, text = message.event, line.text.strip(" \t|")
        wordless = event.text.endswith(":") and isinstance(event, Raised | Crash)
        if not text or not (wordless or event.generic) or event.reporter is not Reporter.SELF or "level" in line.fields:
            return False
        found = match.read(text, line.triggers)
        if found is None:
            is_the_reason = wordless or message.below[-1:] == [_NCCL_REASON]
            if is_the_reason:
                lines = (*(event.lines or (event.text,)), match.clipped(text))
                message.event = replace(event, text=match.clipped(f"{event.text} {text}"), lines=lines)
                message.below.append(text)
            return is_the_reason
        if not _may_clarify(found.row):
            return False
        is_vague = found.row.event is Aborted or (found.row.generic and found.row.event in (Crash, Raised))
        if is_vague and _says_why(event, found.row):
            return True  # it says no more than the message did
        lines = (*(event.lines or (event.text,)), match.clipped(text))[-4:]
        message.event = next(match.understood(replace(event, text=match.clipped(text), lines=lines), found))
        message.message.append(text)
        return True

    def close(self, stream: Stream) -> None:
        message = self.open.pop(stream, None)
        if message is None:
            return
        event = message.event
        if message.below and isinstance(event, Failure | StartupFailure):
            event = replace(event, details=tuple(message.below))
        if message.native and not event.frames:
            event = replace(event, frames=intern_stack(message.native))
        if isinstance(event, Wait) and continuations.lists_tasks(event):
            event = continuations.with_tasks(event, "\n".join(message.message))
        self._emit(event)


def _says_why(event: Event, row: Row) -> bool:
    """Whether it says more than a vague row would, as a failed check does beside the banner that absl prints below."""
    return not isinstance(event, Aborted) and (row.generic or event.variety is FailureTrait.CHECK_FAILED)


def _may_clarify(row: Row) -> bool:
    """Whether a row tells a reason, and not another event, such as the signal that then ended the process."""
    if row.event is Crash:
        return row.implied.get("trait") is FailureTrait.CHECK_FAILED
    return row.reporter is Reporter.SELF and row.event not in (*QUIET, Finished, Sigterm)
