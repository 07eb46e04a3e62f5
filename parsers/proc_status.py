"""`/proc/PID/status` as pasted: whole, or just the lines that `grep` left of it."""

import re

from msgspec import Struct, field
from msgspec.structs import replace

from postmortem.model.common import ProcessIds, Source, merged
from postmortem.model.system import ProcessFacts, ProcessState
from postmortem.parsers.headings import heading_above
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner, Stream

_PATH = r"(?:/proc/(?P<pid>[0-9]{1,10})/status:)?"
_STATE = re.compile(_PATH + r"State:\s{0,20}(?P<state>[RSDTtZXI]) \([a-z ]{1,20}\)")
_FIELD = re.compile(_PATH + r"(?P<name>[A-Za-z][\w()]{1,40}):(?P<value>.{0,400})")
_NUMBERS = re.compile(r"[0-9]{1,15}")
_WANTED = ("Tgid", "Pid", "PPid", "TracerPid", "NSpid", "VmRSS")
_BEFORE_STATE = ("Name:", "Umask:")


class _Status(Struct):
    who: ProcessIds
    source: Source
    state: str
    numbers: dict[str, int] = field(default_factory=dict)
    """The last of each field's."""


class ProcStatusScanner(Scanner):
    triggers = weak_triggers = tuple(
        f" ({state})" for state in ("running", "sleeping", "disk sleep", "stopped", "tracing stop", "zombie", "dead")
    )

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._open: dict[Stream, _Status] = {}
        self._last_line = 0

    def feed(self, line: Line) -> Follow | None:
        text = line.text.strip()
        status = self._open.get(line.stream)
        if state := _STATE.match(text):
            self.abandon(line.stream)
            told = ProcessIds(pid=int(state["pid"]) if state["pid"] else None)
            heading = heading_above(self.log, self._first_line(line), self._last_line)
            self._open[line.stream] = _Status(merged(merged(told, line.who), heading), line.source, state["state"])
        elif status and (found := _FIELD.match(text)) and found["name"] != "Name":
            if found["name"] in _WANTED and (numbers := _NUMBERS.findall(found["value"])):
                status.numbers.setdefault(found["name"], int(numbers[-1]))
        else:
            self.abandon(line.stream)
            return None
        self._last_line = line.number
        return Follow.STREAM

    def _first_line(self, line: Line) -> Line:
        for above, _ in zip(self.log.before(), _BEFORE_STATE, strict=False):
            if above.text.lstrip().startswith(_BEFORE_STATE):
                line = above
        return line

    def abandon(self, stream: Stream) -> None:
        status = self._open.pop(stream, None)
        if not status:
            return
        numbers = status.numbers
        pid = numbers.get("Tgid") or numbers.get("Pid") or status.who.pid
        if pid is None or numbers.get("Pid", pid) != pid:
            return
        who = replace(status.who, pid=pid)
        inner, rss = numbers.get("NSpid"), numbers.get("VmRSS")
        self.log.emit(
            ProcessFacts(who, status.source, numbers.get("PPid"), inner_pid=None if inner == pid else inner), "status"
        )
        tracer = numbers.get("TracerPid") or None
        self.log.emit(ProcessState(who, status.source, status.state, None, tracer, rss and rss << 10), "status state")


SCANNER = ProcStatusScanner
