"""NCCL RAS's status as text. It lists only communicators whose counts differ, and in each only the outliers."""

import re

from msgspec import Struct, field

from postmortem.model.common import Gap, Source
from postmortem.parsers.nccl_ras_counts import RasCommunicator, Silent, findings
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner

_TOTALS = re.compile(r"(?:\d{1,7}\s+){2}(?:(?:\d{1,7}\s+){2})?(\d{1,7})")
_GROUP_ROW = re.compile(r"(\d{1,7})\s+(\d{1,7})\s+(?:[\d-]{1,15}\s+){2}(\d{1,7})\s+\d{1,7}\s+[A-Z]+\s+[A-Z,]+")
_HEADING = re.compile(r"#(\d{1,7})-\d{1,7} \(([0-9a-f]{16})\) [A-Z]+")
_KIND = re.compile(r"Communicator ranks have different (\w+) operation counts")
_LAUNCHED = r"(?:launched up to operation (?P<count>\d{1,18})|not launched any operations)"
_SEVERAL = re.compile(rf"(?P<ranks>\d{{1,7}}) ranks have {_LAUNCHED}")
_RANK = re.compile(
    rf"Rank (?P<rank>\d{{1,7}})(?P<own> has {_LAUNCHED})?(?: has status \w+)? -- "
    r"(?:GPU .{1,40}? managed by process (?P<pid>\d{1,10}) on node (?P<node>\S+))?"
)
_MISSING = re.compile(r"The missing ranks?: ([\d, ]+)")
_PROCESS = re.compile(r"Process (\d{1,10}) on node (\S+) managing GPU")
_MOST_LINES_BETWEEN = 30
_MOST_RANKS = 1 << 17


class _Tally(Struct):
    """One kind of collective in one communicator."""

    listed: dict[int, int] = field(default_factory=dict)
    unlisted: dict[int, int] = field(default_factory=dict)
    """By count of launches: how many ranks have it and are not named."""
    current: int = 0


class RasScanner(Scanner):
    triggers = ("Job summary", "Communicators...", ") MISMATCH", ") INCOMPLETE")

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._reset()

    def _reset(self) -> None:
        self._job_size: int | None = None
        self._sizes: dict[int, int] = {}
        self._total = 0
        self._communicators: dict[str, tuple[RasCommunicator, dict[str, _Tally]]] = {}
        self._current: tuple[RasCommunicator, dict[str, _Tally]] | None = None
        self._tally: _Tally | None = None
        self._section = ""
        self._silent: Silent = {}
        self._silence_at = Source(self.log.name)
        self._unknown_lines = 0

    def feed(self, line: Line) -> Follow | None:
        text = " ".join(line.text.split())
        if text == "Job summary" or (text.startswith("Communicators...") and self._sizes):
            self._reset()  # of several answers, the last one counts
        known = self._take_overview(text, line) or self._take_detail(text)
        self._unknown_lines = 0 if known else self._unknown_lines + 1
        return Follow.STREAM if self._unknown_lines < _MOST_LINES_BETWEEN else None

    def _take_overview(self, text: str, line: Line) -> bool:
        if text in ("Job summary", "INCOMPLETE", "DEAD", "TIMEOUT") or text.startswith("Communicators..."):
            self._section, self._current, self._tally = text, None, None
        elif self._section == "Job summary" and (found := _TOTALS.fullmatch(text)):
            self._job_size = int(found[1])
        elif found := _GROUP_ROW.fullmatch(text):
            self._sizes[int(found[1])] = min(int(found[3]), _MOST_RANKS)
            self._total += int(found[2])
        elif found := _HEADING.fullmatch(text):
            communicator = RasCommunicator(found[2], line.source, self._sizes.get(int(found[1]), 0))
            self._current = self._communicators.setdefault(text.split()[0], (communicator, {}))
            self._section, self._tally = text.split()[-1], None
        elif self._section in ("INCOMPLETE", "DEAD") and (found := _PROCESS.match(text)):
            self._silent[found[2], int(found[1])] = self._section == "DEAD"
            self._silence_at = line.source
        else:
            return False
        return True

    def _take_detail(self, text: str) -> bool:
        if self._current is None:
            return False
        communicator, tallies = self._current
        if found := _KIND.fullmatch(text):
            self._tally = tallies[found[1]] = _Tally()
        elif self._tally and (found := _SEVERAL.fullmatch(text)):
            self._tally.current = int(found["count"] or 0)
            self._tally.unlisted[self._tally.current] = int(found["ranks"])
        elif found := _RANK.match(text):
            self._take_rank(communicator, found)
        elif found := _MISSING.fullmatch(text):
            communicator.missing.update(int(rank) for rank in re.findall(r"\d{1,7}", found[1]))
        else:
            return False
        return True

    def _take_rank(self, communicator: RasCommunicator, found: re.Match[str]) -> None:
        rank = int(found["rank"])
        if found["pid"]:
            communicator.places[rank] = found["node"], int(found["pid"])
        if self._section == "INCOMPLETE":
            communicator.missing.add(rank)
        elif self._tally and found["own"]:
            self._tally.listed[rank] = int(found["count"] or 0)
        elif self._tally and self._tally.unlisted.get(self._tally.current):
            self._tally.listed[rank] = self._tally.current
            self._tally.unlisted[self._tally.current] -= 1

    def finish(self) -> None:
        room = 4 * _MOST_RANKS
        communicators = []
        for communicator, tallies in self._communicators.values():
            room -= (communicator.size + 1) * (len(tallies) + 1)
            if room > 0:
                if tallies:
                    self._fill_in(communicator, tallies)
                communicators.append(communicator)
        for finding in findings(communicators, self._job_size, self._silent, self._silence_at, self._total):
            self.log.emit(finding)

    def _fill_in(self, communicator: RasCommunicator, tallies: dict[str, _Tally]) -> None:
        """The ranks that are not named all have one count, where just one is left and as many ranks have it."""
        if not communicator.size:
            first = next(iter(tallies.values()))
            communicator.size = min(len(first.listed) + sum(first.unlisted.values()), _MOST_RANKS)
        present = set(range(communicator.size)) - communicator.missing
        by_kind = {}
        for kind, tally in tallies.items():
            others = present - tally.listed.keys()
            left = [(count, ranks) for count, ranks in tally.unlisted.items() if ranks]
            inferred = dict.fromkeys(others, left[0][0]) if len(left) == 1 and left[0][1] == len(others) else {}
            by_kind[kind] = tally.listed | inferred
        known = present.intersection(*by_kind.values())
        communicator.counts = {rank: {kind: by_kind[kind][rank] for kind in by_kind} for rank in sorted(known)}
        if known != present or (communicator.size != self._job_size and not present <= communicator.places.keys()):
            why = f"their counts differ, but NCCL RAS's text names only some of them ({communicator.source})"
            remedy = "Give the output of `ncclras -f json`, or run `postmortem collect` on the job's hosts."
            self.log.emit(Gap(f"The ranks of communicator {communicator.name}", why, remedy), "ras")


SCANNER = RasScanner
