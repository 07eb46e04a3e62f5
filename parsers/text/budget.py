"""Keeps the findings of one text within bounds, however many of its lines match. It drops repeats, and no process."""

from collections import Counter, deque
from collections.abc import Hashable, Iterable

from postmortem.activity.frames import Stack
from postmortem.model.common import Gap, ProcessIds
from postmortem.model.events import Event
from postmortem.model.findings import Finding
from postmortem.model.stacks import StackDump
from postmortem.parsers.interning import stack_bytes

MAX_BYTES = 80 << 20
"""For the findings of one file, by estimate. Past it, a process's first finding of each kind is still kept."""
MAX_BYTES_OF_FIRSTS = 4 << 30
AT_EACH_END = 50
"""How many findings of one kind and process are kept from the start of a file, and how many from its end."""

_FINDING_BYTES = 800
_THREAD_BYTES = 350
_RARE = 20
_RESERVE_BYTES = 16 << 20
_NOBODY = (ProcessIds(), None, None)


class FindingBudget:
    def __init__(self, name: str) -> None:
        self._name = name
        self._first: list[Finding] = []
        self._last: dict[Hashable, deque[tuple[Finding, int]]] = {}
        self._counts: Counter[Hashable] = Counter()
        self._stacks: dict[int, Stack] = {}
        self._bytes = 0
        self._lost = 0
        self._first_lost_line = 0
        self._has_lost_a_process = False

    def add(self, finding: Finding, kind: Hashable = None) -> None:
        sort, writer = kind or (finding.tool if isinstance(finding, StackDump) else type(finding)), _writer(finding)
        earlier = self._counts.get((sort, writer), 0)
        is_news = not earlier and writer != _NOBODY
        if self._bytes > (MAX_BYTES_OF_FIRSTS if is_news else MAX_BYTES) and not self._is_rare(sort):
            self._lost += 1
            self._first_lost_line = self._first_lost_line or _line_of(finding)
            self._has_lost_a_process |= is_news
            return
        self._counts[sort] += 1
        self._counts[sort, writer] = earlier + 1
        size = self._size(finding)
        self._bytes += size
        if kind is None or earlier < AT_EACH_END:
            self._first.append(finding)
            return
        last = self._last.setdefault((sort, writer), deque())
        last.append((finding, size))
        if len(last) > AT_EACH_END:
            self._bytes -= last.popleft()[1]

    def add_firsts(self, findings: Iterable[Finding]) -> None:
        self._first += findings

    def _is_rare(self, kind: Hashable) -> bool:
        """Whether a finding deserves the reserve, which keeps a flood from hiding the one line that matters."""
        return self._counts[kind] < _RARE and self._bytes < MAX_BYTES_OF_FIRSTS + _RESERVE_BYTES

    def _size(self, finding: Finding) -> int:
        if not isinstance(finding, StackDump):
            self._note_stack(getattr(finding, "frames", ()))
            return _FINDING_BYTES + len(getattr(finding, "text", None) or getattr(finding, "command", None) or "")
        size = _FINDING_BYTES + len(finding.command or "")
        for thread in finding.threads:
            size += _THREAD_BYTES
            if thread.locals:
                size += sum(300 + len(value) for names in thread.locals.values() for value in names.values())
            self._note_stack(thread.frames)
        return size

    def _note_stack(self, stack: Stack) -> None:
        """Equal stacks are one object, and count once."""
        if id(stack) not in self._stacks:
            self._stacks[id(stack)] = stack
            self._bytes += stack_bytes(stack)

    def findings(self) -> list[Finding]:
        """In the order of their lines."""
        found = [*self._first, *(finding for last in self._last.values() for finding, _ in last)]
        found.sort(key=_line_of)
        return [*found, self._gap()] if self._lost else found

    def _gap(self) -> Gap:
        why = f"it holds more than can be kept in {MAX_BYTES >> 20} MB, so {self._lost:,} repeats were left out"
        if self._has_lost_a_process:
            why = f"it holds more than can be kept in {MAX_BYTES_OF_FIRSTS >> 30} GB, so whole processes were left out"
        remedy = f"Cut it into parts with `split -l {self._first_lost_line // 2 + 1}`, and give their folder."
        return Gap(f"The later part of {self._name}", why, remedy)


def _writer(finding: Finding) -> Hashable:
    """Where lines have no prefix, the number within the message is all that tells their writers apart."""
    if isinstance(finding, Event):
        return finding.who, finding.placement.group, finding.placement.group_rank
    if isinstance(finding, StackDump) and finding.who.rank is None and finding.threads:
        # Containers repeat their pids, but not the addresses of their threads.
        return finding.who, finding.threads[0].pthread, None
    return getattr(finding, "who", ProcessIds()), None, None


def _line_of(finding: Finding) -> int:
    source = getattr(finding, "source", None)
    return (source and source.line) or 0
