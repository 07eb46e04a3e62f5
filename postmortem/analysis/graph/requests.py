"""The waits for a result: of an actor, a task or a thread. They are arrows of the wait-for graph too."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import TypeVar

import networkx as nx

from postmortem.analysis.facts.index import Facts
from postmortem.knowledge.acts import Act
from postmortem.model.facts import Actor, Awaits, Doing, Unanswered

_Node = TypeVar("_Node")
WAITS_TO_BE_WOKEN = (Act.EMPTY_QUEUE, Act.FULL_QUEUE, Act.EVENT, Act.FUTURE, Act.RESULT, Act.THREAD_LOCK)


class Requests:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.awaits = {fact.actor: fact for fact in facts.of(Awaits) if not self._has_gone_on(fact.actor)}
        self.graph: nx.DiGraph[Actor] = nx.DiGraph()
        self.drivers = [doing.actor for doing in facts.others if doing.actor.is_driver]
        self.graph.add_nodes_from((*self.drivers, *self.awaits))
        self.graph.add_edges_from((waiter, giver) for waiter, fact in self.awaits.items() for giver in fact.on)
        self.starts = [*self.drivers, *filter(self.awaits.__contains__, facts.ranks), *self._behind_a_main_thread()]
        self.supposed: set[Actor] = set()
        """Those whose arrows only lead to whoever is at work."""
        self._suppose()

    def _has_gone_on(self, actor: Actor) -> bool:
        """A rank's counters are those of its whole process, and may turn while it waits."""
        return actor.rank is None and self._facts.doing(actor).is_moving

    def _behind_a_main_thread(self) -> list[Actor]:
        """The tasks of a loop that stands still. One alone is just a program at work."""
        held = [fact for fact in self.awaits.values() if fact.is_loop_held and fact.on and fact.on[0].whole is None]
        counts = Counter(fact.on for fact in held)
        return [fact.actor for fact in held if counts[fact.on] > 1]

    def reached_from(self, starts: Iterable[Actor]) -> list[Actor]:
        return [actor for layer in nx.bfs_layers(self.graph, list(starts)) for actor in layer]

    def unawaited_calls(self) -> list[Actor]:
        """The calls under way to which no arrow leads."""
        calls = (doing.actor for doing in self._facts.others if doing.actor.is_call)
        return [call for call in calls if call not in self.graph or not self.graph.pred[call]]

    def _suppose(self) -> None:
        """A task that has not begun waits for some other, and a driver that sleeps for the calls that it has sent."""
        calls = self.unawaited_calls()
        for actor in self.reached_from(self.drivers):
            fact, doing = self.awaits.get(actor), self._facts.doing(actor)
            is_unstarted = fact is not None and fact.unanswered is Unanswered.TASK
            if calls and (
                is_unstarted or (actor.is_driver and doing.activity.act is Act.SLEEPING and not doing.is_moving)
            ):
                self.graph.add_edges_from((actor, call) for call in calls if call is not actor)
                self.supposed.add(actor)

    @cached_property
    def ends(self) -> list[Doing]:
        """Where the waits of the drivers and the ranks lead, as far as that is worth a look."""
        ends = (actor for actor in self.reached_from(self.starts) if not self.graph.succ[actor])
        doings = [doing for doing in map(self._facts.doing, ends) if not doing.is_idle]
        return [doing for doing in doings if not doing.is_periodic] or doings

    @cached_property
    def is_deadlocked(self) -> bool:
        """Whether some wait can never end, whatever else moves."""
        is_bereft = any(doing.on and doing.on.dead and not doing.is_moving for doing in self.ends)
        return is_bereft or any(self.is_a_cycle(part) for part in dead_ends(self.graph, self.graph))

    def is_a_cycle(self, part: Iterable[object]) -> bool:
        """Whether one of `dead_ends` is a cycle with a proven wait for a result in it."""
        members = set(part)
        facts = (self.awaits.get(member) for member in members if isinstance(member, Actor))
        return any(fact and fact.on for fact in facts) and members.isdisjoint(self.supposed)


def dead_ends(graph: nx.DiGraph[_Node], starts: Iterable[_Node]) -> list[list[_Node]]:
    """The sinks, and the cycles that have no way out, to which `starts` lead. The nearest come first."""
    order = {node: index for index, node in enumerate(n for layer in nx.bfs_layers(graph, list(starts)) for n in layer)}
    parts = (sorted(part, key=order.__getitem__) for part in nx.attracting_components(graph.subgraph(order)))
    return sorted(parts, key=lambda part: order[part[0]])
