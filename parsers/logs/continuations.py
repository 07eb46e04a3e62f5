"""The lines below a message that belong to it: native frames, and JAX's and Horovod's lists of who is missing."""

import re
from functools import lru_cache

from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.model.events import (
    Event,
    StartupFailure,
    Wait,
)
from postmortem.parsers.logs.rows import N
from postmortem.parsers.stack_dumps import native_frame

_NATIVE_FRAMES = tuple(
    re.compile(pattern)
    for pattern in (
        # absl and glog
        r"(?:PC: )?@ +(?:0x[0-9a-f]{1,16}|\(unknown\)) +(?:(?:\d{1,9}|\(unknown\)) +)?(?P<symbol>\S.*)",
        # c10::Error
        r"frame #\d{1,4}: (?P<symbol>.{1,1500}) \+ 0x[0-9a-f]{1,16} \(0x[0-9a-f]{1,16} in (?P<file>[^)]{1,500})\)",
        # torch's captured tracebacks, of C++ or of the failed collective
        r"#\d{1,4} (?P<symbol>.{1,1500}) from (?P<file>[^\s:]{1,500}):(?P<line>\d{1,9})$",
    )
)
_NATIVE_STARTS = ("PC: ", "@", "frame #", "#")
_LIST_START = re.compile(r"[Tt]imed out task names:|stopped sending heartbeats\):|(?:Missing|Stalled) ranks:")
_LISTED = re.compile(
    rf"(?:\s|\\n|,){{0,20}}(?:/job:\w{{1,40}}/replica:{N}/task:({N})|({N})(?:!?: \[.*|(?=$|\n|\\n|,)))"
)
_REACHED = re.compile(rf"tasks that reached the barrier: ({N})/({N})")
_FIRST = re.compile(rf"first task at the barrier: (?:/job:\w{{1,40}}/replica:{N}/task:)?({N})")
_OF_COORDINATION = re.compile(rf"# of tasks that|The first task at|(?:Some t|T)imed out task|/job:\w+/replica|{N}$")
_OF_HOROVOD = re.compile(rf"(?:Missing|Stalled) ranks:|{N}!?: \[")
_MOST_LISTED = 1024


def native_frame_in(text: str) -> Frame | None:
    text = text.lstrip()
    for pattern in _NATIVE_FRAMES if text.startswith(_NATIVE_STARTS) else ():
        if found := pattern.match(text, 0, 2000):
            return _frame(**found.groupdict())
    return None


@lru_cache(maxsize=4096)
def _frame(symbol: str, file: str | None = None, line: str = "0") -> Frame:
    if file and file.endswith(".py"):
        return Frame(symbol, file, int(line) or None)
    return native_frame("" if "unknown" in symbol[:10] else symbol, file, int(line) or None)


def lists_tasks(event: Event) -> bool:
    """Whether lines that name tasks may follow."""
    return isinstance(event, StartupFailure) or (isinstance(event, Wait) and event.lists_missing)


def continues_list(text: str) -> bool:
    return any(pattern.match(text.strip()) for pattern in (_OF_COORDINATION, _OF_HOROVOD))


def with_tasks(event: Wait, message: str) -> Wait:
    """`event`, with who came and who did not as the whole of its message tells."""
    named = list(event.missing)
    if reached := _REACHED.search(message):
        event = replace(event, arrived=int(reached[1]), expected=int(reached[2]))
    if first := _FIRST.search(message):
        event = replace(event, first=int(first[1]))
    start = _LIST_START.search(message)
    place = start.end() if start else len(message)
    while len(named) < _MOST_LISTED and (listed := _LISTED.match(message, place)):
        named.append(int(listed[1] or listed[2]))
        place = listed.end()
    return replace(event, missing=tuple(sorted(set(named))))
