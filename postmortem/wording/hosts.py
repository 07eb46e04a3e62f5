"""What a capture says of a host."""

import re

_MOMENTARY = re.compile(r", (?:load [^,]*|[^,]* (?:available|free|used|in use))(?=,|$)")


def steady(value: str) -> str:
    """`64 GiB` for "64 GiB, 12 GiB available": without the part in which hosts and runs differ by right."""
    return _MOMENTARY.sub("", value)
