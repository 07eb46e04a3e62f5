"""Ranks that all wait, and whose frameworks were given different values of something that must be the same."""

from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.analysis.explain.disagreement import disagreement
from postmortem.analysis.graph import Graph
from postmortem.analysis.parting.differences import assignments_to
from postmortem.analysis.parting.pair import all_values, line_of
from postmortem.analysis.sides import sides
from postmortem.knowledge import FRAMEWORKS
from postmortem.model.explanation import Explanation, Side, Strength
from postmortem.model.facts import Doing, Quantity, Value
from postmortem.model.faults import FaultKind
from postmortem.model.parting import Parting, PartingKind

_MUST_AGREE = frozenset(name for framework in FRAMEWORKS for name in framework.must_agree)


def different_settings(graph: Graph) -> Iterator[Explanation]:
    seen = [doing for doing in graph.facts.seen if doing.variables]
    if not seen or not graph.waits.waiting or any(doing.is_elsewhere and not doing.has_ended for doing in seen):
        return
    for name in (name for name in all_values(seen[0]) if name.rpartition(".")[2] in _MUST_AGREE):
        split = sides(graph.facts, (value for doing in seen if (value := _value(doing, name))))
        if len(split) > 1:
            kind = FaultKind.DIFFERENT_SETTINGS
            found = disagreement(graph, split, members=graph.job.size, kind=kind, strength=Strength.PROVEN)
            yield replace(found, kind=kind, parting=_where_it_is_set(graph, name, split))
            return


def _value(doing: Doing, name: str) -> Value | None:
    held = all_values(doing).get(name)
    if held is None or doing.variables is None:
        return None
    return Value(doing.actor, replace(doing.basis, source=doing.variables.source), Quantity.SETTING, held, name)


def _where_it_is_set(graph: Graph, name: str, split: list[Side]) -> Parting:
    """At the assignment of a variable of the user's that has the same values on the same ranks."""
    held = [(all_values(graph.facts.doing(side.actors[0])), side.value.value) for side in split]
    twins = [other for other in held[0][0] if all(own.get(other) == value for own, value in held)]
    setters = [(twin, each) for twin in twins for each in assignments_to(graph.job, twin)]
    twin, line = (setters[0][0], line_of(graph.job, setters[0][1])) if setters else (name, None)
    return Parting(PartingKind.SETTING, split[0].value.basis.source, line, is_proven=True, tested=(twin, name))
