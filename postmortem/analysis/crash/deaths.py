"""A job that crashed: of a process's own failure, of the network, or of something that the input does not show."""

import re
from collections.abc import Sequence

from postmortem.analysis.crash import records
from postmortem.analysis.crash.blame import Blame, blame_for
from postmortem.analysis.crash.calls import minority, sides
from postmortem.analysis.crash.failures import first_failure, is_doubtful, own_failures, processes_of, sort_of
from postmortem.analysis.crash.kinds import is_bare_abort, is_kill
from postmortem.analysis.crash.story import Conclusion, Story, as_whos, ranks_of
from postmortem.analysis.crash.words import brief, claim, location, names, writers
from postmortem.analysis.wording import at, counted, sentence
from postmortem.model.diagnosis import Cause, Claim, Confidence
from postmortem.model.events import Event

_CAUSES: dict[str, Cause] = {
    "exception": "exception",
    "signal": "signal",
    "host-oom": "host-oom",
    "device-oom": "device-oom",
    "device-fault": "device-fault",
}
_FATES = {
    "host-oom": "ran out of host memory",
    "shared-memory": "ran out of shared memory",
    "loader-killed": "lost a DataLoader worker to SIGKILL, most likely for lack of host memory",
    "evicted-memory": "was evicted, as its node ran low on memory",
    "device-oom": "ran out of device memory",
    "device-fault": "met a fault of its device",
}
_OF_CALL = tuple(
    re.compile(rf"{name}=({form})")
    for name, form in (("OpType", r"[A-Z_\d]+(?![a-z])"), ("TensorShape", r"\[[^\]]*\]"), ("SequenceNumber", r"\d+"))
)


def failed_process(story: Story) -> Conclusion | None:
    """Recognises a failure that nothing before it accounts for."""
    own = own_failures(story)
    found = records.records_of(story)
    sure = [event for event in own if not is_doubtful(event) or event.kind != "exception" or event.topic]
    recorded = records.memory_kills(story, found, sure) or records.device_faults(story, found, sure)
    if recorded and not _comes_too_late(story, recorded[0], sure):
        explained = [e for e in sure if (is_kill(e) if recorded[0].kind == "host-oom" else e.kind != "signal")]
        explained += [e for e in own if recorded[0].who.pid and e.number("victim") == recorded[0].who.pid]
        return _death(story, recorded[0], recorded if ranks_of(recorded) else explained or recorded, own, recorded)
    own += records.tied(found, "signal", same_process=True)
    if not own and not story.trouble and not story.job.captures:
        own = [record.event for record in found if record.event.kind == "signal"][:1]
    if not own:
        return None
    first = first_failure(story, own)
    if _yields_to_others(story, first, found):
        return None
    if first.kind == "mismatch":
        return _mismatch(story, [event for event in own if event.kind == "mismatch"])
    alike = [event for event in own if sort_of(event) == sort_of(first)]
    if first.kind == "host-oom" and not ranks_of(alike):
        alike = [event for event in own if is_kill(event) and processes_of(event)] or alike
    return _death(story, first, alike, own, [])


def _comes_too_late(story: Story, record: Event, failures: Sequence[Event]) -> bool:
    """Whether the job had failed in another way before the kernel acted."""
    others = [*(e for e in failures if not is_kill(e) and record.kind == "host-oom"), *story.of("timeout")[:1]]
    return any((story.clock.between(other, record) or 0) > 2 and other.stamped for other in others[:100])


def _yields_to_others(story: Story, first: Event, found: list[records.Record]) -> bool:
    """Whether a failure of little weight stands beside a better explanation."""
    noticed = [e for e in (*story.events, *(record.event for record in found)) if e.kind == "terminated" and e.topic]
    reasoned = any(event.topic != "cancelled" for event in noticed)
    if is_kill(first) and first.kind == "signal":
        return any(event.topic not in ("cancelled", "time-limit") or event.witness == "host" for event in noticed)
    if any(event.topic == "node-failure" for event in noticed) and (
        is_bare_abort(first) or first.topic == "nccl-error"
    ):
        return True
    if not is_doubtful(first) or first.kind not in ("exception", "device-fault"):
        return False
    if first.topic == "nccl-error" or first.kind == "device-fault":
        return reasoned or bool(story.of("transport", "timeout", "startup"))
    if first.topic or (first.who.rank is not None and first.who.rank not in ranks_of(story.victims)):
        return reasoned
    done = bool(story.of("finished")) and not story.of("exit", "relay")
    return reasoned or done or bool(story.of("transport", "startup") or (story.of("timeout") and not first.frames))


