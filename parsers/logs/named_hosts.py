"""The hosts at which the TPU runtime's messages point: those of Megascale's digest, and a slice's dead worker."""

import re

from postmortem.parsers.logs.rows import HOST

_LIST = re.compile(
    r"(?:The hosts?(?: that ha(?:ve|s) [\w ]{1,40})? are|Example hosts that have different HLO \w{1,20}"
    r"|Potential culprit workers): (.{1,2000}?)(?:\\n|$)"
)
_WORKER = re.compile(rf"(?:[\w.-]{{1,100}}/[\w.-]{{1,100}}[:@])?({HOST})")
"""A host, perhaps after `JOB/TASK:` and before a port or a core."""
_UNANSWERING = re.compile(rf"task with address ({HOST}):\d{{1,5}} missed")
_MOST_HOSTS = 64


def hosts_listed_in(text: str) -> tuple[str, ...]:
    """In a line of a digest."""
    if "host" not in text and "culprit" not in text:
        return ()
    entries = (entry for listed in _LIST.findall(text) for entry in listed.replace(",", " ").split())
    workers = (_WORKER.match(entry.lstrip("[")) for entry in entries)
    return tuple(dict.fromkeys(worker[1].rstrip(".") for worker in workers if worker))[:_MOST_HOSTS]


def hosts_named_in(text: str) -> tuple[str, ...]:
    """In the first line of a message."""
    return hosts_listed_in(text) or tuple(_UNANSWERING.findall(text))
