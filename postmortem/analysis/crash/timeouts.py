"""A hang that only logs show. The ranks that report a timeout are the ones that arrived."""

from collections import Counter
from collections.abc import Callable

from postmortem.analysis.crash import absentees
from postmortem.analysis.crash.calls import call_of, calls_of, listed_calls, minority, sides
from postmortem.analysis.crash.story import Conclusion, Story, as_whos, ranks_of
from postmortem.analysis.crash.waits import MOST_SUSPECTS, Waits
from postmortem.analysis.crash.words import brief, claim, location, names, writers
from postmortem.analysis.wording import counted, sentence
from postmortem.model.diagnosis import Cause
from postmortem.model.events import Event

_PAIRWISE = ("SEND", "RECV", "COALESCED")
_STATED: dict[str, Cause] = {
    "data-stall": "data-stall",
    "mismatched-collective": "mismatched-collective",
    "missed-collective": "missed-collective",
}


def timed_out(story: Story) -> Conclusion | None:
    events = story.of("timeout") or story.of("standing") or [e for e in story.of("aborted") if "seq" in e.facts]
    if not events:
        return None
    works: dict[int, Event] = {}
    for event in events:
        if "op" in event.facts and event.who.rank is not None:
            works.setdefault(event.who.rank, event)
    groups = {event.facts["group"] for event in story.of("timeout", "aborted") if "group" in event.facts}
    renumbered = any(event.number("group_rank") != event.who.rank for event in works.values())
    waits = Waits(story, events, works, len(groups) <= 1 and not renumbered)
    return next(filter(None, (rule(waits) for rule in _RULES)))


def _stated_cause(waits: Waits) -> Conclusion | None:
    """Recognises a timeout that itself says what was waited for."""
    told = [event for event in waits.events if event.topic in _STATED]
    if not told:
        return None
    own = ranks_of(told) if told[0].topic == "data-stall" else set()
    culprits = own if 2 * len(own) <= waits.story.size or len(own) == 1 else set()
    summary = f"{sentence(writers(told))} gave up waiting: {brief(told[0].text)}"
    found = waits.conclude(_STATED[told[0].topic], "medium", summary, culprits)
    found.claims, found.location = claim(f"The runtime reports: {brief(told[0].text)}", told), location(told[0])
    return found


def _shutdown(waits: Waits) -> Conclusion | None:
    """Recognises a barrier at exit that some never reached."""
    told = sorted((e for e in waits.events if e.topic == "shutdown"), key=lambda event: "arrived" not in event.facts)
    others = [event for event in waits.events if event.topic != "shutdown"]
    if not told or any(waits.story.clock.precedes(event, told[0]) for event in others):
        return None
    event = told[0]
    expected = event.number("expected") or waits.story.size
    arrived, first = event.number("arrived") or expected - len(event.named), event.number("first")
    at_work = ranks_of(e for e in waits.story.of("stall") if e.topic == "rendezvous") & set(event.named)
    if first is None and arrived == 1 and at_work:
        first = min(set(range(expected)) - set(event.named), default=None)
    if arrived == 1 and first is not None and (expected > 2 or others or at_work):
        summary = f"Rank {first} alone reached the end and waited to shut down, while the others were still at work."
        return waits.conclude("early-exit", "medium", summary, {first})
    if others and not event.named:
        return None
    late = set(event.named) if 2 * arrived > expected else set()
    summary = (
        f"The job's work ended, but {names(as_whos(event.named), 'some process')} never reached the shutdown barrier."
    )
    found = waits.conclude("shutdown", "medium" if late else "low", summary, late)
    found.suspects = as_whos(set(event.named) - late)
    return found


