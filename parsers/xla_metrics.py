"""torch_xla's metrics report, as `metrics_report()` and `short_metrics_report()` print it."""

import re

from postmortem.model.progress import Counters
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner, Stream

_NAME = re.compile(r"(?:^|\s)(Metric|Counter): (\S{1,200})$")
_VALUE = re.compile(r"\s*(TotalSamples|Value): (-?\d{1,18})")
_VALUE_OF = {"Metric": "TotalSamples", "Counter": "Value"}
_MOST_NAMES = 8192
_MOST_WRITERS = 4096


class MetricsScanner(Scanner):
    """Of each writer only the last report is kept: the earlier ones show that the job once moved, not that it does."""

    triggers = ("Metric: ", "Counter: ")

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._awaited: dict[Stream, tuple[str, str]] = {}
        self._reports: dict[Stream, tuple[Line, dict[str, int]]] = {}

    def feed(self, line: Line) -> Follow | None:
        label, name = self._awaited.pop(line.stream, ("", ""))
        if found := _NAME.search(line.text):
            self._awaited[line.stream] = _VALUE_OF[found[1]], found[2]
            return Follow.STREAM
        found = _VALUE.fullmatch(line.text)
        if found and found[1] == label and (line.stream in self._reports or len(self._reports) < _MOST_WRITERS):
            if line.stream not in self._reports or name in self._reports[line.stream][1]:
                self._reports[line.stream] = line, {}
            values = self._reports[line.stream][1]
            if len(values) < _MOST_NAMES:
                values[name] = int(found[2])
        return None

    def abandon(self, stream: Stream) -> None:
        self._awaited.pop(stream, None)

    def finish(self) -> None:
        for first, values in self._reports.values():
            self.log.emit(Counters(first.who, first.source, values, {}))


SCANNER = MetricsScanner
