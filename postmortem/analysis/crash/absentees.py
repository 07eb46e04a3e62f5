"""The rules that find who never came to a collective in which others timed out."""

from dataclasses import replace

from postmortem.analysis.crash import records, silence
from postmortem.analysis.crash.story import Conclusion, Story, as_whos, ranks_of
from postmortem.analysis.crash.waits import MOST_SUSPECTS, Waits
from postmortem.analysis.crash.words import brief, claim, names, reported, writers
from postmortem.analysis.wording import sentence
from postmortem.model.diagnosis import Cause, Confidence
from postmortem.model.events import Event


def named_missing(waits: Waits) -> Conclusion | None:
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


def behind(waits: Waits) -> Conclusion | None:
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
        found.suspects = as_whos(reporters | ranks)[:MOST_SUSPECTS]
        return found
    summary = f"{sentence(writers(late))} never entered {waits.title}, in which {names(as_whos(reporters))} timed out."
    text = f"The last collective that {writers(late)} entered is number {late[0].facts['enqueued']}."
    left = _leavers(story, ranks)
    cause: Cause = "early-exit" if ranks_of(left) == ranks else "missed-collective"
    return waits.conclude(
        cause, "high", summary, ranks, *claim(text, late), *claim(f"{writers(left)} had ended in order.", left)
    )


def left_early(waits: Waits) -> Conclusion | None:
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


def _came_late(waits: Waits) -> int | None:
    """The one rank that tells of its peers' timeout or finds them gone, but has none of its own."""
    story = waits.story
    heard = ranks_of(story.of("timeout"))
    if len(heard) != story.size - 1 or not (story.size_is_known or story.size >= 4):
        return None
    quiet = min(set(range(story.size)) - heard)
    told = [event for event in story.victims if event.who.rank == quiet]
    if told and story.job.world_size and all(event.kind == "lost-peer" and event.frames for event in told):
        return quiet
    groups = {event.facts["group"] for event in story.of("aborted") if "group" in event.facts}
    # Where its counters are of the group that timed out, they would have shown it to be behind.
    if told and all(event.kind == "standing" and event.facts.get("group") not in groups for event in told):
        return quiet if groups or not any("enqueued" in event.facts for event in told) else None
    return None


def silent(waits: Waits) -> Conclusion | None:
    """Recognises the one rank that reports no timeout, when all the others do."""
    story = waits.story
    silent = silence.sole_silent_rank(story)
    doubt = None if silent is None else silence.doubt_on_silence(story, silent)
    silent = _came_late(waits) if silent is None else silent
    if silent is None or not (waits.one_group or story.size_is_known):
        return None
    if doubt:
        summary = f"{sentence(writers(story.victims))} gave up waiting in {waits.title}. "
        summary += f"Rank {silent} alone reports nothing, but {doubt}."
        return replace(waits.conclude("undetermined", "low", summary, set()), suspects=as_whos([silent]))
    stalls = [e for e in records.tied(records.records_of(story), "stall", same_process=True) if e.who.rank == silent]
    summary = f"Rank {silent} never reached {waits.title}: every other rank gave up waiting, and it alone did not."
    steps = [event for event in story.of("step") if event.who.rank == silent][-1:]
    claims = [
        *claim(f"The kernel found rank {silent} blocked in an uninterruptible wait.", stalls),
        *claim(f"The last step that rank {silent} logged: {brief(steps[0].text)}" if steps else "", steps),
    ]
    confidence: Confidence = "medium" if story.job.world_size and story.size > 2 else "low"
    return waits.conclude("io-stall" if stalls else "missed-collective", confidence, summary, {silent}, *claims)
