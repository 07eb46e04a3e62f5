"""A job that never started, and one whose last word is a warning that something takes long."""

import re
from collections import Counter

from postmortem.analysis.crash.story import Conclusion, Story, as_whos, ranks_of
from postmortem.analysis.crash.words import brief, claim, location, names, reported, writers
from postmortem.analysis.wording import sentence
from postmortem.model.diagnosis import Cause, Confidence, Outcome
from postmortem.model.events import Event

_MANY_COMPILES = 10
_LAST_WARNINGS = 50
_AT_ONCE = re.compile(r"(?i)^(?!.*time).*(?:refused|reset|closed|broken|not known|FullMesh|checked in|rank count)")


def never_started(story: Story) -> Conclusion | None:
    """Recognises a rendezvous that timed out, or that could not be reached."""
    events = story.of("startup")
    if not events or any(story.clock.precedes(event, events[0]) for event in story.of("timeout")[:20]):
        return None
    return _startup(story, sorted(events, key=lambda event: not (event.named or "arrived" in event.facts)))


def _startup(story: Story, events: list[Event]) -> Conclusion:
    first = events[0]
    missing = set(first.named)
    arrived, size = first.number("arrived"), first.number("world") or first.number("expected") or story.size
    came = ranks_of(events) | ranks_of(e for e in story.of("member") if e.topic == "joining")
    absent = set(range(size)) - came if came and size < 1 << 16 else set()
    if not missing and arrived == len(came) == size - 1:
        missing = absent
    summary = "The job never started: "
    summary += f"{arrived} of its {size} processes joined." if arrived and arrived < size else brief(first.text)
    summary += f" {sentence(names(as_whos(missing)))} did not come." if missing else ""
    outcome: Outcome = "crash" if all(_AT_ONCE.search(event.text) for event in events) else "hang"
    claims = reported(f"{writers(events)} came, or tried to, and reports", events)
    suspects = as_whos(absent - missing if len(absent) <= 64 else ())
    confidence: Confidence = "low" if first.kind != "startup" else "high" if arrived or missing else "medium"
    return Conclusion(
        outcome,
        "startup",
        confidence,
        summary,
        events,
        as_whos(missing),
        suspects,
        claims,
        ["logged-startup"],
        location(first),
    )


def _unretracted(story: Story, topic: str) -> list[Event]:
    warnings = [event for event in story.of("stall") if event.topic == topic]
    retractions = [
        event for event in story.of("resumed", "finished") if event.topic == topic or event.kind == "finished"
    ]
    last = {event.source.file: event.source.line or 0 for event in retractions}
    return [event for event in warnings if (event.source.line or 0) > last.get(event.source.file, 0)]


def _still_joining(story: Story) -> Conclusion | None:
    """Recognises a log that ends while Lightning or NCCL has begun to connect, and has not finished."""
    members = story.of("member")
    if story.of("step", "finished", "call", "timeout") or story.earlier or story.job.captures:
        return None
    joining = [event for event in members if event.topic == "joining"]
    if 0 in ranks_of(joining) and len(ranks_of(joining)) < story.size and all(e.topic != "joined" for e in members):
        summary = f"The job never started: {len(ranks_of(joining))} of its {story.size} processes began to join."
        claims = claim("These began to join, and the log never says that all had.", joining)
        return Conclusion("hang", "startup", "low", summary, [], claims=claims, topics=["logged-startup/Lightning"])
    done = {(event.who.host, event.who.pid) for event in members if event.facts.get("reason") == "COMPLETE"}
    begun = [event for event in members if event.topic == "connecting" or event.facts.get("reason") == "START"]
    if waiting := [event for event in begun if event.who.pid and (event.who.host, event.who.pid) not in done]:
        summary = f"The job never started: NCCL's set-up does not complete for {writers(waiting)}."
        claims = claim("They begin to connect, and no Init COMPLETE follows.", waiting)
        return Conclusion("hang", "startup", "low", summary, [], claims=claims, topics=["logged-startup", "transport"])
    return None