def _different_calls(waits: Waits) -> Conclusion | None:
    """Recognises ranks that timed out in one collective, by its number, with different operations or sizes."""
    numbered = [work for work in waits.works.values() if "seq" in work.facts and work.facts["op"] not in _PAIRWISE]
    if not waits.one_group or not numbered:
        return None
    seq = Counter(work.facts["seq"] for work in numbered).most_common(1)[0][0]
    calls = calls_of({work.who.rank or 0: work for work in numbered if work.facts["seq"] == seq})
    if len(set(calls.values())) < 2:
        return None
    odd = minority(calls) if 2 * len(calls) > waits.story.size else set()
    summary = f"The ranks made different calls as collective #{seq}, and timed out: {sides(calls)}."
    departing = claim(
        f"{names(as_whos(odd))} made another call than most.", [waits.works[rank] for rank in sorted(odd)]
    )
    return waits.conclude("mismatched-collective", "high" if odd else "medium", summary, odd, *departing)


def _out_of_step(waits: Waits) -> Conclusion | None:
    """Recognises one rank that timed out at another number, in another call, than all the rest."""
    works = waits.works
    if (
        not waits.one_group
        or len(works) < max(waits.story.size, 3)
        or any(w.facts["op"] in _PAIRWISE for w in works.values())
    ):
        return None
    odd = minority({rank: work.facts.get("seq") for rank, work in works.items()})
    calls = calls_of(works)
    if len(odd) != 1 or minority(calls) != odd:
        return None
    work = works[min(odd)]
    summary = (
        f"Rank {min(odd)} timed out in {call_of(work)}, #{work.facts.get('seq')}, and all the others in {waits.title}."
    )
    return waits.conclude(
        "mismatched-collective",
        "low",
        summary,
        odd,
        *claim(f"Rank {min(odd)} timed out at another number than its peers.", [work]),
    )


def _all_arrived(waits: Waits) -> Conclusion | None:
    """Recognises a collective that every rank entered with the same size, and that still did not finish."""
    works, story = waits.works.values(), waits.story
    calls = {(work.facts.get("seq"), call_of(work)) for work in works}
    shaped = all("numel" in work.facts and "seq" in work.facts and work.facts["op"] not in _PAIRWISE for work in works)
    if not (waits.one_group and shaped and len(calls) == 1 and len(works) == story.size > 1):
        return None
    work = next(iter(works))
    gathered = "ALLGATHER" in work.facts["op"] and work.number("numel")
    members = (work.number("numel_out") or 0) // gathered if gathered else None
    if members not in (None, 0, 1, story.size) or not (story.size_is_known or members == story.size):
        return None
    summary = (
        f"All {counted(story.size, 'rank')} entered {waits.title} with the same size, and it did not finish. "
        "That points to the network or a device, not to the code."
    )
    return waits.conclude("fabric", "medium" if story.job.world_size else "low", summary, set())


def _undetermined(waits: Waits) -> Conclusion:
    story = waits.story
    heard = ranks_of(story.of("timeout"))
    quiet = [rank for rank in range(min(story.size, len(heard) + MOST_SUSPECTS + 1)) if rank not in heard]
    suspects = as_whos(quiet) if heard and len(quiet) <= MOST_SUSPECTS else []
    summary = f"{sentence(writers(waits.events))} timed out in {waits.title}, and so had arrived. "
    summary += f"The input does not show what {names(suspects)} did." if suspects else "Nothing shows who had not."
    if all(event.topic in ("stuck-watchdog", "stalled") for event in waits.events):
        summary = f"The job stood still until a watchdog gave up on {writers(waits.events, 'it')}. Nothing shows why."
    found = waits.conclude("undetermined", "low", summary, set())
    found.suspects = suspects
    return found


_RULES: tuple[Callable[[Waits], Conclusion | None], ...] = (
    _stated_cause,
    _shutdown,
    _different_calls,
    absentees.named_missing,
    absentees.behind,
    absentees.left_early,
    absentees.silent,
    _out_of_step,
    lambda waits: listed_calls(waits.story),
    _all_arrived,
    _undetermined,
)
