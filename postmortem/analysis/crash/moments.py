"""The timeline of a report, and the claims on what was set aside."""

import re
from collections.abc import Hashable
from typing import Literal

from postmortem.analysis.crash.kinds import TROUBLE
from postmortem.analysis.crash.story import Story
from postmortem.analysis.crash.words import reported, writers
from postmortem.model.diagnosis import Claim, Moment
from postmortem.model.events import Event

Role = Literal["earlier", "first", "consequence"]
_MOST: dict[Role, int] = {"earlier": 8, "first": 8, "consequence": 24}
_VARYING = re.compile(r"0x[0-9a-f]+|\d+")


def _folded(story: Story, events: list[Event], role: Role) -> list[Moment]:
    kinds: dict[Hashable, list[Event]] = {}
    for event in events:
        words = _VARYING.sub("", event.text[:60]) if event.kind == "exception" else ""
        kinds.setdefault((event.kind, event.topic, event.signal, event.witness, words), []).append(event)
    groups = [(story.first(alike), alike) for alike in kinds.values()]
    # Those with a stamp go in its order; the others keep their places.
    stamped = iter(sorted((group for group in groups if group[0].stamped), key=lambda g: story.clock.when(g[0]) or 0))
    groups = [next(stamped) if group[0].stamped else group for group in groups]
    groups = groups[-_MOST[role] :] if role == "earlier" else groups[: _MOST[role]]
    return [
        Moment(story.clock.show(first), writers(alike, ""), first.text, role, first.source, len(alike))
        for first, alike in groups
    ]


def timeline(story: Story, first: list[Event], *, ended: bool) -> tuple[Moment, ...]:
    """`ended`: whether the job's trouble is its end, or is something that it lived through."""
    chosen = {id(event): event for event in first}
    rest = [event for event in story.trouble if id(event) not in chosen]
    earlier = [e for e in (*story.records, *story.earlier) if e.kind in TROUBLE and id(e) not in chosen]
    if not ended:
        earlier, rest = [*earlier, *rest], []
    if not (chosen or rest or any(event.witness != "host" for event in earlier)):
        return ()
    earlier = [event for event in earlier if event.witness != "host" or event.kind not in ("exit", "sigterm")]
    return (
        *_folded(story, earlier, "earlier"),
        *_folded(story, list(chosen.values()), "first"),
        *_folded(story, rest, "consequence"),
    )


def set_aside(story: Story, first: list[Event]) -> list[Claim]:
    """What a reader might take for the cause, and why it is not."""
    used = {id(event) for event in first} | {event.who.pid for event in first}
    foreign = [
        event
        for event in story.records
        if event.kind in ("host-oom", "device-fault") and not {id(event), event.who.pid or 0} & used
        if event.who.pid or not any(other.kind == event.kind for other in first[:5])
    ]
    survived = [event for event in story.earlier if event.kind in TROUBLE and event.witness == "self"]
    return [
        *reported("Not the cause, as the job went on or began again after it", survived),
        *reported("Not the cause, as nothing ties it to this failure", foreign),
    ]
