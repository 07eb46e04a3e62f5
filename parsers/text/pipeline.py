"""Runs scanners over a text. Only the lines that one of them wants are ever looked at from Python."""

import re
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from typing import IO

from postmortem.model.clock import Stamp
from postmortem.model.common import Gap, ProcessIds, Source
from postmortem.model.findings import Finding
from postmortem.model.stacks import StackDump
from postmortem.parsers.text.budget import FindingBudget
from postmortem.parsers.text.chunks import Chunk, chunks
from postmortem.parsers.text.floods import Floods
from postmortem.parsers.text.lines import MAX_LINE, Splitter, is_progress_bar
from postmortem.parsers.text.scanner import Follow, Line, Scanner, Stream
from postmortem.parsers.text.split_lines import PLACEHOLDER
from postmortem.parsers.text.triggers import triggers_of

_LOOK_BACK_BYTES = 16 << 10
_LOOK_BACK_FOR_TIME = 12
_NEIGHBOURS = 6
_HEAD_BYTES = 4096
_FIRST_LINES = 12
_PATIENCE = 1000
_MAX_MISSES = 1000
_PLACEHOLDER = PLACEHOLDER.decode()
_PLACEHOLDERS = re.compile(rb"(?:%b\n){0,4096}" % PLACEHOLDER)


def scan(stream: IO[bytes], name: str, scanners: tuple[type[Scanner], ...], verbatim: bool = False) -> list[Finding]:
    """All that the scanners find in a stream of UTF-8, in the order of its lines."""
    return _Pipeline(name, scanners, verbatim).run(stream)


class _Window:
    """The current chunk, behind the last lines of the one before, and the reader's place in it."""

    def __init__(self) -> None:
        self.data = b""
        self.is_last = False
        self.start = 0
        """Of the current line."""
        self.end = 0
        """Of all that has been consumed."""
        self.number = 0
        """Of the current line."""
        self._line_feeds = 0

    def load(self, chunk: Chunk) -> None:
        reach = max(len(self.data) - _LOOK_BACK_BYTES, 0)
        tail = self.data[(reach and self.data.find(b"\n", reach) + 1) or reach :]
        self.data, self.is_last = tail + chunk.data, chunk.is_last
        self.start = self.end = len(tail)

    def consume(self, end: int) -> None:
        self._line_feeds += self.data.count(b"\n", self.end, end)
        self.end = end

    def skip_to_line_at(self, place: int) -> None:
        self.consume(self.data.rfind(b"\n", self.end, place) + 1 or self.end)

    def next_line(self) -> str:
        self.start, self.number = self.end, self._line_feeds + 1
        self.consume(self.data.find(b"\n", self.start) + 1 or len(self.data))
        return self.data[self.start : self.end - 1].decode(errors="replace")

    def consume_while(self, takes: Callable[[bytes, int], bool | None], below: re.Pattern[bytes]) -> None:
        data, start, number = self.data, self.end, self._line_feeds
        while (end := data.find(b"\n", start)) >= 0:
            answer = takes(data[start:end].rstrip(), number + 1)
            if answer is False:
                return
            start, number = end + 1, number + 1
            if answer:
                if block := below.match(data, start):
                    start, number = block.end(), number + block[0].count(b"\n")
                self.end, self._line_feeds = start, number

    def skip_placeholders(self) -> None:
        self.consume(_PLACEHOLDERS.match(self.data, self.end).end())  # type: ignore[union-attr]

    def above(self) -> Iterator[tuple[int, str]]:
        """The lines above the current one with their numbers, nearest first."""
        end, number = self.start, self.number - 1
        floor = max(end - 2 * _LOOK_BACK_BYTES, 0)
        while end > floor:
            start = self.data.rfind(b"\n", floor, end - 1) + 1 or floor
            text = self.data[start : end - 1].decode(errors="replace")
            if text == _PLACEHOLDER:
                words_end = floor + len(self.data[floor:start].rstrip(PLACEHOLDER + b"\n"))
                start = min(self.data.find(b"\n", words_end) + 1, start) if words_end > floor else floor
            else:
                yield max(number, 1), text
            number -= self.data.count(b"\n", start, end)
            end = start

    def around(self) -> Iterator[str]:
        yield from (text for _, text in islice(self.above(), _NEIGHBOURS))
        below = self.data[self.end : self.end + 4096].split(b"\n", _NEIGHBOURS)[:_NEIGHBOURS]
        yield from (text.decode(errors="replace") for text in below)


