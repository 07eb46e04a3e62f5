"""A hang that only logs show. The ranks that report a timeout are the ones that arrived."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from postmortem.analysis.crash import records
from postmortem.analysis.crash.calls import call_of, calls_of, listed_calls, minority, sides
from postmortem.analysis.crash.story import Conclusion, Story, as_whos, ranks_of
from postmortem.analysis.crash.words import brief, claim, location, names, reported, writers
from postmortem.analysis.wording import counted, sentence
from postmortem.model.diagnosis import Cause, Claim, Confidence
from postmortem.model.events import Event

_PAIRWISE = ("SEND", "RECV", "COALESCED")
_STATED: dict[str, Cause] = {
    "data-stall": "data-stall",
    "mismatched-collective": "mismatched-collective",
    "missed-collective": "missed-collective",
}
_MOST_SUSPECTS = 64


@dataclass(slots=True)
class _Waits:
    story: Story
    events: list[Event]
    works: dict[int, Event]
    """By rank: the first collective in which it timed out, where the watchdog describes one."""
    one_group: bool
    """Whether all of those are of one group, whose ranks are the global ones."""

    @property
    def title(self) -> str:
        calls = Counter((work.facts["op"], work.facts.get("seq")) for work in self.works.values())
        op, seq = calls.most_common(1)[0][0] if calls else ("the collective", None)
        barrier = next((event.facts["barrier"] for event in self.events if "barrier" in event.facts), None)
        return f"barrier {barrier}" if barrier else f"{op} #{seq}" if seq else op

    def conclude(
        self, cause: Cause, confidence: Confidence, summary: str, culprits: set[int], *claims: Claim
    ) -> Conclusion:
        told = sorted(self.events, key=lambda event: "op" not in event.facts)
        arrived = claim(f"{writers(told)} timed out, and so had arrived.", told)
        where = (
            None
            if culprits
            else next(filter(None, (location(e) for e in told if e.frames and not e.frames[0].native)), None)
        )
        topics = [self.events[0].topic, f"logged-{cause}", cause]
        found = Conclusion("hang", cause, confidence, summary, self.events, as_whos(culprits), topics=topics)
        return replace(found, claims=[*claims, *arrived], location=where, meeting=self.title)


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
    waits = _Waits(story, events, works, len(groups) <= 1 and not renumbered)
    return next(filter(None, (rule(waits) for rule in _RULES)))


def _stated_cause(waits: _Waits) -> Conclusion | None:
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


def _shutdown(waits: _Waits) -> Conclusion | None:
    """Recognises a barrier at exit that some never reached."""
    told = sorted((e for e in waits.events if e.topic == "shutdown"), key=lambda event: "arrived" not in event.facts)
    others = [event for event in waits.events if event.topic != "shutdown"]
    if not told or any(waits.story.clock.precedes(event, told[0]) for event in others):
        return None
    event = told[0]
    expected = event.number("expected") or waits.story.size
    arrived, first = event.number("arrived") or expected - len(event.named), event.number("first")
    if arrived == 1 and first is not None and (expected > 2 or others):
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


def _different_calls(waits: _Waits) -> Conclusion | None:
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


def _named_missing(waits: _Waits) -> Conclusion | None:
    """Recognises a barrier or a store that names who did not come."""
    naming = [event for event in waits.events if event.named]
    missing = set(waits.story.first(naming).named) if naming else set()
    if naming and naming[0].topic == "first-call":
        missing -= ranks_of(waits.story.victims)
    if not missing or (naming[0].topic == "desync" and not waits.one_group):
        return None
    left = _leavers(waits.story, missing)
    summary = f"{sentence(names(as_whos(missing)))} never reached {waits.title}, and the others gave up waiting."
    claims = [
        *claim(f"The timeout's message names {names(as_whos(missing))} as missing.", naming),
        *claim(f"{writers(left)} had ended in order.", left),
    ]
    cause: Cause = "early-exit" if ranks_of(left) == missing else "missed-collective"
    # Where one alone came, it may as well be the one that went astray.
    alone = len(missing) > 1 and len(missing) >= waits.story.size - 1
    found = waits.conclude(cause, "low" if alone else "medium", summary, set() if alone else missing, *claims)
    found.suspects = as_whos(missing) if alone else []
    return found


def _leavers(story: Story, ranks: set[int]) -> list[Event]:
    """The signs that some of `ranks` ended in order, before the others gave up."""
    first = story.first(story.of("timeout") or story.victims)
    done = [
        event for event in story.of("finished") if event.who.rank in ranks and not story.clock.precedes(first, event)
    ]
    everyone_said_so = not ranks_of(story.of("finished")).isdisjoint(ranks_of(story.of("timeout")))
    return [event for event in done if event.topic == "exit-hook" or not everyone_said_so]


def _behind(waits: _Waits) -> Conclusion | None:
    """Recognises ranks whose own counters show that they never entered the collective."""
    story = waits.story
    stuck = [seq for event in waits.events if (seq := event.number("seq")) is not None]
    groups = {event.facts.get("group") for event in story.of("timeout", "aborted")} - {None}
    pending = [e for e in story.of("standing") if (e.number("enqueued") or 0) > (e.number("completed") or 0)]
    reporters = ranks_of(story.of("timeout") or pending)
    if not story.of("timeout"):
        stuck = [(event.number("completed") or 0) + 1 for event in pending]
    standing = [e for e in story.of("standing") if e.number("enqueued") is not None and e.who.rank not in reporters]
    # Those counters are the default group's, whichever group timed out.
    if not stuck or not groups <= {event.facts.get("group") for event in standing}:
        return None
    late = [event for event in standing if (event.number("enqueued") or 0) < min(stuck) and event.who.rank is not None]
    if not late:
        return None
    ranks = ranks_of(late)
    if len(ranks) > 1 and len(reporters) == 1 and len(ranks) + 1 >= story.size:
        summary = f"{sentence(names(as_whos(reporters)))} alone entered {waits.title}; no other rank made that call."
        found = waits.conclude(
            "missed-collective", "low", summary, set(), *claim(f"The counters of {writers(late)} are lower.", late)
        )
        found.suspects = as_whos(reporters | ranks)[:_MOST_SUSPECTS]
        return found
    summary = f"{sentence(writers(late))} never entered {waits.title}, in which {names(as_whos(reporters))} timed out."
    text = f"The last collective that {writers(late)} entered is number {late[0].facts['enqueued']}."
    left = _leavers(story, ranks)
    cause: Cause = "early-exit" if ranks_of(left) == ranks else "missed-collective"
    return waits.conclude(
        cause, "high", summary, ranks, *claim(text, late), *claim(f"{writers(left)} had ended in order.", left)
    )


def _left_early(waits: _Waits) -> Conclusion | None:
    story = waits.story
    reporters = ranks_of(story.of("timeout"))
    left = _leavers(story, ranks_of(story.of("finished")) - reporters)
    if not left or not reporters or len(ranks_of(left)) > max(len(reporters), story.size // 2):
        return None
    # A script may say on rank 0 alone that it is done, when all are.
    if ranks_of(left) == {0} and all(event.topic != "exit-hook" and event.witness == "self" for event in left):
        return None
    summary = f"{sentence(writers(left))} finished and left, "
    summary += f"while {writers(waits.events)} entered {waits.title} and timed out."
    claims = reported(f"{writers(left)} ended in order", left)
    return replace(waits.conclude("early-exit", "medium", summary, ranks_of(left), *claims), first=left)


def _only_signalled(waits: _Waits) -> int | None:
    """The one rank that tells of its peers' timeout, but has none of its own."""
    story = waits.story
    heard = ranks_of(story.of("timeout"))
    if len(heard) != story.size - 1 or not (story.size_is_known or story.size >= 4):
        return None
    quiet = min(set(range(story.size)) - heard)
    told = [event for event in story.victims if event.who.rank == quiet]
    groups = {event.facts["group"] for event in story.of("aborted") if "group" in event.facts}
    # Where its counters are of the group that timed out, they would have shown it to be behind.
    if told and all(event.kind == "standing" and event.facts.get("group") not in groups for event in told):
        return quiet if groups or not any("enqueued" in event.facts for event in told) else None
    return None


