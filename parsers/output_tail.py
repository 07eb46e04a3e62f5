"""The last lines of a file that the job's output goes to.

They are only quoted. Where they begin is chance, and the file may hold earlier runs, so they are not read as a log.
"""

import re
from collections.abc import Iterator

from postmortem.activity.frames import Stack
from postmortem.knowledge import python
from postmortem.model.common import ProcessIds, Source
from postmortem.model.events import Event
from postmortem.model.findings import Finding
from postmortem.model.progress import DeadTask
from postmortem.model.system import OutputLine, OutputTail
from postmortem.parsers.checked import of_type
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.logs.match import with_own_rank
from postmortem.parsers.text.rearranged import scan_rearranged
from postmortem.schema import capture as stored

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_TRACEBACK = "Traceback (most recent call last)"


def _parse(data: bytes, name: str) -> Iterator[Finding]:
    record, source = stored.decode(stored.OutputRecord, data), Source(name)
    texts = [of_type(line, str) for line in record.lines]
    lines = tuple(OutputLine(text, with_own_rank(ProcessIds(), _COLOUR.sub("", text)).rank) for text in texts)
    writers = tuple(of_type(pid, int) for pid in record.writers)
    yield OutputTail(record.host, source, writers, lines, tuple(_dead_threads(texts, source)))


def _dead_threads(texts: list[str], source: Source) -> Iterator[DeadTask]:
    if any(_TRACEBACK in text for text in texts):
        notices = [number for number, text in enumerate(texts, 1) if python.UNRETRIEVED in text]
        for event in scan_rearranged((text.encode(errors="replace") for text in texts), [1], source.file):
            if isinstance(event, Event) and (_is_of_a_task(event.frames) or _follows(event, notices, texts)):
                yield DeadTask(event.text, event.frames, source)


def _follows(event: Event, notices: list[int], texts: list[str]) -> bool:
    """Whether it is the first traceback below asyncio's notice of a task that has died."""
    line = event.source.line or 0
    return bool(event.frames) and any(
        notice < line and sum(_TRACEBACK in text for text in texts[notice:line]) <= 1 for notice in notices
    )


def _is_of_a_task(frames: Stack) -> bool:
    """Of a thread, or of a child that `multiprocessing` started."""
    return bool(frames) and frames[-1].function.startswith(python.THREAD_START)


DOCUMENT = DocumentFormat(
    "the tail of the output", lambda head: stored.kind_of(head) == stored.OutputRecord.KIND, _parse
)
