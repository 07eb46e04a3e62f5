"""An actor or a task does not give what is awaited."""

from collections.abc import Callable

from postmortem.model.facts import Awaits, Doing, Scheduled, Unanswered, alike
from postmortem.model.faults import FaultKind
from postmortem.wording.activities import doing_and_where
from postmortem.wording.case import Case
from postmortem.wording.english import brief, sentence
from postmortem.wording.operations import op_title
from postmortem.wording.places import at
from postmortem.wording.requests import awaited, shortage


def _stuck(case: Case) -> str:
    return f"{sentence(case.are_doing(alike(case.facts(Doing))[0]))}."


def _dead_task(case: Case) -> str:
    doing = case.explanation.lead(Doing)
    dead = doing.on.dead if doing.on else None
    return (
        f"A task has died {at(doing.place)}, of {brief(dead.exception if dead else '')}, and nothing has retrieved "
        f"that. {sentence(case.are_doing([doing]))}."
    )


def _cycle(case: Case) -> str:
    if len(case.explanation.culprits) == 1 and len(set(case.explanation.chain[-2:])) == 1:
        return f"{case.subject} waits for itself, {at(case.explanation.place)}."
    return f"The waits of {case.who} go round in a cycle, which closes {at(case.explanation.place)}."


def _never_called(case: Case) -> str:
    return (
        f"{case.subject} never reached {op_title(case.explanation.op)}: "
        f"{case.verb('it is', 'they are')} idle, with no call to run."
    )


def _waits(case: Case) -> str:
    fact = case.explanation.lead(Awaits)
    return f"{sentence(case.owners([fact]))} waits for {awaited(case, fact)}, {at(case.explanation.place)}."


def _unschedulable(case: Case) -> str:
    unanswered = case.explanation.lead(Awaits).unanswered
    told = [shortage(fact, unanswered is Unanswered.PLACEMENT) for fact in case.facts(Scheduled)]
    waiter = sentence(case.owners(case.facts(Awaits)))
    return f"{told[0]} {waiter} waits for that, {at(case.explanation.place)}." if told else _waits(case)


def _unanswered(case: Case) -> str:
    if case.facts(Awaits):
        return _waits(case)
    return f"The job stands still. It may wait for any of {case.names(case.explanation.suspects)}; nothing shows which."


def _busy(case: Case) -> str:
    return f"{case.subject} {case.verb('is', 'are')} still at work: {doing_and_where(case.explanation.lead(Doing))}."


SENTENCES: dict[FaultKind, Callable[[Case], str]] = {
    **dict.fromkeys((FaultKind.STUCK_TASK, FaultKind.UNSET_EVENT, FaultKind.STARVED_TASK), _stuck),
    **dict.fromkeys((FaultKind.TASK_ON_IO, FaultKind.TASK_ON_LOCK), _stuck),
    FaultKind.BLOCKED_LOOP: lambda case: f"{_stuck(case)} That holds up every task of its event loop.",
    FaultKind.DEAD_TASK: _dead_task,
    FaultKind.WAIT_CYCLE: _cycle,
    FaultKind.LOCK_CYCLE: _cycle,
    FaultKind.NEVER_CALLED: _never_called,
    FaultKind.UNSCHEDULABLE: _unschedulable,
    FaultKind.UNANSWERED: _unanswered,
    FaultKind.BUSY_TASK: _busy,
    FaultKind.IDLE_SERVER: lambda _: "The server is idle: its processes wait for a request, and none for another.",
}