def _fate(first: Event) -> str:
    if first.kind == "exception":
        return (
            f"raised {brief(first.text)}"
            if ": " in first.text or " " not in first.text
            else f"failed: {brief(first.text)}"
        )
    if first.kind != "signal":
        return _FATES.get(first.topic) or _FATES[first.kind]
    if is_kill(first):
        return "was killed by SIGKILL, and nothing in the input says by whom"
    worker = "lost a DataLoader worker to" if first.topic == "loader-crash" else "died of"
    return f"{worker} {first.signal}" + (f": {brief(first.text)}" if first.topic == "check-failed" else "")


def _death(story: Story, first: Event, alike: list[Event], own: list[Event], recorded: list[Event]) -> Conclusion:
    blame = blame_for(story, alike)
    cause = "terminated" if first.kind == "signal" and is_kill(first) else _CAUSES[first.kind]
    placed = sorted((first, *alike), key=lambda event: ("tangled" in event.facts, "stacks" not in event.facts))
    where = next(filter(None, map(location, placed)), None)
    if "tangled" in placed[0].facts and story.victims:
        where = None
    if blame.culprits:
        subject = names(blame.culprits)
    else:
        subject = counted(blame.failed, "process") if blame.failed > 1 else "a process"
    fate = _fate(first).replace("was ", "were ", blame.failed > 1).replace(" its ", " their ", blame.failed > 1)
    summary = f"{sentence(subject)} {fate.rstrip('.')}" + (f", {at(where)}." if where and not where.native else ".")
    summary += " They failed alike, so none is to blame." if blame.alike else _aftermath(story, blame)

    others = [e for e in own if sort_of(e) != sort_of(first) and not is_doubtful(e) and not is_bare_abort(e)]
    rivals = ranks_of(e for e in others if not story.clock.precedes(first, e)) - ranks_of(alike)
    told = [event for event in alike if event.witness != "host"]
    told.sort(key=lambda event: event is not first)
    claims = [
        *claim("The host's record has the reason.", recorded),
        *claim(f"The first failure is that of {writers(told, subject)}.", told),
        *claim("This tells the reason.", [] if recorded or first in told[:1] else [first]),
        *blame.claims,
        *_misleading_root(story, blame),
    ]
    guess = is_doubtful(first) or first.topic in ("loader-killed", "oom-counter") or cause == "terminated"
    doubts = guess + blame.inferred + bool(rivals and not recorded) + bool(recorded and not ranks_of(recorded))
    confidence: Confidence = "high" if not doubts else "medium" if doubts == 1 else "low"
    topic = "killed" if cause == "terminated" else first.signal if cause == "signal" else cause
    topics = [first.topic, topic or "", *(["all-alike"] if blame.alike and cause == "exception" else [])]
    suspects = as_whos(rivals if blame.culprits else () if blame.alike else ranks_of(alike))
    hosts = _hosts(story, [first, *alike], blame) if cause == "device-fault" and not blame.alike else []
    first_events = [*recorded, first, *alike]
    return Conclusion(
        "crash", cause, confidence, summary, first_events, blame.culprits, suspects, claims, topics, where, hosts
    )


def _aftermath(story: Story, blame: Blame) -> str:
    culprits = {who.rank for who in blame.culprits}
    victims = [event for event in story.victims if event.who.rank not in culprits or event.who.rank is None]
    if not victims:
        return ""
    return f" The errors of {names(as_whos(ranks_of(victims)), 'the others')} follow from that."


def _misleading_root(story: Story, blame: Blame) -> list[Claim]:
    culprits = {who.rank for who in blame.culprits} - {None}
    roots = [event for event in story.events if "root" in event.facts and event.who.rank not in culprits]
    text = f"torchrun's Root Cause, {writers(roots)}, is only the first exit that it noticed on its own host."
    return claim(text, roots) if culprits else []


def _hosts(story: Story, events: Sequence[Event], blame: Blame) -> list[str]:
    culprits = {who.rank for who in blame.culprits} - {None}
    known = [event.who.host for event in events]
    known += [rank.process.who.host for rank in story.job.ranks if rank.number in culprits]
    return sorted(set(filter(None, known)))


