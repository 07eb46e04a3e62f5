"""The Python processes in a pasted `ps` or `top`."""

import re
from itertools import islice

from msgspec import Struct, field
from msgspec.structs import replace

from postmortem.model.common import ProcessIds, Source, merged
from postmortem.model.system import ProcessFacts, ProcessState, Task
from postmortem.parsers.headings import heading_above
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner, Stream

_MEANINGS = {
    **dict.fromkeys(("CMD", "COMMAND"), "command"),
    **dict.fromkeys(("STAT", "S"), "state"),
    **dict.fromkeys(("LWP", "SPID", "TID"), "tid"),
    "PID": "pid",
    "PPID": "parent",
    "RSS": "rss",
    "WCHAN": "channel",
}
_HEADING = re.compile(r"[A-Z%][A-Z%+/_-]{0,12}")
# `grep` drops the header, so the two commonest tables are known by their rows.
_HEADERLESS = (
    (
        "USER PID %CPU %MEM VSZ RSS TTY STAT START TIME COMMAND",
        r"\S+ \d+ [\d.]+ [\d.]+ \d+ \d+ \S+ [A-Za-z<+]+ \S+ \d+:\d\d ",
    ),
    ("UID PID PPID C STIME TTY TIME CMD", r"\S+ \d+ \d+ \d+ \S+ (?:\?|pts/\d+) [\d-]+:\d\d:\d\d "),
)
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_START = re.compile(rf"\b[A-Z][a-z]{{2}} {_MONTH} \d\d? \d\d:\d\d:\d\d \d{{4}}\b|\b{_MONTH} \d\d\b")
_NUMBER = re.compile(r"[0-9]{1,15}")
_STATE = re.compile(r"[RSDTtZXI][<NLsl+]{0,5}")
_OF_A_JOB = re.compile(r"\[?(?:\S{0,500}/)?(?:python|pt_|torchrun|deepspeed|accelerate|ray::)")
_OF_NO_JOB = re.compile(
    r"\S+ (?:-\w{1,3} ){0,3}(?:/usr/(?:s?bin|share|libexec)/(?!torchrun|deepspeed|accelerate)|/snap/|/lib/"
    r"|\S{0,500}(?:jupyter|tensorboard|wandb|postmortem|supervisord|pystack|nvitop|gpustat|vscode|gcloud))"
)
_MAX_ROWS = 20_000
_PATIENCE = 2


class _Table(Struct):
    columns: list[str]
    place: ProcessIds
    rows: dict[int, list[tuple[Source, dict[str, str]]]] = field(default_factory=dict)
    """By pid: one row, or one for each thread."""
    strays: int = 0


class PsScanner(Scanner):
    triggers = weak_triggers = (" CMD", "COMMAND", " STAT", " pts/", " ? ")

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._tables: dict[Stream, _Table] = {}
        self._held = 0
        self._last_line = 0

    def feed(self, line: Line) -> Follow | None:
        words = line.text[:2000].split()
        if "PID" in words and len(words) > 1 and all(map(_HEADING.fullmatch, words)):
            return None if self._lists_threads_as_processes(words) else self._begin(line, words)
        table = self._tables.get(line.stream)
        if table and self._take_row(table, words, line.source):
            return Follow.STREAM
        for header, row in _HEADERLESS:
            if re.match(row, " ".join(words)):
                self._begin(line, header.split())
                self._take_row(self._tables[line.stream], words, line.source)
                return Follow.STREAM
        if table and table.strays < _PATIENCE and not line.text.lstrip().startswith("$"):
            table.strays += 1
            return Follow.STREAM
        self.abandon(line.stream)
        return None

    def _lists_threads_as_processes(self, columns: list[str]) -> bool:
        """As `top -H` does."""
        return "TIME+" in columns and any(above.text.startswith("Threads:") for above in islice(self.log.before(), 7))

    def _begin(self, line: Line, columns: list[str]) -> Follow:
        self.abandon(line.stream)
        who = merged(line.who, heading_above(self.log, line, self._last_line))
        self._tables[line.stream] = _Table(columns, ProcessIds(host=who.host, node=who.node))
        self._last_line = line.number
        return Follow.STREAM

    def _take_row(self, table: _Table, words: list[str], source: Source) -> bool:
        if "STARTED" in table.columns:
            words = _START.sub("start", " ".join(words), count=1).split()
        cells = _cells(table.columns, words)
        if not _NUMBER.fullmatch(cells.get("pid", "")) or not _STATE.fullmatch(cells.get("state", "S")):
            return False
        table.strays, self._last_line = 0, source.line or 0
        command = cells.get("command")
        # A thread's row may show the thread's own name.
        if (
            int(cells["pid"]) in table.rows
            or not command
            or (_OF_A_JOB.match(command) and not _OF_NO_JOB.match(command))
        ):
            table.rows.setdefault(int(cells["pid"]), []).append((source, cells))
            self._held += 1
            if self._held > _MAX_ROWS:
                for each in self._tables.values():
                    self._hand_over(each)
        return True

    def abandon(self, stream: Stream) -> None:
        if table := self._tables.pop(stream, None):
            self._hand_over(table)

    def _hand_over(self, table: _Table) -> None:
        for pid, rows in table.rows.items():
            who = replace(table.place, pid=pid)
            source, cells = rows[0]
            self.log.emit(ProcessFacts(who, source, _number(cells, "parent"), _command(cells)), "ps")
            if state := _state(cells):
                rss = _number(cells, "rss")
                tasks = tuple(_task(pid, row) for _, row in rows) if {"tid", "channel"} & cells.keys() else ()
                self.log.emit(ProcessState(who, source, state, rss_bytes=rss and rss << 10, tasks=tasks), "ps state")
            self._held -= len(rows)
        table.rows.clear()


def _cells(columns: list[str], words: list[str]) -> dict[str, str]:
    """A row's values by meaning. Only the command may hold spaces, wherever it stands."""
    spare = len(words) - len(columns)
    wide = max((at for at, name in enumerate(columns) if _MEANINGS.get(name) == "command"), default=None)
    if spare < 0 or (spare and wide is None):
        return {}
    if wide is not None:
        words = [*words[:wide], " ".join(words[wide : wide + spare + 1]).lstrip("\\_| "), *words[wide + spare + 1 :]]
    return {_MEANINGS[name]: word for name, word in zip(columns, words, strict=True) if name in _MEANINGS}


def _number(cells: dict[str, str], meaning: str) -> int | None:
    return int(cells[meaning]) if _NUMBER.fullmatch(cells.get(meaning, "")) else None


def _command(cells: dict[str, str]) -> str | None:
    """None where only the program's name is shown."""
    command = cells.get("command", "")
    return command if " " in command and not command.endswith("<defunct>") else None


def _state(cells: dict[str, str]) -> str:
    return "Z" if cells.get("command", "").endswith("<defunct>") else cells.get("state", "")[:1]


def _task(pid: int, cells: dict[str, str]) -> Task:
    channel = cells.get("channel", "-")
    return Task(_number(cells, "tid") or pid, _state(cells), wait_channel=None if channel in "-?*0" else channel)


SCANNER = PsScanner
