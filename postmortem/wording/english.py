"""Counts, ranges and spans of time, in words."""

from collections.abc import Iterable
from itertools import pairwise
from operator import sub

_BRIEF = 200


def plural(noun: str) -> str:
    return noun + ("es" if noun.endswith("s") else "s")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun if count == 1 else plural(noun)}"


def verb(count: int, singular: str, plural_form: str) -> str:
    return plural_form if count > 1 else singular


def sentence(text: str) -> str:
    """With a capital first, and the rest as it was."""
    return text[:1].upper() + text[1:]


def number_ranges(numbers: Iterable[int], most: int = 6) -> str:
    """Such as "0-4, 6-127"; past `most` runs, how many numbers are left."""
    ordered = sorted(set(numbers))
    starts = [at for at, step in enumerate(map(sub, ordered[1:], ordered), 1) if step != 1]
    runs = [(ordered[start], ordered[end - 1]) for start, end in pairwise([0, *starts, len(ordered)]) if ordered]
    shown = ", ".join(str(a) if a == b else f"{a}, {b}" if a + 1 == b else f"{a}-{b}" for a, b in runs[:most])
    rest = sum(last - first + 1 for first, last in runs[most:])
    return shown + (f" and {rest:,} more" if rest else "")


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.0f} h"


def brief(message: str, most: int = _BRIEF) -> str:
    """The first words of a job's message. No word is cut, since half a secret would not be recognised as one."""
    text = " ".join(message.replace("`", "'").split())
    return text if len(text) <= most else text[:most].rpartition(" ")[0] + " ..."
