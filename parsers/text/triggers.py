"""Looks for all the scanners' triggers at once."""

from ahocorasick_rs import AhoCorasick, BytesAhoCorasick, Implementation

from postmortem.parsers.interning import Memo
from postmortem.parsers.text.json_lines import spellings
from postmortem.parsers.text.scanner import Scanner


class Triggers:
    def __init__(self, scanners: tuple[type[Scanner], ...], muted: frozenset[str]) -> None:
        self.owners: dict[str, list[type[Scanner]]] = {}
        for scanner in scanners:
            for trigger in sorted(set(scanner.triggers) - muted):
                self.owners.setdefault(trigger, []).append(scanner)
        self.with_numbers = [trigger for trigger in self.owners if any(map(str.isdigit, trigger))]
        written = sorted({spelling.encode() for trigger in self.owners for spelling in spellings(trigger)})
        self._in_chunk = BytesAhoCorasick(written, implementation=Implementation.DFA)
        self._in_line = AhoCorasick(self.owners, store_patterns=True, implementation=Implementation.DFA)

    def places(self, data: bytes, start: int) -> list[int]:
        """Offsets from `start` on, rising, with at least one in each line that holds a trigger."""
        return [start + at for _, at, _ in self._in_chunk.find_matches_as_indexes(memoryview(data)[start:])]

    def within(self, text: str) -> list[str]:
        return self._in_line.find_matches_as_strings(text, overlapping=True)


_built: Memo[object, Triggers] = Memo(8)


def triggers_of(scanners: tuple[type[Scanner], ...], muted: frozenset[str]) -> Triggers:
    return _built.get((scanners, muted)) or _built.keep((scanners, muted), Triggers(scanners, muted))
