"""Who stands at which sequence number or step."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat
from typing import NamedTuple

from postmortem.analysis.facts.index import Facts
from postmortem.analysis.graph import Graph
from postmortem.analysis.graph.groups import groups_of
from postmortem.model.diagnosis import Position, ProgressView
from postmortem.model.explanation import Explanation, Group
from postmortem.model.facts import Actor, Quantity, Value
from postmortem.model.progress import GroupProgress
from postmortem.wording.names import name_actors
from postmortem.wording.operations import group_title

_MOST_VIEWS = 200
_MOST_POSITIONS = 12


class _Counter(NamedTuple):
    title: str
    unit: str
    actors: dict[int, list[Actor]]
    details: dict[int, set[tuple[str, bool] | None]]
    """The operation with that number on each rank, and whether it is finished. None where that is not known."""


def progress_views(graph: Graph, explanation: Explanation) -> tuple[tuple[ProgressView, ...], int]:
    """Those nearest a culprit first, and then those in which the ranks differ. Also how many are left out.

    In a job that moves nobody is behind, as its ranks were read at other moments.
    """
    facts, blamed = graph.all_facts, explanation.culprits or explanation.suspects
    nearness = {actor: index for index, actor in enumerate((*blamed, *graph.waits.waiters_for(blamed)))}

    def telling(counter: _Counter) -> tuple[bool, float]:
        hindmost = counter.actors[min(counter.actors)]
        return len(counter.actors) == 1, min(map(nearness.get, hindmost, repeat(math.inf)))

    groups = graph.waits.groups if facts is graph.facts else groups_of(facts)
    counters = [*filter(None, (_collectives(facts, group) for group in groups.values())), *_turns(facts)]
    shown = sorted(counters, key=telling)[:_MOST_VIEWS]
    is_moving = explanation.kind.outcome == "healthy" or graph.advances
    return tuple(_view(counter, facts.job.runtime.noun, is_moving) for counter in shown), len(counters) - len(shown)


def _collectives(facts: Facts, group: Group) -> _Counter | None:
    counter = _Counter(group_title(group), "collectives entered", defaultdict(list), defaultdict(set))
    views = (fact for member in group.members if (fact := facts.reached(member).get(group.name)))
    for fact in views:
        view = fact.group
        if view.entered is not None and not view.counts_p2p:
            counter.actors[view.entered].append(fact.actor)
            counter.details[view.entered].add(_last_entered(view))
    return counter if len(group.members) > 1 and any(counter.actors) else None


def _last_entered(view: GroupProgress) -> tuple[str, bool] | None:
    for entry in reversed(view.recent):
        if not entry.p2p and entry.seq == view.entered:
            return entry.op, entry.done
    return None


def _turns(facts: Facts) -> Iterator[_Counter]:
    variables: dict[tuple[str, str], dict[int, list[Actor]]] = defaultdict(lambda: defaultdict(list))
    for turn in facts.of(Value):
        if turn.quantity is Quantity.TURN and isinstance(turn.value, int):
            variables[turn.function, turn.name][turn.value].append(turn.actor)
    for (function, name), actors in variables.items():
        yield _Counter(f"{name} in {function}", name, actors, {})


def _view(counter: _Counter, noun: str, is_moving: bool) -> ProgressView:
    values = sorted(counter.actors, reverse=True)
    if len(values) > _MOST_POSITIONS:
        values = values[: _MOST_POSITIONS // 2] + values[-_MOST_POSITIONS // 2 :]
    positions = (
        Position(
            value,
            name_actors(counter.actors[value], noun),
            len(counter.actors[value]),
            value < values[0] and not is_moving,
            _shared_detail(counter.details.get(value, set())),
        )
        for value in values
    )
    return ProgressView(counter.title, counter.unit, tuple(positions))


def _shared_detail(details: set[tuple[str, bool] | None]) -> str:
    known = [detail for detail in details if detail]
    ops, ends = {op for op, _ in known}, {"finished" if done else "unfinished" for _, done in known}
    return ", ".join(each.pop() for each in (ops, ends) if len(each) == 1 and None not in details)
