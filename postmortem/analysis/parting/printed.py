"""What the job's output shows of the way that a rank took."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from postmortem.analysis.parting.pair import Pair
from postmortem.model.facts import Doing
from postmortem.model.parting import Printout
from postmortem.model.statements import Statement

_STRING = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*)\1""")
_FILLED_IN = re.compile(r"\{[^{}]*\}|%[-.\d]*[a-z]|\\.|<hidden>")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_TELLING_LENGTH = 8
"""A message with fewer characters of its own could be found in any line."""
_RECENT_LINES = 10


class Sign(NamedTuple):
    was_taken: bool | None
    """Whether I took the branch more often than they did. None where the output does not tell."""
    printout: Printout | None = None


def sign_of(pair: Pair, statement: Statement) -> Sign:
    """By the messages in a branch's body."""
    mine, theirs = pair.mine.output, pair.theirs.output
    messages = list(_messages(pair, statement))
    if mine is None or not messages:
        return Sign(None)

    def matching(lines: tuple[str, ...]) -> list[str]:
        return [line for line in lines if any(all(piece in line for piece in pieces) for pieces in messages)]

    own, peers = matching(mine.own), matching(theirs.own if theirs else ())
    if own or peers:
        is_mine = len(own) > len(peers)
        return Sign(is_mine, Printout(own[-1], mine.source) if is_mine else None)
    unlabelled = matching(mine.shared)
    if len(unlabelled) % mine.writers:  # else every rank may have printed it
        return Sign(True, Printout(unlabelled[-1], mine.source, is_own=False))
    return Sign(None)


def _messages(pair: Pair, statement: Statement) -> Iterator[list[str]]:
    """Each string in its body, as the pieces between what is filled in."""
    lines = pair.job.code.get(statement.file, {})
    for text in (text for number, text in lines.items() if number in statement.body):
        for found in _STRING.finditer(text):
            pieces = [piece.strip() for piece in _FILLED_IN.split(found[2])]
            if sum(map(len, pieces)) >= _TELLING_LENGTH:
                yield pieces


def last_words(doing: Doing, peers: list[Doing]) -> Printout | None:
    """The last of its recent lines that is like none of its peers', numbers aside."""
    if doing.output is None:
        return None
    usual = {_NUMBER.sub("0", line) for peer in peers if peer.output for line in peer.output.own}
    unusual = (line for line in reversed(doing.output.own[-_RECENT_LINES:]) if _NUMBER.sub("0", line) not in usual)
    return next((Printout(line, doing.output.source) for line in unusual), None)
