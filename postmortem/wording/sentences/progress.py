"""A job that advances, well or slowly."""

from collections.abc import Callable

from postmortem.model.explanation import Point
from postmortem.model.facts import Compiled, Doing, Ended, Recompiles, Report, Stepped
from postmortem.model.faults import FaultKind
from postmortem.wording import rings
from postmortem.wording.activities import activity_phrase
from postmortem.wording.case import Case
from postmortem.wording.english import counted, duration
from postmortem.wording.operations import shapes
from postmortem.wording.places import at
from postmortem.wording.steps import how_far


def samples_taken(doing: Doing) -> str:
    return f"{len(doing.history)} samples" + (f" over {duration(doing.seconds)}" if doing.seconds else "")


def _advancing(case: Case) -> str:
    moving = case.facts(Doing)
    are_all_ranks = len(moving) == case.explanation.total > 1 and all(doing.actor.rank for doing in moving)
    who = f"all {len(moving):,} {case.nouns}" if are_all_ranks else case.owners(moving)
    return f"The job is advancing: {who} moved in {samples_taken(moving[0])}, and none holds the others back."


def _finished(case: Case) -> str:
    has_outlived = bool(case.cited(Point.OUTLIVED, Report))
    steps = [step for step in case.facts(Stepped) if step.count is not None]
    last_step = "".join(f" The last that it logged was {how_far(step)}." for step in steps)
    return f"The job finished.{last_step}" + (" It lived through the errors in its log." if has_outlived else "")


def _straggler(case: Case) -> str:
    explanation = case.explanation
    there = [each for each in explanation.lead(Doing).history if each.location == explanation.place]
    return (
        f"The job advances, but {case.who} {case.verb('holds', 'hold')} it back: in {explanation.count} of "
        f"{explanation.total} samples the others waited while it was {at(explanation.place)}, "
        f"{activity_phrase(there[-1].activity)}."
    )


def _recompiling(case: Case) -> str:
    keeps = f"{case.subject} {case.verb('keeps', 'keep')}" if case.explanation.culprits else "The job keeps"
    if recorded := case.facts(Recompiles):
        return f"{keeps} recompiling, {_recorded_recompiles(recorded[0])}"
    if not case.facts(Doing):
        return "The job compiles again and again, most likely because the shapes of its inputs change."
    counts = (
        f"Its process compiled {counted(sum(fact.counts), 'new graph')} meanwhile." for fact in case.facts(Compiled)
    )
    return f"{keeps} compiling, {at(case.explanation.place)}. {''.join(counts)}"


def _recorded_recompiles(fact: Recompiles) -> str:
    passes = f"{len(fact.entries)} of its last {fact.passes} passes there made a new graph"
    batches = ", then ".join(shapes(batch.shapes) for batch in fact.batches)
    changing = f"The shapes of its batches change: {batches}." if batches else ""
    return f"from {rings.origin(fact.entries[-1])}: {passes}. {changing}"


def _slow_compile(case: Case) -> str:
    if case.facts(Ended):
        return f"The job was compiling, {at(case.explanation.place)}, when it was interrupted."
    return f"XLA was still compiling when the log ends, or the job was ended: {case.message}"


SENTENCES: dict[FaultKind, Callable[[Case], str]] = {
    FaultKind.ADVANCING: _advancing,
    FaultKind.FINISHED: _finished,
    FaultKind.STRAGGLER: _straggler,
    FaultKind.RECOMPILING: _recompiling,
    FaultKind.SLOW_COMPILE: _slow_compile,
}
