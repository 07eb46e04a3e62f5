"""The calls that NCCL lists under `NCCL_DEBUG_SUBSYS=COLL`. Only each process's last few matter."""

import re
from collections import deque

from postmortem.model.common import ProcessIds
from postmortem.model.events import (
    Launch,
)
from postmortem.parsers.logs.rows import BIG, N
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner, Span

_CALL = re.compile(
    r"NCCL INFO (?P<op>AllReduce|AllGather|ReduceScatter|Broadcast|Reduce): opCount (?P<seq>[0-9a-f]{1,16}) "
    rf".{{0,80}}count (?P<numel>{BIG}) .{{0,100}}\[nranks=(?P<members>{N})\]"
)
_KEPT = 8


class CallScanner(Scanner):
    triggers = (": opCount ",)

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._calls: dict[tuple[ProcessIds, int], deque[Launch]] = {}

    @classmethod
    def telling_spans(cls, line: Line) -> list[Span] | None:
        found = _CALL.search(line.text, 0, 500)
        return [found.span("members")] if found else []

    def feed(self, line: Line) -> Follow | None:
        found = _CALL.search(line.text, 0, 500)
        if found and len(line.raw) < 1000:
            seq, numel, members = int(found["seq"], 16), int(found["numel"]), int(found["members"])
            launch = Launch(line.who, line.source, line.text, seq=seq, op=found["op"], numel=numel, members=members)
            self._calls.setdefault((line.who, members), deque(maxlen=_KEPT)).append(launch)
        return None

    def finish(self) -> None:
        """The largest communicator's first, since only those of the whole job can be compared."""
        for key in sorted(self._calls, key=lambda key: -key[1]):
            for place, launch in enumerate(self._calls[key]):
                self.log.emit(launch, (Launch, place))


SCANNER = CallScanner