def _calls(events: Sequence[Event]) -> dict[int, str]:
    """What each rank called, by the first part in which the calls differ. A rank's own word on its call is the best."""
    told: dict[int, str] = {}
    for whose, what in (("peer", "theirs"), ("group_rank", "mine")):
        for event in events:
            rank = event.number(whose) if "global" in event.facts else event.who.rank if what == "mine" else None
            if rank is not None and what in event.facts:
                told[rank] = event.facts[what]
    for part in _OF_CALL:
        calls = {rank: found[1] for rank, text in told.items() if (found := part.search(text))}
        if len(set(calls.values())) > 1:
            return calls
    return {}


def _mismatch(story: Story, events: list[Event]) -> Conclusion:
    calls = _calls(events)
    odd = minority(calls) if 2 * len(calls) > story.size else set()
    summary = "The ranks made different collective calls, and the runtime raised at once"
    summary += f": {sides(calls)}." if calls else f": {brief(events[0].text)}"
    guilty = [event for event in events if event.who.rank in odd or not odd]
    where = next((location(event) for event in guilty if "tangled" not in event.facts), None)
    claims = claim("The runtime reports the mismatch.", guilty or events)
    topics = [events[0].topic, "mismatched-collective"]
    return Conclusion(
        "crash",
        "mismatched-collective",
        "high" if odd else "medium",
        summary,
        events,
        as_whos(odd),
        [],
        claims,
        topics,
        where,
    )


def broken_network(story: Story) -> Conclusion | None:
    """Recognises an error of the transport that came before any timeout."""
    waits = story.of("timeout")
    first_wait = story.first(waits) if waits else None
    errors = [event for event in story.of("transport") if not (first_wait and story.clock.precedes(first_wait, event))]
    errors.sort(key=lambda event: "vague" in event.facts)
    links = records.tied(records.records_of(story), "transport") if errors or waits else []
    if not (errors or links) or (not links and "vague" in errors[0].facts and story.sole_silent_rank() is not None):
        return None
    summary = f"The network failed first: {brief((errors or links)[0].text).rstrip('.')}. No rank is to blame."
    claims = [*claim(f"{writers(errors)} met an error of the transport.", errors), *claim("A link went down.", links)]
    vague = not links and "vague" in errors[0].facts
    hosts = sorted({event.who.host for event in links if event.who.host})
    topics = ["nccl-error"] if vague else ["transport"]
    return Conclusion(
        "crash", "fabric", "low" if vague else "medium", summary, errors or links, [], [], claims, topics, None, hosts
    )


def lost_peer(story: Story) -> Conclusion | None:
    """Recognises ranks that lost a peer whose own end the input does not show."""
    lost = story.of("lost-peer")
    naming = [event for event in lost if event.named]
    if not lost or (story.of("timeout", "startup") and not naming):
        return None
    left = [event for event in story.of("finished") if event.who.rank is not None]
    left = [event for event in left if event.who.rank not in ranks_of(story.victims)]
    silent = story.sole_silent_rank()
    if left and not naming and 2 * len(ranks_of(left)) <= story.size and ranks_of(lost):
        summary = f"{sentence(writers(left))} finished and left while {writers(lost)} still needed it in a collective."
        claims = [*claim(f"{writers(left)} ended in order.", left), *claim(f"{writers(lost)} lost a peer.", lost)]
        return Conclusion(
            "crash", "early-exit", "medium", summary, left, as_whos(ranks_of(left)), [], claims, ["early-exit"]
        )
    dead = as_whos(set(story.first(naming).named) if naming else ())
    suspects = as_whos([silent] if silent is not None and not dead else ())
    summary = f"{sentence(writers(lost))} lost {names(dead, 'a peer')}, whose own failure is not in the input."
    summary += f" {sentence(names(suspects))} alone reports nothing." if suspects else ""
    claims = claim("A peer went away.", naming or lost)
    return Conclusion("crash", "undetermined", "low", summary, [], dead, suspects, claims, ["lost-peer"])


def unexplained_exit(story: Story) -> Conclusion | None:
    """Recognises a launcher's report of a death, with no word of its reason."""
    events = [*story.of("exit", "relay", "aborted", "signal"), *(e for e in story.records if e.kind == "exit")]
    if not events:
        return None
    exits = [event for event in events if event.kind != "relay"]
    summary = "A process died, and the input does not say which or why."
    if ranks_of(exits):
        summary = f"{sentence(writers(exits))} failed, and the input does not say why, or whether another failed first."
    topics = [*(event.topic for event in events if event.kind == "relay"), "no-reason"]
    claims = claim("This is all that is told of the failure.", exits or events)
    return Conclusion("crash", "undetermined", "low", summary, [], [], as_whos(ranks_of(exits)), claims, topics)
