"""The lines in which NCCL's watchdog only says again what it has said. A large job's are read for its first ranks."""

import re

from postmortem.parsers.text.scanner import Line, Log, Stream

READ_IN_FULL = 256
"""How many timeouts."""

_CAUGHT = "Watchdog caught collective operation timeout"
_COUNTERS = "detected by watchdog at work"
_LAST_WORDS = "Some NCCL operations have failed or timed out"
_RETHROWN = "watchdog thread terminated with exception: "
_ORIGINALS = {
    _RETHROWN: {_CAUGHT, _LAST_WORDS},
    "we are taking the entire process down": {_LAST_WORDS},
    "Timeout at NCCL work": {_CAUGHT, _COUNTERS},
}
"""For each restatement, what its rank must have said above it."""
_WORDS = re.compile("|".join(map(re.escape, (*_ORIGINALS, _CAUGHT, _COUNTERS, _LAST_WORDS))))
_RANK = re.compile(r"Rank (\d{1,9})\] ")
_FRAMES = re.compile(rb"(?:frame #\d[^\n]*\n)+\n?")


class Restatements:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._said: dict[tuple[Stream, str], set[str]] = {}
        self._timeouts = 0
        self._last_taken = -1

    def takes(self, line: Line) -> bool:
        """Whether `line` is one, or begins the stack below one. To be asked of each line in turn."""
        is_large = self._timeouts > READ_IN_FULL
        if not line.triggers:
            is_of_last = is_large and line.number == self._last_taken + 1
            return is_of_last and line.text.startswith("Exception raised from") and bool(self._log.take(_FRAMES))
        rank = _RANK.search(line.text, 0, 200)
        found = _WORDS.search(line.text, rank.end(), 300) if rank else None
        if not (rank and found):
            return False
        words, said = found[0], self._said.setdefault((line.stream, rank[1]), set())
        if words not in _ORIGINALS:
            said.add(words)
            self._timeouts += words == _CAUGHT
            return False
        if not is_large or not _ORIGINALS[words] <= said or (words == _RETHROWN and _CAUGHT not in line.text):
            return False
        self._last_taken = line.number
        return True
