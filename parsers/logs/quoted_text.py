"""Tells a message from a person who mentions it, and from code that handles it. An issue's text has all three."""

import re

from msgspec.structs import replace

from postmortem.parsers.logs.match import RowMatch
from postmortem.parsers.logs.messages import QUIET

_CODE = re.compile(
    r"\s*(?:(?:if|elif|except|raise|assert) |(?:print|log\w{0,4}\.\w{1,9}|warnings\.warn)\(|#{1,4} [A-Za-z])"
)
_SPOKEN = re.compile(
    r"(?<![\w/.-])(?:I(?:'m|'ve)?|We|[Mm]y|Our|[Mm]aybe|[Cc]ould it|[Ii]s (?:it|this)|[Ss]imilar to|[Rr]elated to) "
)
_QUOTED = re.compile(r"[a-z]{2} [`\"\u201c][^`\"\u201d]{0,80}$")
_MESSAGE = re.compile(r"\s*(?:[\w.]{1,200}(?:Error|Exception)\b|what\(\)|\[|[A-Z_]{4,30}:)")


def discounted(reading: RowMatch, text: str) -> RowMatch | None:
    """What is left of `reading`, given that its line has no prefix."""
    if reading.row.event in QUIET or _MESSAGE.match(text):
        return reading
    before = text[: min((text.find(words) for words in reading.row.triggers if words in text), default=0)]
    if _CODE.match(before) and not before.startswith("#"):
        return None
    if _CODE.match(before) or _SPOKEN.search(before) or _QUOTED.search(before[-100:]):
        return replace(reading, quoted=True)
    return reading