class _Pipeline:
    """The `Log` that scanners see."""

    def __init__(self, name: str, scanners: tuple[type[Scanner], ...], verbatim: bool) -> None:
        self.name = name
        self.verbatim = verbatim
        self.has_stacks = False
        self._kinds = scanners
        self._head = b""
        self._muted: frozenset[str] = frozenset()
        self._triggers = triggers_of(scanners, self._muted)
        self._scanners: dict[type[Scanner], Scanner] = {}
        self._broken: set[type[Scanner]] = set()
        self._followers: dict[Stream | None, list[type[Scanner]]] = {}
        """By the stream that they want; under None, those that want any line."""
        self._misses: dict[str, int] = {}
        self._heard: set[Stream] = set()
        self._patience = _PATIENCE
        self._window = _Window()
        self._splitter = Splitter(self._window.around)
        self._kept = FindingBudget(name)
        self._line: Line | None = None
        self._stamped: Line | None = None
        self._searched_for_time = 0
        self._told_of_long_line = False

    def run(self, stream: IO[bytes]) -> list[Finding]:
        window = self._window
        for chunk in Floods(lambda: self._triggers).thinned(chunks(stream, self._note_long_line)):
            self._head = self._head or chunk.data[:_HEAD_BYTES]
            window.load(chunk)
            self._read_window()
        window.next_line()
        self._line = None
        for followed in list(self._followers):
            self._abandon(followed)
        # Those that read ordinary output go last, so that they know whether the others have found stacks.
        for kind in sorted(self._kinds, key=lambda kind: kind.reads_ordinary_output):
            try:
                if kind in self._scanners or (kind.reads_ordinary_output and not self.has_stacks):
                    (self._scanners.get(kind) or kind(self)).finish()
            except Exception as error:
                self._note_failure(kind, error)
        # The scanners refer to this object, and with it to the chunk. Free that now, and not at some collection.
        self._scanners.clear()
        return self._kept.findings()

    def _read_window(self) -> None:
        window = self._window
        places, triggers = None, self._triggers
        while window.end < len(window.data):
            if not self._followers:
                places = triggers.places(window.data, window.end) if places is None else places
                index = bisect_left(places, window.end)
                if index == len(places):
                    window.consume(len(window.data))
                    return
                window.skip_to_line_at(places[index])
            text = window.next_line()
            if text == _PLACEHOLDER:
                window.skip_placeholders()
                continue
            for line in self._splitter.split(text, Source(self.name, window.number), self._triggers.within):
                self._feed(line)

    def _feed(self, line: Line) -> None:
        self._line = line
        if line.stamp_texts:
            self._stamped = line
        line.triggers = self._triggers.within(line.raw)
        # A progress bar interrupts no block.
        followed = line.triggers or not is_progress_bar(line.text)
        kinds = (
            self._followers.pop(line.stream, []) + self._followers.pop(None, []) if followed else self._pop_for_bar()
        )
        for trigger in line.triggers:
            kinds += self._triggers.owners[trigger]
        if len(line.raw) >= MAX_LINE and kinds:
            self._note_long_line()
        for kind in dict.fromkeys(kinds):
            try:
                scanner = self._scanners.get(kind) or self._scanners.setdefault(kind, kind(self))
                wish = scanner.feed(line)
            except Exception as error:
                self._note_failure(kind, error)
                continue
            if kind.weak_triggers:
                self._count_misses(kind, line, missed=not wish)
            if wish:
                self._followers.setdefault(line.stream if wish is Follow.STREAM else None, []).append(kind)
        if followed:
            self._heard.add(line.stream)
        self._patience -= 1
        if not self._patience:
            self._abandon_the_silent()

    def _pop_for_bar(self) -> list[type[Scanner]]:
        kinds = self._followers.pop(None, [])
        if rest := [kind for kind in kinds if not kind.reads_ordinary_output]:
            self._followers[None] = rest
        return [kind for kind in kinds if kind.reads_ordinary_output]

    def _count_misses(self, kind: type[Scanner], line: Line, missed: bool) -> None:
        for trigger in line.triggers:
            if trigger in kind.weak_triggers:
                self._misses[trigger] = self._misses.get(trigger, 0) + 1 if missed else 0
                if self._misses[trigger] >= _MAX_MISSES:
                    self.mute(trigger)

    def _abandon_the_silent(self) -> None:
        for stream in [stream for stream in self._followers if stream is not None and stream not in self._heard]:
            self._abandon(stream)
        self._heard.clear()
        self._patience = min(_PATIENCE + 20 * len(self._followers), 100 * _PATIENCE)

    def _abandon(self, stream: Stream | None) -> None:
        for kind in self._followers.pop(stream):
            try:
                if stream is not None:
                    self._scanners[kind].abandon(stream)
            except Exception as error:
                self._note_failure(kind, error)

    def _note_failure(self, kind: type[Scanner], error: Exception) -> None:
        """A fault in one scanner costs one line, and not the file."""
        if kind not in self._broken:
            self._broken.add(kind)
            why = f"postmortem's {kind.__name__} failed on it: {error!r:.200}"
            self.emit(Gap(f"Line {self._window.number} of {self.name}", why, "Please report this bug, with the line."))

    def _note_long_line(self) -> None:
        if not self._told_of_long_line:
            self._told_of_long_line = True
            why = f"it is longer than the limit of {MAX_LINE:,} characters, and was read in pieces"
            self.emit(Gap(f"A line of {self.name}", why, "If it holds several messages, put line breaks between them."))

    def emit(self, finding: Finding, kind: Hashable = None) -> None:
        self.has_stacks |= isinstance(finding, StackDump)
        self._kept.add(finding, kind)

    def emit_all(self, findings: Iterable[Finding]) -> None:
        self._kept.add_firsts(findings)

    def first_lines(self) -> Iterator[Line]:
        splitter = Splitter(tuple)
        for number, text in enumerate(self._head.decode(errors="replace").split("\n")[:-1][:_FIRST_LINES], 1):
            yield from splitter.split(text, Source(self.name, number), self._triggers.within)

    def before(self) -> Iterator[Line]:
        for number, text in self._window.above():
            yield from reversed(list(self._splitter.split(text, Source(self.name, number), self._triggers.within)))

    def last_time(self) -> Stamp | None:
        known = max(self._searched_for_time, self._stamped.number if self._stamped else 0)
        self._searched_for_time = self._window.number
        unseen = min(self._window.number - known - 1, _LOOK_BACK_FOR_TIME)
        if unseen > 0:
            self._stamped = next((line for line in islice(self.before(), unseen) if line.stamp_texts), self._stamped)
        return self._stamped.time if self._stamped else None

    def take(self, lines: re.Pattern[bytes]) -> bytes:
        line, window = self._line, self._window
        if not line or len(line.text) + 1 != window.end - window.start or self.verbatim:
            return b""
        found = lines.match(window.data, window.end)
        if not found or (found.end() == len(window.data) and not window.is_last):
            return b""
        window.consume(found.end())
        return found[0]

    def take_each(self, takes: Callable[[bytes, int], bool | None], below: re.Pattern[bytes]) -> None:
        line, window = self._line, self._window
        if line and len(line.raw) + 1 == window.end - window.start:
            window.consume_while(takes, below)

    def line_of(self, data: bytes, number: int) -> Line:
        return self._splitter.whole(data.decode(errors="replace"), Source(self.name, number))

    def attribute(self, who: ProcessIds) -> None:
        self._splitter.writer = who

    def mute(self, trigger: str) -> None:
        if trigger not in self._muted:
            self._muted |= {trigger}
            self._triggers = triggers_of(self._kinds, self._muted)
