"""What is said where the evidence does not decide."""

from collections.abc import Callable

from postmortem.model.facts import (
    CoverageFlaw,
    Covered,
    Doing,
    Ended,
    GaveUp,
    InFlight,
    Printed,
    RunState,
    Stepped,
    Watched,
)
from postmortem.model.faults import FaultKind
from postmortem.wording.activities import activity_phrase
from postmortem.wording.case import Case
from postmortem.wording.english import brief, counted, duration, sentence, verb
from postmortem.wording.operations import op_title
from postmortem.wording.places import at
from postmortem.wording.steps import at_time, how_far

_FLAWS = {
    CoverageFlaw.ABORTED: "it was aborted, as a watchdog does to one that waits",
    CoverageFlaw.SIZE_UNKNOWN: "nothing shows how big the job is",
    CoverageFlaw.CUT_AT_START: "the log begins in the midst of the timeouts",
    CoverageFlaw.CUT_AT_END: "the log ends in the midst of the timeouts",
}


def _unexplained_wait(case: Case) -> str:
    explanation, timeouts = case.explanation, case.facts(GaveUp)
    if not explanation.victims:
        return f"The job stood still until a watchdog gave up on {case.owners(timeouts, 'it')}: {case.message}"
    count, goal = len(explanation.victims), op_title(explanation.op)
    waits = f"{counted(count, case.noun)} {verb(count, 'waits', 'wait')} in {goal}"
    if explanation.onset:
        waits = f"{sentence(case.names(explanation.victims))} timed out in {goal}, and so had arrived"
    for covered in case.facts(Covered):
        if covered.flaw:
            return f"{waits}. {sentence(case.owners([covered]))} alone reports nothing, but {_FLAWS[covered.flaw]}."
    if explanation.suspects:
        return f"{waits}. It may be for {case.names(explanation.suspects)}, but nothing proves who is at fault."
    return f"{waits}. Nothing that we saw sets one {case.noun} apart from the rest."


def _stuck_program(case: Case) -> str:
    queues = case.facts(InFlight)
    everyones = {graph for fact in queues[:1] for graph in fact.queue.graphs}
    everyones.intersection_update(*(fact.queue.graphs for fact in queues))
    if odd := [fact for fact in queues if not everyones.issuperset(fact.queue.candidates)]:
        return (
            f"All {counted(len(queues), case.noun)} last launched the same program, and their devices do not finish. "
            f"Before it, {case.owners(odd)} launched a graph that others lack. If that one is still in flight, it "
            "is the cause; if not, suspect a device or a link."
        )
    return (
        f"All {counted(len(case.explanation.victims), case.noun)} have launched the same program, and it does not "
        "finish. That points to a device or a link and not to the code, and the hosts cannot tell to which."
    )


def _no_movement(case: Case) -> str:
    doings = case.facts(Doing)
    most = f"{sentence(case.are_doing(doings))}." if doings else ""
    return f"No {case.noun} is seen to wait for another, and none to advance. {most}"


def _steps_ceased(case: Case) -> str:
    return (
        f"The job had logged its steps at a steady pace, and then none for {duration(case.explanation.seconds)}, until "
        "it was ended. That looks like a hang; no line says where."
    )


def _interrupted_in_wait(case: Case) -> str:
    activity = case.explanation.lead(Ended).activity
    doing = activity_phrase(activity) if activity else "waiting"
    return f"The job was {doing}, {at(case.explanation.place)}, when it was interrupted."


def _rival_hangs(case: Case) -> str:
    suspects = case.names(case.explanation.suspects, "")
    between = f" It does not decide between {suspects}." if suspects else ""
    return f"The job hangs, and the evidence fits more than one cause.{between}"


def _record_ends(case: Case) -> str:
    if case.explanation.lead(Watched).state is RunState.ENDED:
        return "The job was advancing until it ended, and nothing in the input says why it did."
    return "The job was advancing when its record was last written. It still runs, or was killed with its watcher."


def _log_stops(case: Case) -> str:
    steps, lines = case.facts(Stepped), case.facts(Printed)
    if not lines:
        return f"The job was advancing when the log ends, at {how_far(steps[0])}. It shows no failure and no end."
    came_to = "".join(f" The job had come to {how_far(step)}." for step in steps)
    last_line = f'"{brief(lines[0].basis.text)}"{at_time(lines[0].basis.time)}'
    return f"The log shows no failure and no end.{came_to} Its last line is {last_line}."


SENTENCES: dict[FaultKind, Callable[[Case], str]] = {
    FaultKind.UNEXPLAINED_WAIT: _unexplained_wait,
    FaultKind.STUCK_PROGRAM: _stuck_program,
    FaultKind.STANDSTILL: _no_movement,
    FaultKind.NO_MOVEMENT: _no_movement,
    FaultKind.STEPS_CEASED: _steps_ceased,
    FaultKind.INTERRUPTED_IN_WAIT: _interrupted_in_wait,
    FaultKind.WARNED_OF_WAIT: lambda case: f"The job's last word is that it waits for its peers: {case.message}",
    FaultKind.RIVAL_HANGS: _rival_hangs,
    FaultKind.LAUNCHER_INTERRUPTED: lambda _: (
        "The job was interrupted, but the traceback is its launcher's, which always waits. It decides nothing."
    ),
    FaultKind.LOG_STOPS: _log_stops,
    FaultKind.RECORD_ENDS: _record_ends,
    FaultKind.NOTHING_RECOGNISED: lambda case: f"The input shows neither a failure nor what any {case.noun} is doing.",
}
