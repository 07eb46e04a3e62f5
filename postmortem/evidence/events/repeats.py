"""Reports that only repeat another, or that mean something by being repeated."""

import re
from collections import defaultdict

from postmortem.model.events import GAVE_UP, TROUBLE, Event, Failure, Finished, Raised, Retry, Step, recast
from postmortem.model.reports import FailureTrait

_FEWEST_RETRIES = 3
_MOST_COMPARED = 200
_VARYING = re.compile(r"0x[0-9a-f]+|[\d.]+")
_NO_WORDS = re.compile(r"[\w.]+[: ]*")


def without_fragments(events: list[Event]) -> list[Event]:
    """Where tracebacks are mixed or cut, the beginning of a victim's message would read as an error of its own."""
    if not any(isinstance(event, Raised) for event in events):
        return events
    messages = list({_squeezed(event): None for event in events if isinstance(event, GAVE_UP)})[:_MOST_COMPARED]
    failures = (event for event in events if isinstance(event, Failure) and not _NO_WORDS.fullmatch(event.text))
    worded = {event.text.partition(":")[0] for event in failures}

    def is_fragment(event: Event) -> bool:
        if not isinstance(event, Raised) or event.trait:
            return False
        if event.interleaved and _NO_WORDS.fullmatch(event.text) and event.text.rstrip(": ") in worded:
            return True
        text = _squeezed(event)
        return any(message.startswith(text) for message in messages) and (event.interleaved or ":" in text)

    return [event for event in events if not is_fragment(event)]


def _squeezed(event: Event) -> str:
    return "".join(event.text.split())


def with_endless_retries(events: list[Event]) -> list[Event]:
    """A job that fails in the same way at every retry, and does nothing else to the end of its log, has failed."""
    retries: dict[tuple[str, str], list[Event]] = defaultdict(list)
    last_news: dict[str, int] = {}
    for event in events:
        if isinstance(event, Retry):
            retries[event.source.file, _VARYING.sub("", event.text)].append(event)
        elif isinstance(event, (*TROUBLE, Step, Finished)):
            last_news[event.source.file] = event.source.line or 0
    endless = {
        id(same[-1])
        for (file, _), same in retries.items()
        if len(same) >= _FEWEST_RETRIES and (same[-_FEWEST_RETRIES].source.line or 0) > last_news.get(file, 0)
    }
    return [_as_failure(event) if id(event) in endless else event for event in events]


def _as_failure(retry: Event) -> Raised:
    raised = re.search(r"[\w.]+(?:Error|Exception): .*", retry.text)
    text = raised[0] if raised else retry.text
    return recast(retry, Raised, text=text, lines=(retry.text,), level="", trait=FailureTrait.RETRIED)