def _missing_to_the_end(story: Story, warnings: list[Event]) -> Conclusion | None:
    """Recognises warnings that say who is waited for. Where they differ, the ranks made different calls."""
    naming = [event for event in warnings if event.named][-_LAST_WARNINGS:]
    missing = set.intersection(*(set(event.named) for event in naming)) if naming else set()
    if not missing or len(missing) > max(story.size // 2, 1):
        return None
    summary = f"{sentence(names(as_whos(missing)))} never reached a collective in which the others wait."
    claims = reported("The runtime warns, and never takes it back", naming[::-1])
    topics = ["logged-missed-collective"]
    return Conclusion("hang", "missed-collective", "medium", summary, naming, as_whos(missing), [], claims, topics)


def _a_step_behind(story: Story, warnings: list[Event]) -> Conclusion | None:
    """Recognises the one rank that does not warn of a wait, and whose last step is lower than every other's."""
    last = {event.who.rank: event for event in story.of("step") if event.who.rank is not None and "step" in event.facts}
    waiting = ranks_of(warnings)
    if len(last) != story.size or len(late := last.keys() - waiting) != 1 or not waiting <= last.keys() or not waiting:
        return None
    step = last[min(late)]
    if any((last[rank].number("step") or 0) <= (step.number("step") or 0) for rank in waiting):
        return None
    summary = f"{sentence(writers([step]))} is a step behind, and all the others warn that they wait at a collective."
    claims = [*reported("Its last step", [step]), *reported("The runtime warns", warnings[::-1])]
    topics = ["logged-missed-collective"]
    return Conclusion("hang", "missed-collective", "low", summary, warnings, as_whos(late), [], claims, topics)


def standing_warning(story: Story) -> Conclusion | None:
    """Recognises a warning of a long wait, after which the job neither takes it back nor makes a step."""
    if alarms := _unretracted(story, "compiling"):
        summary = f"XLA was still compiling when the log ends, or the job was ended: {brief(alarms[-1].text)}"
        claims = claim("XLA warns of a slow compile, and no step follows.", alarms[::-1])
        return Conclusion("slow", "compiling", "medium", summary, alarms, claims=claims, topics=["slow-compile"])
    if waits := _unretracted(story, "startup"):
        return _startup(story, waits[::-1])
    if unfinished := _still_joining(story):
        return unfinished
    if waits := _unretracted(story, "rendezvous"):
        if missing := _missing_to_the_end(story, waits) or _a_step_behind(story, waits):
            return missing
        cause: Cause = "undetermined" if "reason" in waits[-1].facts else "missed-collective"
        summary = f"The last word of the job is that it waits at a collective: {brief(waits[-1].text)}"
        claims = claim("The runtime warns of it, and never takes that back.", waits[::-1])
        return Conclusion("hang", cause, "low", summary, waits, claims=claims, topics=["rendezvous"])
    return None


def recompiling(story: Story) -> Conclusion | None:
    """Recognises compiles that do not cease."""
    warnings = [event for event in story.of("stall") if event.topic == "recompiling"]
    compiles = [event for event in story.of("stall") if event.topic == "compile"]
    runs = [event for event in story.of("resumed") if event.topic == "compile"]
    if runs:
        # Each graph compiles once, so that only the latest of them tell.
        compiles = [event for event in compiles if not story.clock.precedes(event, runs[-min(len(runs), 4)])]
        many = len(compiles) >= 3 and len(runs) >= 4
    else:
        many = max(Counter(event.facts.get("name") for event in compiles).values(), default=0) >= _MANY_COMPILES
    if not (warnings or many):
        return None
    events = warnings or compiles
    summary = "The job compiles again and again, most likely because the shapes of its inputs change."
    claims = reported("The runtime reports", events[::-1])
    return Conclusion(
        "slow", "compiling", "medium" if many else "low", summary, [], claims=claims, topics=["compiling"]
    )
