"""A job whose last word is a warning that something takes long."""

from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.analysis.explain.startup import from_reports
from postmortem.analysis.facts.index import numbered_actors
from postmortem.analysis.graph import Graph
from postmortem.model.explanation import Doubt, Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import Actor, Stepped, Warned
from postmortem.model.faults import FaultKind
from postmortem.model.reports import StallOn

_LAST_WARNINGS = 50


def standing_warning(graph: Graph) -> Iterator[Explanation]:
    """A compile holds up a start, and a start holds up a collective. So the first of these to be warned of is it."""

    def warnings_of(*on: StallOn) -> list[Warned]:
        return [fact for fact in reversed(graph.facts.of(Warned)) if fact.on in on]

    if compiling := warnings_of(StallOn.SLOW_COMPILE):
        yield replace(_explanation(FaultKind.SLOW_COMPILE, compiling), doubts=frozenset())
    elif starting := warnings_of(StallOn.STARTUP) or warnings_of(StallOn.JOINING):
        yield from_reports(graph, starting, FaultKind.NEVER_STARTED)
    elif connecting := warnings_of(StallOn.CONNECTING):
        yield _explanation(FaultKind.NEVER_CONNECTED, connecting)
    elif waiting := warnings_of(StallOn.ABSENT_DEVICE, StallOn.FULL_COLLECTIVE):
        yield _waiting(graph, waiting)
    elif of_a_server := warnings_of(StallOn.WORKER):
        yield _explanation(FaultKind.WARNED_OF_WAIT, of_a_server)
    elif blocked := warnings_of(StallOn.STORAGE):
        yield _explanation(FaultKind.WARNED_OF_STORAGE, blocked)


def _explanation(kind: FaultKind, warnings: list[Warned]) -> Explanation:
    return Explanation(
        kind=kind,
        root=Trouble.WARNING,
        strength=Strength.INFERRED,
        facts=tuple(warnings),
        support=(Support(Point.RUNTIME_WARNS, tuple(warnings)),),
        doubts=frozenset([Doubt.ONLY_A_WARNING]),
    )


def _waiting(graph: Graph, warnings: list[Warned]) -> Explanation:
    explanation = _explanation(FaultKind.DEVICE_NEVER_CAME, warnings)
    if missing := _missing_to_the_end(graph, warnings):
        return replace(explanation, kind=FaultKind.ABSENT_UNSEEN, culprits=missing, strength=Strength.SEEN)
    if step := _step_behind(graph, warnings):
        support = (Support(Point.LAST_STEP, (step,)), *explanation.support)
        return replace(explanation, kind=FaultKind.ABSENT_UNSEEN, culprits=(step.actor,), support=support)
    return (
        replace(explanation, kind=FaultKind.WARNED_OF_WAIT)
        if warnings[0].on is StallOn.FULL_COLLECTIVE
        else explanation
    )


def _missing_to_the_end(graph: Graph, warnings: list[Warned]) -> tuple[Actor, ...]:
    """Those whom each of the last warnings says it waits for. Where they differ, the ranks made different calls."""
    naming = [fact.missing for fact in warnings if fact.missing][:_LAST_WARNINGS]
    always = tuple(actor for named in naming[:1] for actor in named if all(actor in other for other in naming))
    return always if naming and len(naming[0]) <= max(graph.job.size // 2, 1) else ()


def _step_behind(graph: Graph, warnings: list[Warned]) -> Stepped | None:
    """The last step of the one rank that does not warn of a wait, if it is lower than every other's."""
    last = {fact.actor: fact for fact in graph.facts.of(Stepped) if fact.actor.number is not None and fact.number}
    waiting = set(numbered_actors(warnings))
    late = [fact for actor, fact in last.items() if actor not in waiting]
    if not waiting or len(late) != 1 or len(last) != graph.job.size or not waiting <= last.keys():
        return None
    return late[0] if all((last[actor].number or 0) > (late[0].number or 0) for actor in waiting) else None
