"""How pods ended, as `kubectl get` and `describe` print it: in columns, as text, as YAML or as JSON."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from postmortem.model.common import ProcessIds, Source
from postmortem.model.events import (
    Event,
    Exit,
    HostOom,
    Member,
    Terminated,
)
from postmortem.model.reports import (
    EndReason,
    FailureTrait,
    Reporter,
)
from postmortem.model.signals import ending
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.logs.rows import HOST, N
from postmortem.parsers.text.pipeline import scan
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner
from postmortem.parsers.text.stamps import parse_stamp

_REASONS: dict[str, FailureTrait | EndReason] = {
    "OOMKilled": FailureTrait.POD_OOM,
    "Evicted": EndReason.EVICTED,
    "EvictionByEvictionAPI": EndReason.EVICTED,
    "Preempted": EndReason.PREEMPTED,
    "Preempting": EndReason.PREEMPTED,
    "PreemptionByScheduler": EndReason.PREEMPTED,
    "NodeShutdown": EndReason.PREEMPTED,
    "NodeLost": EndReason.NODE_FAILURE,
    "DeletionByTaintManager": EndReason.NODE_FAILURE,
    "DeadlineExceeded": EndReason.TIME_LIMIT,
}
_MESSAGES: dict[str, FailureTrait | EndReason] = {
    "low on resource: memory": FailureTrait.EVICTED_MEMORY,
    "imminent node shutdown": EndReason.PREEMPTED,
}
_STARTS = ("kind: Pod", '"kind": "Pod"', "Namespace:", "describe pod", "Exit Code:", "exitCode")
_ROW = re.compile(rf"\s*(?:[a-z][\w-]{{0,62}} +)?(?:pod/)?(?P<pod>{HOST}) +{N}/{N} +(?P<reason>\w{{1,40}}) +{N}\b")
_COMMAND = re.compile(rf"describe pods?[ /](?:-n \S{{1,63}} )?(?P<pod>{HOST})")
_PAIR = re.compile(r"(?P<indent>[ -]{0,40})\"?(?P<key>[\w ./-]{1,80})\"?[:=] {0,40}\"?(?P<value>.{0,600}?)\"?,?$")
_PATIENCE = 300


class PodScanner(Scanner):
    triggers = (*_STARTS, *_REASONS, *_MESSAGES)

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._pod: str | None = None
        self._machine: str | None = None
        self._name_indent: int | None = None
        self._pending: Event | None = None
        self._until = 0

    def feed(self, line: Line) -> Follow | None:
        if row := _ROW.match(line.text):
            self._turn_to(row["pod"])
            self._note(line, _REASONS.get(row["reason"]))
        elif command := _COMMAND.search(line.text, 0, 300):
            self._turn_to(command["pod"])
        elif pair := _PAIR.match(line.text, 0, 800):
            self._take(line, len(pair["indent"]), pair["key"], pair["value"])
        if line.triggers and any(start in line.text for start in _STARTS):
            self._until = line.number + _PATIENCE
        return Follow.ALL if line.number < self._until else None

    def finish(self) -> None:
        self._flush()

    def _take(self, line: Line, indent: int, key: str, value: str) -> None:
        if key == "Namespace":
            names = (_PAIR.match(above.text) for above in islice(self.log.before(), 2))
            self._turn_to(next((name["value"] for name in names if name and name["key"] == "Name"), self._pod))
        elif key == "metadata":
            self._turn_to(None)
            self._name_indent = indent
        elif key == "name" and self._name_indent is not None and 0 < indent - self._name_indent <= 4:
            self._pod, self._name_indent = value[:100], None
        elif key == "RANK" and value.isdecimal() and len(value) < 8 and self._pod:
            self.log.emit(self._event(line, Member, pod_rank=int(value)), "pod")
        elif key in ("Node", "nodeName"):
            self._machine = value.partition("/")[0][:100]
        elif key in ("State", "Last State", "state", "lastState"):
            self._flush()
        elif key in ("Reason", "reason", "Status"):
            self._note(line, _REASONS.get(value))
        elif key in ("Message", "message"):
            self._note(line, next((meaning for words, meaning in _MESSAGES.items() if words in value), None))
        elif key in ("Exit Code", "exitCode") and value.isdecimal() and len(value) < 4 and int(value):
            if not self._pending:
                signal, status = ending(int(value))
                self._pending = self._event(line, Exit, signal=signal, status=status)
        elif key in ("Finished", "finishedAt") and self._pending and (time := parse_stamp(value)):
            self._pending = replace(self._pending, stamp=time, stamped=True)

    def _event(self, line: Line, kind: type[Event], **values: Any) -> Event:
        words = " ".join(line.text.split())[:300]
        text = f"pod {self._pod}: {words}" if self._pod and self._pod not in words else words
        return kind(
            ProcessIds(host=self._pod), line.source, text, lines=(words,), reporter=Reporter.KUBERNETES, **values
        )

    def _note(self, line: Line, why: FailureTrait | EndReason | None) -> None:
        """A reason replaces a bare exit code, and a message on memory replaces the reason `Evicted`."""
        known = self._pending
        if why is None or (known and known.variety is FailureTrait.EVICTED_MEMORY):
            return
        if known and not isinstance(known, Exit) and why is not FailureTrait.EVICTED_MEMORY:
            self._flush()
            known = None
        if isinstance(why, EndReason):
            event = self._event(line, Terminated, reason=why)
        else:
            event = self._event(line, HostOom, trait=why)
        self._pending = replace(event, stamp=known.stamp, stamped=known.stamped) if known else event

    def _turn_to(self, pod: str | None) -> None:
        self._flush()
        self._pod, self._machine = pod and pod[:100], None

    def _flush(self) -> None:
        if isinstance(self._pending, Terminated):
            self._pending = replace(self._pending, machine=self._machine)
        if self._pending:
            self.log.emit(self._pending, ("pod", type(self._pending).__name__))
        self._pending = None


def _is_minified(head: bytes) -> bool:
    return re.match(rb'\s*\{"(?:apiVersion": ?"v1"|kind": ?"(?:Pod|PodList|List)")', head) is not None


def _parse_minified(data: bytes, name: str) -> Iterator[Event]:
    """Each line may be a document, as `jq -c` writes them."""
    for number, line in enumerate(data.splitlines(), 1):
        document = json.loads(line) if line.strip() else {}
        for pod in document.get("items", [document]):
            indented = json.dumps({**pod, "kind": "Pod"}, indent=2, sort_keys=True).encode()
            events = (found for found in scan(io.BytesIO(indented), name, (PodScanner,)) if isinstance(found, Event))
            yield from (replace(event, source=Source(name, number)) for event in events)


SCANNER = PodScanner
DOCUMENT = DocumentFormat("kubectl's JSON", _is_minified, _parse_minified, max_bytes=16 << 20)
