"""What the scanners of stack dumps share: a dump in the making for each stream, and whose it is."""

import re
from typing import ClassVar

from msgspec.structs import replace

from postmortem.activity.frames import Frame, Stack
from postmortem.model.common import NOBODY, ProcessIds, merged
from postmortem.model.stacks import StackDump, Thread
from postmortem.parsers.headings import heading_above
from postmortem.parsers.interning import frame_bytes, intern_stack
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner, Stream

MAX_FRAMES = 2000
"""Of one thread. The rest of a deeper stack is left out."""

MAX_PID = 1 << 22

_MAX_THREADS = 20_000
_MAX_FRAMES_WITH_LOCALS = 200
_MAX_LOCALS = 200
_MAX_REPR = 200
_LOCAL = re.compile(r"([^\W\d]\w{0,200}|\.\d): (.*)")
_MAX_OPEN_BYTES = 48 << 20
_OF_MAIN_THREAD = frozenset({"main", "_start", "__libc_start_main", "Py_RunMain", "Py_BytesMain", "Py_Main"})
_SUFFIX = re.compile(r"(?: \[clone [\w.]{1,40}\]| const| volatile| &&?|@@?[\w.]{1,40}){1,6}$")


def native_frame(symbol: str, file: str | None = None, line: int | None = None) -> Frame:
    """A frame for a symbol as any tool demangles it: with or without its parameters, qualifiers and version."""
    symbol = symbol.strip()
    if suffix := _SUFFIX.search(symbol, max(len(symbol) - 120, 0)):
        symbol = symbol[: suffix.start()]
    if symbol.endswith(")") and not symbol.endswith("operator()"):
        symbol = symbol[: _opening(symbol)]
    unnamed = not symbol or symbol.startswith("0x") or symbol == "???"
    return Frame("??" if unnamed else symbol, file, line, native=True)


def _opening(symbol: str) -> int:
    """Where the parenthesis opens that closes at the end."""
    depth = 0
    for bracket in reversed(list(re.finditer(r"[()]", symbol))):
        depth += 1 if bracket[0] == ")" else -1
        if not depth:
            return bracket.start()
    return len(symbol)


def main_thread_in(threads: list[Thread]) -> Thread | None:
    """By its outermost native frames."""
    for thread in reversed(threads):
        if any(frame.native and frame.function in _OF_MAIN_THREAD for frame in thread.frames[-6:]):
            return thread
    return None


class Draft:
    """A dump that may yet get more threads."""

    def __init__(self, dump: StackDump) -> None:
        self.dump = dump
        self.thread: Thread | None = None
        """The one whose frames are being read."""
        self.frames: list[Frame] = []
        self.printed: list[str] = []
        self.locals: dict[int, dict[str, str]] = {}
        self.ids: set[int] = set()
        """Of its threads, in whichever way the tool tells them apart."""
        self.strays = 0
        """How many lines have passed since the last that belonged to it."""
        self.bytes = 0