def _silent(waits: _Waits) -> Conclusion | None:
    """Recognises the one rank that reports no timeout, when all the others do."""
    story = waits.story
    silent = story.sole_silent_rank()
    silent = _only_signalled(waits) if silent is None else silent
    if silent is None or not waits.one_group:
        return None
    stalls = [e for e in records.tied(records.records_of(story), "stall", same_process=True) if e.who.rank == silent]
    summary = f"Rank {silent} never reached {waits.title}: every other rank gave up waiting, and it alone did not."
    steps = [event for event in story.of("step") if event.who.rank == silent][-1:]
    claims = [
        *claim(f"The kernel found rank {silent} blocked in an uninterruptible wait.", stalls),
        *claim(f"The last step that rank {silent} logged: {brief(steps[0].text)}" if steps else "", steps),
    ]
    confidence: Confidence = "medium" if story.job.world_size and story.size > 2 else "low"
    return waits.conclude("io-stall" if stalls else "missed-collective", confidence, summary, {silent}, *claims)


def _out_of_step(waits: _Waits) -> Conclusion | None:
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


def _all_arrived(waits: _Waits) -> Conclusion | None:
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


def _undetermined(waits: _Waits) -> Conclusion:
    story = waits.story
    heard = ranks_of(story.of("timeout"))
    quiet = [rank for rank in range(min(story.size, len(heard) + _MOST_SUSPECTS + 1)) if rank not in heard]
    suspects = as_whos(quiet) if heard and len(quiet) <= _MOST_SUSPECTS else []
    summary = f"{sentence(writers(waits.events))} timed out in {waits.title}, and so had arrived. "
    summary += f"The input does not show what {names(suspects)} did." if suspects else "Nothing shows who had not."
    if all(event.topic in ("stuck-watchdog", "stalled") for event in waits.events):
        summary = f"The job stood still until a watchdog gave up on {writers(waits.events, 'it')}. Nothing shows why."
    found = waits.conclude("undetermined", "low", summary, set())
    found.suspects = suspects
    return found


_RULES: tuple[Callable[[_Waits], Conclusion | None], ...] = (
    _stated_cause,
    _shutdown,
    _different_calls,
    _named_missing,
    _behind,
    _left_early,
    _silent,
    _out_of_step,
    lambda waits: listed_calls(waits.story),
    _all_arrived,
    _undetermined,
)
