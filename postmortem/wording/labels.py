"""The few words that stand beside a verdict, and those that must be true of several ranks at once."""

from collections.abc import Hashable, Iterable, Sequence

from postmortem.model.facts import Doing
from postmortem.model.faults import FaultKind
from postmortem.wording.activities import PHRASES, doing_phrase, thread_name
from postmortem.wording.case import Case

LABELS = {
    FaultKind.BREAKPOINT: "at a breakpoint",
    FaultKind.DEBUGGER: "held by a debugger",
    **dict.fromkeys((FaultKind.LONG_WORK, FaultKind.LONG_CALL, FaultKind.BUSY_TASK), "long work"),
    FaultKind.IDLE_SERVER: "idle",
}
"""For the kinds of fault of which their cause's usual words would not be true."""
_MIXED = "in different states"


def whose_line(case: Case) -> str:
    """Empty where the verdict's line is that of each culprit itself."""
    place, culprits = case.explanation.place, case.explanation.culprits
    doings = [doing for doing in case.facts(Doing) if doing.actor in culprits]
    there = [doing for doing in doings if doing.place == place]
    if place is None or not there:
        return ""
    first, blocker = there[0], there[0].on
    if blocker and blocker.location == place != first.location:
        part = thread_name(blocker.holder) if blocker.holder else "a dead task" if blocker.dead else "another thread"
        return f"{part} of {case.owners([first])}"
    return case.owners(there) if len(there) < len(doings) else ""


def broader_phrases(doing: Doing) -> tuple[str, ...]:
    """`in all_reduce #6`, `in all_reduce`, `in a collective`: for a rank in `all_reduce #6 of group 4`."""
    if doing.pending is None:
        return (PHRASES[doing.activity.act],)
    entry = doing.pending[1]
    numbered = () if entry.p2p else (f"in {entry.op} #{entry.seq} of its own group",)
    return *numbered, f"in {entry.op}", "waiting for peers"


def shared_phrase(phrases: Iterable[Sequence[str]]) -> str:
    """The most exact that each has. Each rank's phrases run from the exact to the vague."""
    first, *others = dict.fromkeys(map(tuple, phrases))
    shared = next((phrase for phrase in first if all(phrase in other for other in others)), _MIXED)
    return shared.replace("of its own group", "of their own groups")


def shared_doing(doings: Iterable[Doing]) -> str:
    distinct = {phrase_key(doing): doing for doing in doings}
    return shared_phrase((doing_phrase(doing), *broader_phrases(doing)) for doing in distinct.values())


def phrase_key(doing: Doing) -> Hashable:
    """Equal for two ranks only if their phrases are."""
    if doing.pending is None:
        return doing.activity
    group, entry = doing.pending
    return group.name, group.description, entry.op, entry.seq, entry.p2p
