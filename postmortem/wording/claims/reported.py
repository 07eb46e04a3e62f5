"""The claims that rest on a line of a log or of a host's record."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from postmortem.model.diagnosis import Claim
from postmortem.model.explanation import Point, Support
from postmortem.model.facts import Fact, Failed, Report
from postmortem.wording.case import Case
from postmortem.wording.english import brief, sentence
from postmortem.wording.places import quote_stack

_LONGEST = 320
_MOST_QUOTED = 4
_MOST_SEARCHED = 50

# `owners` are those whose facts they are, `about` those whom they show something of, and `message` is the first's.
_TEXTS = {
    Point.NAMED_MISSING: "The message of {owners} names {about} as missing.",
    Point.FIRST_FAILURE: "The first failure, of {owners}: {message}",
    Point.OTHER_FAILURE: "Nothing shows that this failure, of {owners}, came later: {message}",
    Point.FAILURES_REASON: "The reason given: {message}",
    Point.HOST_RECORD: "The host's record says: {message}",
    Point.ONLY_FAILED_CHILD: (
        "Its lines bear no rank, but {about} is the only process that the launcher saw fail by itself."
    ),
    Point.ALONE_AT_SHUTDOWN: "{about} alone went to shut down.",
    Point.ALL_OTHERS_GAVE_UP: "Every {noun} but {about} reports that it waited for a peer or lost one.",
    Point.ONLY_ONE_WITHOUT_STACK: "{about} is the only one of which there is no stack.",
    Point.MISLEADING_ROOT_CAUSE: (
        "torchrun's Root Cause, {owners}, is only the first exit that it noticed on its own host."
    ),
    Point.TIMED_OUT: "{owners} reported the timeout: {message}",
    Point.LOST_PEER: "{owners} lost a peer: {message}",
    Point.TRIED_TO_JOIN: "{owners} came, or tried to, and reports: {message}",
    Point.TRANSPORT_ERROR: "{owners} met an error of the transport.",
    Point.RUNTIME_REPORTS: "The runtime reports: {message}",
    Point.RUNTIME_WARNS: "The runtime says this, and no line that would settle it follows: {message}",
    Point.LAUNCHER_REPORTS: "All that is told of the failure: {message}",
    Point.SCHEDULER_REPORTS: "The scheduler says: {message}",
    Point.SIGNALLED: "{owners} got the signal: {message}",
    Point.INTERRUPTED: "It was interrupted: {message}",
    Point.ENDED_IN_ORDER: "{owners} ended in order: {message}",
    Point.NOT_LISTED: "torchrun lists all that failed or that it ended. It omits {about}, which so exited with 0.",
    Point.LAST_STEP: "The last step that {owners} logged: {message}",
    Point.LAST_LINE: "The last ordinary line of {owners}: {message}",
    Point.STILL_AT_WORK: "This bar had run for as long as the others waited: {message}",
    Point.THEN_ENDED: "Then it was ended: {message}",
    Point.UNKILLABLE: (
        "A process on {owners} could not be killed, which most often means a stuck driver or mount there: {message}"
    ),
    Point.OUTLIVED: "Not the cause, as the job went on or began again after it: {message}",
    Point.UNRELATED: "Not the cause, as nothing ties it to this failure: {message}",
}
_BEGINS_WITH_A_NAME = ("{owners}", "{about}")


def quote_facts(facts: Sequence[Fact]) -> tuple[str, ...]:
    """The first one's lines and stack; or where it has no stack, also the lines of others in the same file."""
    first = facts[0]
    same_file = (fact for fact in facts[:_MOST_SEARCHED] if fact.basis.source.file == first.basis.source.file)
    lines = tuple(dict.fromkeys(line for fact in same_file for line in fact.basis.lines if line))
    stack = quote_stack(first.stack) if isinstance(first, Report) else ()
    return (*lines[: 1 if stack else _MOST_QUOTED], *stack)


def _message(fact: Fact) -> str:
    """With the other exceptions of its chain, or the vaguer message that it clarifies."""
    text = fact.basis.text
    others = (
        [line for line in fact.basis.lines if line not in text and text not in line] if isinstance(fact, Failed) else []
    )
    return brief(text, _LONGEST) + "".join(f" With it: {brief(line)}" for line in others[-1:])


def _claim(case: Case, link: Support) -> Iterator[Claim]:
    first, template = link.facts[0], _TEXTS[link.point]
    names = {"owners": case.owners(link.facts), "about": case.names(link.about), "noun": case.noun}
    text = template.format(message=_message(first), **names)
    text = sentence(text) if template.startswith(_BEGINS_WITH_A_NAME) else text
    yield Claim(text, first.basis.source, quote_facts(link.facts))


CLAIMS: dict[Point, Callable[[Case, Support], Iterable[Claim]]] = dict.fromkeys(_TEXTS, _claim)
