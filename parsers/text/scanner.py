"""The interface of a format that stands among other text: a log message, a traceback, a pasted dump.

A module of this package offers a subclass of `Scanner` as `SCANNER`, and is then found without being listed anywhere.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from enum import Enum
from typing import ClassVar, Protocol

from msgspec import Struct

from postmortem.model.clock import Stamp
from postmortem.model.common import ProcessIds, Source
from postmortem.model.findings import Finding
from postmortem.parsers.text.stamps import parse_stamp

Stream = tuple[str, ...]
"""The prefixes that say who wrote a line, outermost first. Empty where it has none."""
Span = tuple[int, int]


class Line(Struct):
    """What one writer wrote at once. A line of the file holds several where it was redrawn or interleaved."""

    text: str
    """Without prefixes, colours and trailing space. It keeps its indentation, which a paste may have lost."""
    raw: str
    """The same with its prefixes."""
    source: Source
    who: ProcessIds
    """The writer, by the prefixes."""
    stream: Stream
    fields: Mapping[str, str]
    """What else the prefixes held: `level`, `place`, `logger`, `tid`, `device`, `program`, `repeated`."""
    stamp_texts: tuple[str, ...] = ()
    triggers: Collection[str] = ()
    """The triggers, of any scanner, that `raw` holds."""

    @property
    def number(self) -> int:
        return self.source.line or 0

    @property
    def stamps(self) -> list[Stamp]:
        """Outermost first: a collector's, then the writer's own."""
        return [stamp for stamp in map(parse_stamp, self.stamp_texts) if stamp]

    @property
    def time(self) -> Stamp | None:
        """The innermost stamp."""
        stamps = self.stamps
        return stamps[-1] if stamps else None

    def own_and_collectors_time(self) -> tuple[Stamp | None, float | None]:
        """The second only where it has both. Beside the journal's stamp, the kernel's own counts for nothing."""
        stamps = self.stamps
        if len(stamps) < 2 or (stamps[-1].clock == "boot" and "program" in self.fields):
            return stamps[0] if stamps else None, None
        return stamps[-1], stamps[0].seconds


class Follow(Enum):
    """Which lines a scanner wants next, besides those with its triggers."""

    STREAM = "the next line of this line's stream"
    ALL = "the next line, whoever wrote it"


class Log(Protocol):
    """The file that is being read, as a scanner sees it."""

    name: str
    verbatim: bool
    """Whether stacks are wanted as they were printed, too."""
    has_stacks: bool
    """Whether some scanner has found a stack dump in it so far."""

    def emit(self, finding: Finding, kind: Hashable = None) -> None:
        """Hand over a finding. Of a flood of one `kind` from one process, only the first and the last are kept."""

    def emit_all(self, findings: Iterable[Finding]) -> None:
        """Hand over findings of which no process has more than one, and whose number the scanner has bounded."""

    def before(self) -> Iterator[Line]:
        """The lines above the current one, nearest first, skipped or not; in `finish`, the file's last lines.

        It reaches back at least 16 KB. Each line costs as much as one that is fed, so take few.
        """

    def first_lines(self) -> Iterator[Line]:
        """The file's first few lines."""

    def last_time(self) -> Stamp | None:
        """The current line's time, or else that of the nearest line above it that is known to have one."""

    def take(self, lines: re.Pattern[bytes]) -> bytes:
        """Consume the whole lines that the pattern matches right below the current one. No scanner is fed them.

        This is a short cut only. It gives nothing where the current line has a prefix, or the match may not be whole.
        """

    def take_each(self, takes: Callable[[bytes, int], bool | None], below: re.Pattern[bytes]) -> None:
        """Offer the lines right below the current one, with their numbers, until one is refused. That one is fed.

        A line that is answered None goes as the next one does. What `below` matches goes with a line that is taken.
        This is a short cut only. It may stop at any line, and offers each as the file has it, less trailing space.
        """

    def line_of(self, data: bytes, number: int) -> Line:
        """For such a line, where it has one writer and is not wrapped in JSON."""

    def attribute(self, who: ProcessIds) -> None:
        """Take the lines below for those of `who`, as far as their own prefixes do not say otherwise."""

    def mute(self, trigger: str) -> None:
        """Stop looking for a trigger in this file, because it has proved to be part of the ordinary output."""


class Scanner:
    """One is made for each file in which one of its triggers occurs."""

    triggers: ClassVar[Collection[str]] = ()
    """Exact text, case and all, that the lines it wants hold and that ordinary training output does not."""
    weak_triggers: ClassVar[Collection[str]] = ()
    """Those of them that some jobs print all the time. One is muted once 1,000 lines in a row led to no following."""
    reads_ordinary_output: ClassVar[bool] = False
    """Whether it is fed progress bars as it follows, and is finished also for a text with no trigger and no stacks."""

    def __init__(self, log: Log) -> None:
        self.log = log

    @classmethod
    def telling_spans(cls, line: Line) -> list[Span] | None:
        """For a line that stands alone: where its text has the numbers that make it more than a repeat.

        None if it may be a part of something longer. Repeats are left out only among lines that stand alone.
        """
        return None

    def feed(self, line: Line) -> Follow | None:
        """Take a line that holds a trigger, or that was asked for. Each answer holds for one line."""
        raise NotImplementedError

    def abandon(self, stream: Stream) -> None:
        """The stream that it follows has been silent for a thousand lines or more, or the file has ended."""

    def finish(self) -> None:
        """The file has ended."""
