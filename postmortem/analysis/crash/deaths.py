"""A job that crashed of a process's own failure."""

import re
from collections.abc import Sequence

from postmortem.analysis.crash import records
from postmortem.analysis.crash.advice import ADVICE
from postmortem.analysis.crash.blame import Blame, blame_for
from postmortem.analysis.crash.calls import raised_mismatch
from postmortem.analysis.crash.failures import first_failure, is_doubtful, own_failures, processes_of, sort_of
from postmortem.analysis.crash.kinds import is_bare_abort, is_kill
from postmortem.analysis.crash.story import Conclusion, Story, as_whos, ranks_of
from postmortem.analysis.crash.words import brief, claim, location, names, reported, writers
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
_RAISED = re.compile(r"[\w.<>]+(?::|$)")
_FATES = {
    "host-oom": "ran out of host memory",
    "shared-memory": "ran out of shared memory",
    "loader-killed": "lost a DataLoader worker to SIGKILL, most likely for lack of host memory",
    "evicted-memory": "was evicted, as its node ran low on memory",
    "device-oom": "ran out of device memory",
    "device-fault": "met a fault of its device",
}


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
    if not own and not story.job.captures and all(event.kind in ("relay", "sigterm") for event in story.trouble):
        own = [record.event for record in found if record.event.kind == "signal"][:1] if _may_be_unseen(story) else []
    if not own:
        return None
    first = first_failure(story, own)
    if _yields_to_others(story, first, found):
        return None
    if first.kind == "mismatch":
        return raised_mismatch(story, [event for event in own if event.kind == "mismatch"])
    alike = [event for event in own if sort_of(event) == sort_of(first)]
    if first.kind == "device-fault":
        # A core that halts stops its peers' programs too, and those say so in vaguer words.
        alike = [event for event in alike if "vague" not in event.facts] or alike
    if first.kind == "host-oom":
        # Slurm marks whichever task ends after a kill for memory, so that a task reported as killed before is the one.
        marked = next((event for event in alike if event.who.rank is not None), None)
        killed = [event for event in own if is_kill(event) and event.kind == "signal" and processes_of(event)]
        alike = [event for event in killed if marked is None or story.clock.precedes(event, marked)] or alike
    if (first.kind == "host-oom" or first.topic == "loader-crash") and not ranks_of(alike):
        # A loader's worker speaks with no rank, and its rank then finds it gone.
        alike = [event for event in own if event.topic == "loader-gone" and event.who.rank is not None] or alike
    return _death(story, first, alike, own, [])


def _may_be_unseen(story: Story) -> bool:
    """Whether a worker could have died of a signal that the log does not tell."""
    return not story.trouble or bool(story.of("relay"))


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
        return f"raised {brief(first.text)}" if _RAISED.match(first.text) else f"failed: {brief(first.text)}"
    if first.kind != "signal":
        return _FATES.get(first.topic) or _FATES[first.kind]
    if is_kill(first):
        return "was killed by SIGKILL, and nothing in the input says by whom"
    worker = "lost a DataLoader worker to" if first.topic == "loader-crash" else "died of"
    return f"{worker} {first.signal}" + (f": {brief(first.text)}" if first.topic == "check-failed" else "")


def _death(story: Story, first: Event, alike: list[Event], own: list[Event], recorded: list[Event]) -> Conclusion:
    blame = blame_for(story, alike)
    if is_bare_abort(first) and not story.victims and all(event.witness == "launcher" for event in alike):
        return _unexplained_abort(alike, blame)
    cause = "terminated" if first.kind == "signal" and is_kill(first) else _CAUSES[first.kind]
    placed = sorted((first, *alike), key=lambda event: ("tangled" in event.facts, "stacks" not in event.facts))
    where = next(filter(None, map(location, placed)), None)
    if "tangled" in placed[0].facts and story.victims:
        where = None
    if blame.culprits:
        subject = names(blame.culprits)
    else:
        subject = counted(blame.failed, "process") if blame.failed > 1 else "a process"
    fate = _fate(first)
    if max(blame.failed, len(blame.culprits)) > 1 and first.kind != "exception":
        fate = re.sub("^was", "were", fate).replace(" its ", " their ")
    summary = f"{sentence(subject)} {fate.rstrip('.')}" + (f", {at(where)}." if where and not where.native else ".")
    summary += " They failed alike, so none is to blame." if blame.alike else _aftermath(story, blame)

    others = [e for e in own if sort_of(e) != sort_of(first) and not is_doubtful(e) and not is_bare_abort(e)]
    rivals = ranks_of(e for e in others if not story.clock.precedes(first, e)) - ranks_of(alike)
    told = [event for event in alike if event.witness != "host"]
    told.sort(key=lambda event: event is not first)
    claims = [
        *reported("The host's record says", recorded),
        *reported(f"The first failure, of {writers(told, subject)}", told),
        *reported("The reason", [] if recorded or first in told[:1] else [first]),
        *blame.claims,
        *_misleading_root(story, blame),
    ]
    guess = is_doubtful(first) or first.topic in ("loader-killed", "oom-counter") or cause == "terminated"
    doubts = guess + blame.inferred + bool(rivals and not recorded) + bool(recorded and not ranks_of(recorded))
    confidence: Confidence = "high" if not doubts else "medium" if doubts == 1 else "low"
    topic = "killed" if cause == "terminated" else str(first.signal) if cause == "signal" else cause
    topic = "signal" if topic not in ADVICE else topic
    topics = [first.topic, topic, *(["all-alike"] if blame.alike and cause == "exception" else [])]
    suspects = as_whos(rivals if blame.culprits else () if blame.alike else ranks_of(alike))
    hosts = _hosts(story, [first, *alike], blame) if cause == "device-fault" and not blame.alike else []
    first_events = [*recorded, first, *alike]
    return Conclusion(
        "crash", cause, confidence, summary, first_events, blame.culprits, suspects, claims, topics, where, hosts
    )


def _unexplained_abort(events: list[Event], blame: Blame) -> Conclusion:
    """A watchdog aborts the ranks that wait, so that an abort with no word of its reason blames nobody."""
    summary = f"{sentence(writers(events))} died of SIGABRT, and the message that gave the reason is not in the input."
    summary += " A watchdog ends a rank so when it has waited for another."
    claims = reported("The launcher says", events)
    return Conclusion("crash", "signal", "low", summary, events, [], blame.culprits, claims, ["no-reason"])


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