class DumpScanner(Scanner):
    """A subclass reads the lines; this class keeps the drafts."""

    tool: ClassVar[str]
    outermost_first: ClassVar[bool] = False
    printed_by_the_job: ClassVar[bool] = False
    patience: ClassVar[int] = 6
    """How many blank or foreign lines may stand between two frames of a thread."""

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self.drafts: dict[Stream, Draft] = {}
        self.last_line = 0
        """The last that belonged to any of its dumps."""
        self._place = NOBODY
        self._printed: set[Stack] = set()
        self._open_bytes = 0

    def heading(self, line: Line) -> ProcessIds:
        return heading_above(self.log, line, self.last_line, strict=self.printed_by_the_job)

    def begin(self, line: Line, told: ProcessIds = NOBODY, heading: ProcessIds | None = None) -> Draft:
        """Start the stream's next dump. `told` is what the tool itself says of the process."""
        self.close(line.stream)
        heading = self.heading(line) if heading is None else heading
        if None not in (told.pid, heading.pid) and told.pid != heading.pid:
            heading = ProcessIds(host=heading.host, node=heading.node)
        place = ProcessIds(host=heading.host, node=heading.node)
        if place != NOBODY:
            # A heading that names only a host stands over all the dumps that follow it.
            self._place = place if heading.rank is None else NOBODY
        who = merged(merged(told, line.who), merged(heading, self._place))
        draft = self.drafts[line.stream] = Draft(StackDump(who, [], line.source, self.tool))
        self.last_line = line.number
        self._charge(draft, 2000)
        return draft

    def fresh(self, line: Line) -> Draft:
        """The stream's dump if it has no threads yet, or else a new one."""
        draft = self.drafts.get(line.stream)
        return draft if draft and not draft.thread and not draft.dump.threads else self.begin(line)

    def draft_for(self, line: Line, thread_id: int | None) -> Draft:
        """The dump that a thread belongs to: a new one if it is there already, or has a heading of its own."""
        draft = self.drafts.get(line.stream)
        if draft:
            self.end_thread(draft)
        heading = self.heading(line) if not draft or draft.dump.threads else NOBODY
        if not draft or thread_id in draft.ids or heading != NOBODY or self.is_complete(draft):
            draft = self.begin(line, heading=heading)
        if thread_id is not None:
            draft.ids.add(thread_id)
        return draft

    def is_complete(self, draft: Draft) -> bool:
        """Whether the thread that the tool prints last has been read."""
        return False

    def begin_thread(self, draft: Draft, thread: Thread) -> Follow:
        self.end_thread(draft)
        if len(draft.dump.threads) >= _MAX_THREADS:
            self._hand_over(draft)
        draft.thread = thread
        self._charge(draft, 400)
        return self.accept(draft, thread.source.line or 0)

    def add_frame(self, draft: Draft, frame: Frame, printed: str | None = None) -> None:
        if len(draft.frames) < MAX_FRAMES:
            draft.frames.append(frame)
            if printed and self.log.verbatim:
                draft.printed.append(printed)
            self._charge(draft, frame_bytes(frame))

    def take_local(self, draft: Draft, text: str) -> bool:
        """Take a line of the last frame's `Arguments:` or `Locals:`, if it is one."""
        index = len(draft.frames) - 1
        if text in ("Arguments:", "Locals:") and draft.frames:
            if len(draft.locals) < _MAX_FRAMES_WITH_LOCALS:
                draft.locals.setdefault(index, {})
            return True
        names = draft.locals.get(index)
        if names is None or not (local := _LOCAL.match(text)):
            return False
        if len(names) < _MAX_LOCALS:
            names[local[1]] = local[2][:_MAX_REPR]
            self._charge(draft, 200 + _MAX_REPR)
        return True

    def accept(self, draft: Draft, number: int) -> Follow:
        """Note that a line belonged to the dump."""
        draft.strays = 0
        self.last_line = number
        return Follow.STREAM

    def pass_over(self, draft: Draft | None) -> Follow | None:
        """Note that a line did not, and end the thread if too many such have passed."""
        if not draft or not draft.thread:
            return None
        draft.strays += 1
        if draft.strays <= self.patience:
            return Follow.STREAM
        self.end_thread(draft)
        return None

    def end_thread(self, draft: Draft) -> None:
        thread, draft.thread = draft.thread, None
        if not thread:
            return
        if draft.frames:
            thread.frames = intern_stack(reversed(draft.frames) if self.outermost_first else draft.frames)
        if draft.printed and thread.frames not in self._printed:
            self._printed.add(thread.frames)
            thread.printed = tuple(draft.printed)
        if draft.locals:
            last = len(draft.frames) - 1
            thread.locals = {last - at if self.outermost_first else at: names for at, names in draft.locals.items()}
        draft.frames, draft.printed, draft.locals = [], [], {}
        draft.dump.threads.append(thread)

    def close(self, stream: Stream) -> None:
        if draft := self.drafts.pop(stream, None):
            self.end_thread(draft)
            self._hand_over(draft)

    def finish(self) -> None:
        for stream in list(self.drafts):
            self.close(stream)

    def main_thread(self, draft: Draft) -> Thread | None:
        """The thread whose id is the pid."""
        return main_thread_in(draft.dump.threads)

    def _hand_over(self, draft: Draft) -> None:
        dump = draft.dump
        self._open_bytes -= draft.bytes
        draft.bytes = 0
        if not dump.threads:
            return
        if dump.who.pid is None and (main := self.main_thread(draft)):
            dump.who = replace(dump.who, pid=main.tid)
        self.log.emit(dump)
        draft.dump = StackDump(dump.who, [], dump.source, dump.tool, dump.command, dump.fatal_signal)
        draft.ids = set()

    def _charge(self, draft: Draft, size: int) -> None:
        """Count what the drafts hold, and close the oldest of them when that is too much."""
        draft.bytes += size
        self._open_bytes += size
        if self._open_bytes > _MAX_OPEN_BYTES:
            for stream, other in list(self.drafts.items())[: len(self.drafts) // 2 + 1]:
                if other is draft:
                    self._hand_over(draft)
                else:
                    self.close(stream)
