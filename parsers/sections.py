"""Pastes that show several logs in turn, each below `tail`'s `==> rank3.log <==` or the command that printed it."""

import re

from postmortem.model.common import NOBODY, ProcessIds, merged
from postmortem.parsers.headings import in_command
from postmortem.parsers.text.prefixes import RANK_IN_NAME
from postmortem.parsers.text.scanner import Follow, Line, Log, Scanner

_TAIL_HEADER = re.compile(r"==> (\S{1,300}) <==$")
_SHOWS_FILE = re.compile(r"\b(?:cat|tail|head|grep) [^|;&]*")
_SHOWS_POD = re.compile(
    r"\bkubectl (?:-n \S+ )?logs (?:-[nc] \S+ |-[pf] |--[\w-]+(?:=\S+)? )*(?:pod/)?([a-z0-9][\w.-]*)"
)
# The host of a prompt is only where the user sat. These commands show that of the host that they ran on.
_SHOWS_HOST = re.compile(r"\b(?:dmesg|journalctl)\b")
_RANK = re.compile(RANK_IN_NAME)
_MAX_LINES = 5000
"""Each line of a section is looked at, lest it be a prompt. A longer one was not pasted, and is nobody's after this."""


class SectionScanner(Scanner):
    weak_triggers = ("dmesg", "journalctl", "$ cat ", "$ tail ", "$ head ", "$ grep ", "$ ssh ")
    triggers = (*weak_triggers, " <==", "kubectl logs")

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._left = 0

    def feed(self, line: Line) -> Follow | None:
        text = line.text.strip()
        if header := _TAIL_HEADER.match(text):
            self._enter(ProcessIds(rank=_sole_rank(header[1])))
        elif (aimed := in_command(text)) is not None:
            self._enter(_shown_by(text, aimed))
        elif self._left == 1 or "```" in line.raw[:20]:
            self._enter(NOBODY)
        self._left = max(self._left - 1, 0)
        return Follow.ALL if self._left else None

    def _enter(self, who: ProcessIds) -> None:
        self.log.attribute(who)
        self._left = 0 if who == NOBODY else _MAX_LINES


def _shown_by(command: str, aimed: ProcessIds) -> ProcessIds:
    if pod := _SHOWS_POD.search(command):
        return ProcessIds(host=pod[1])
    files = _SHOWS_FILE.search(command)
    who = ProcessIds(rank=_sole_rank(files[0].split()[-1]) if files and _sole_rank(files[0]) is not None else None)
    return merged(who, ProcessIds(host=aimed.host, node=aimed.node)) if _SHOWS_HOST.search(command) else who


def _sole_rank(names: str) -> int | None:
    ranks = _RANK.findall(names)
    return int(ranks[0]) if len(ranks) == 1 and not re.search(r"[*?{\[]", names) else None


SCANNER = SectionScanner
