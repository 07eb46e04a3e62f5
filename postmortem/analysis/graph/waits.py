"""The wait-for graph. A rank points to the operations that it waits in, and those to the members that they lack.

A rank that is held up by its own doing points to its blocker instead, and a file lock to its holder.
Whoever waits for a result points to the actor, rank or task that is to give it.
"""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import chain, islice

import networkx as nx

from postmortem.analysis.facts.index import Facts, earliest
from postmortem.analysis.graph.advance import is_seen_waiting
from postmortem.analysis.graph.attendance import Attendance, Pending, attendance, pending_of
from postmortem.analysis.graph.groups import groups_of
from postmortem.analysis.graph.locks import lock_holders
from postmortem.analysis.graph.requests import Requests
from postmortem.knowledge import torch
from postmortem.model.explanation import Group, Op
from postmortem.model.facts import Actor, Doing, GaveUp, Reason
from postmortem.model.progress import Collective
from postmortem.model.reports import TimeoutOf

_NEEDS_ALL = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "barrier")
"""No member finishes one of these before every member has entered it."""


class Lacks(enum.Enum):
    """Why an operation points to a member."""

    PROVEN = enum.auto()
    """A number or a message shows that the member has not entered it."""
    QUEUED = enum.auto()
    """The member has entered it, behind an older operation."""
    UNKNOWN = enum.auto()


class Waits:
    def __init__(self, facts: Facts, requests: Requests) -> None:
        self.graph: nx.DiGraph[Actor | Op] = nx.DiGraph()
        self.graph.add_nodes_from((*facts.ranks, *facts.with_progress))
        self.groups = groups_of(facts)
        self.attendance: dict[Op, Attendance] = {}
        self.overtaken: dict[Actor, Op] = {}
        """The ranks that are stuck in a collective which most of its members have finished."""
        self.lock_holders = lock_holders(facts)
        """For each rank that waits for a file lock, who has that."""
        self.naming: GaveUp | None = None
        """The first timeout that says who was missing."""
        self.is_supposed = False
        """Whether the ranks that wait are only supposed to, from being on the CPU while another is held up."""
        self._facts = facts
        self._ops: dict[tuple[str, int], Op] = {}
        self._pending = {actor: pending_of(facts.reached(actor), self.groups) for actor in facts.with_progress}
        for actor, pending in self._pending.items():
            if pending and not self._is_held_elsewhere(facts.doing(actor)):
                self._link_by_numbers(actor, pending)
        self._link_by_name()
        self._link_by_activity()
        self.graph.add_nodes_from(requests.graph)
        self.graph.add_edges_from(requests.graph.edges)
        self.targets: Mapping[Actor | Op, Collection[Actor | Op]] = dict(self.graph.adjacency())
        """What each vertex points to. It is `graph.succ`, and several times as fast."""

    @cached_property
    def waiting(self) -> list[Actor]:
        """The ranks that wait for their peers."""
        return [actor for actor in self._facts.ranks if actor in self._ops_by_actor]

    @cached_property
    def awaited(self) -> list[Actor]:
        """The ranks that may be holding the others up: their peers wait for them, and they for nobody."""
        return [actor for actor in self._facts.ranks if not self.targets[actor] and self.awaited_at(actor)]

    @cached_property
    def ops(self) -> list[Op]:
        return [node for node in self.graph if type(node) is Op]

    @cached_property
    def _ops_by_actor(self) -> dict[Actor, list[Op]]:
        found: dict[Actor, list[Op]] = {}
        for actor, targets in self.targets.items():
            if type(actor) is Actor and (ops := [node for node in targets if type(node) is Op]):
                found[actor] = ops
        return found

    @cached_property
    def laggards(self) -> list[Actor]:
        """The ranks that wait with their peers but have enqueued less than most of them.

        Such a rank's host thread may have stopped, or it may just have read a result that the others did not.
        """
        found, entered = [], self._counts_entered
        for op in self.ops:
            if op.group and op.seq and len(entered[op.group.name]) > 1:
                waiters = [actor for actor in self.waiters(op) if self.oldest_op(actor) is op]
                counts = {actor: self._facts.reached(actor)[op.group.name].group.entered or 0 for actor in waiters}
                usual = Counter(counts.values()).most_common(1)[0][0] if len(counts) > 2 else 0
                found += [actor for actor, count in counts.items() if count < usual]
        return found

    @cached_property
    def edges_on_cycles(self) -> list[tuple[Actor | Op, Actor | Op]]:
        awaited = set(chain.from_iterable(self.targets.values()))
        edges = [(node, target) for node in self.graph if node in awaited for target in self.targets[node]]
        inner: nx.DiGraph[Actor | Op] = nx.DiGraph(edges)
        part_of = {node: index for index, part in enumerate(nx.strongly_connected_components(inner)) for node in part}
        return [(node, target) for node, target in edges if part_of[node] == part_of[target]]

    def waiters(self, op: Op, most: int | None = None) -> list[Actor]:
        return [node for node in islice(self.graph.predecessors(op), most) if type(node) is Actor]

    def ops_of(self, actor: Actor) -> list[Op]:
        return self._ops_by_actor.get(actor, [])

    def oldest_op(self, actor: Actor) -> Op | None:
        """The operation that holds a rank up. None where it is in several, and we do not know their order."""
        ops, pending = self.ops_of(actor), self._pending.get(actor, [])
        is_unordered = len(pending) > 1 and not pending[0].is_in_order and len({each.group for each in pending}) > 1
        return ops[0] if ops and not is_unordered else None

    def lacked_by(self, op: Op) -> dict[Actor, Lacks]:
        return {node: edge["lacks"] for node, edge in self.graph.succ[op].items() if isinstance(node, Actor)}

    def awaited_at(self, actor: Actor, *, proven: bool = False) -> list[Op]:
        edges = self.graph.pred[actor].items()
        return [node for node, edge in edges if isinstance(node, Op) and (not proven or edge["lacks"] is Lacks.PROVEN)]

    def victims_of(self, culprits: Iterable[Actor]) -> tuple[Actor, ...]:
        """Every rank whose wait leads to one of `culprits`."""
        start = set(culprits)
        reached = set(self.waiters_for(start))
        return tuple(actor for actor in self._facts.ranks if actor in reached and actor not in start)

    def waiters_for(self, actors: Iterable[Actor], most: int | None = None) -> list[Actor]:
        """All whose waits lead to one of `actors` along no more than `most` arrows, the nearest first."""
        layer: list[Actor | Op] = [actor for actor in actors if actor in self.graph]
        seen, found = set(layer), list[Actor | Op]()
        while layer and most != 0:
            waiters = (waiter for node in layer for waiter in self.graph.predecessors(node))
            layer = [waiter for waiter in dict.fromkeys(waiters) if waiter not in seen]
            seen.update(layer)
            found += layer
            most = most and most - 1
        return [node for node in found if type(node) is Actor]

    def shortest_path(self, starts: Iterable[Actor | Op], goals: Iterable[Actor | Op]) -> list[Actor | Op]:
        """Empty where there is none."""
        sources = {start: None for start in starts if start in self.graph}
        paths = nx.multi_source_dijkstra_path(self.graph, sources) if sources else {}
        return min((paths[goal] for goal in goals if goal in paths), key=len, default=[])

    def entries_in(self, op: Op) -> dict[Actor, Collective]:
        """What each member has recorded under this collective's number."""
        members = op.group.members if op.group else []
        views = (self._facts.reached(member).get(op.group.name if op.group else "") for member in members)
        entries = ((fact.actor, entry) for fact in views if fact for entry in fact.group.recent)
        return {actor: entry for actor, entry in entries if entry.seq == op.seq and not entry.p2p}

    @cached_property
    def _furthest(self) -> dict[str, int]:
        return {name: max(counts) for name, counts in self._counts_entered.items()}

    @cached_property
    def _counts_entered(self) -> dict[str, set[int]]:
        """For each group, the distinct counts of its members."""
        counts: dict[str, set[int]] = defaultdict(set)
        for actor in self._pending:
            for name, fact in self._facts.reached(actor).items():
                counts[name].add(fact.group.entered or 0)
        return counts

    def _is_held_elsewhere(self, doing: Doing) -> bool:
        """Whether what matters of a rank is not the collective that it has started, but where it is now."""
        if not doing.is_elsewhere:
            return False
        if doing.is_frozen or doing.activity.state in ("gone", "failed"):
            return True
        reached = self._facts.reached(doing.actor)
        if doing.may_spin and any(fact.group.has_work_on_device for fact in reached.values()):
            return False
        return any((fact.group.entered or 0) < self._furthest[name] for name, fact in reached.items())

    def _link_by_numbers(self, actor: Actor, pending: list[Pending]) -> None:
        """Point a rank to its oldest unfinished operation, and to the first that a member has not entered."""
        ops = [self._op(actor, each, each.seq) for each in pending if each.seq is not None]
        head = pending[0]
        for op in ops:
            if self.attendance[op].finished and self._is_mostly_finished(op, head.is_in_order):
                self.overtaken[actor] = op
                return
        if head.entry and head.entry.p2p:
            self._link_to_peer(actor, head.group, head.entry)
        elif head.seq is not None and self._knows_members(head.group):
            self._join(actor, ops[0])
            if len(ops) == 1:
                return
        lacking = [op for op in ops if self.attendance[op].absent]
        for op in lacking[: 1 if head.is_in_order else None]:
            self._join(actor, op)

    def _knows_members(self, group: Group) -> bool:
        is_complete = group.size_is_known and not group.unseen
        return group.is_listed or is_complete or len(group.members) == len(self._facts.ranks)

    def _is_mostly_finished(self, op: Op, is_whole_record: bool) -> bool:
        tally = self.attendance[op]
        finished, inside = len(tally.finished), len(tally.inside)
        if finished < max(1, inside) or any(tally.absent.values()):
            return False
        may_lack_members = bool(tally.absent) or not (op.group and self._knows_members(op.group))
        # The root of a broadcast, and those near it, may finish while the rest cannot.
        if (may_lack_members or not is_whole_record) and op.name and torch.operation(op.name) not in _NEEDS_ALL:
            return False
        # Either side of a mismatch may finish under Gloo, and a few lines of log do not show that there was none.
        return finished > inside or (op.may_be_on_device and is_whole_record)

    def _op(self, actor: Actor, pending: Pending, seq: int) -> Op:
        key = pending.group.name, seq
        if key not in self._ops:
            self._ops[key] = Op(group=pending.group, seq=seq)
            self.attendance[self._ops[key]] = attendance(self._facts, pending.group, seq, self._pending)
        op = self._ops[key]
        if not op.name:
            activity = self._facts.doing(actor).activity
            name = pending.entry.op if pending.entry else activity.name if activity.state == "in-collective" else ""
            op.name = "" if name == "collective" else name
        return op

    def _join(self, actor: Actor, op: Op) -> None:
        if op not in self.graph:
            tally = self.attendance[op]
            for member, is_proven in tally.absent.items():
                self.graph.add_edge(op, member, lacks=Lacks.PROVEN if is_proven else Lacks.UNKNOWN)
            self.graph.add_edges_from(((op, member) for member in tally.queued), lacks=Lacks.QUEUED)
        self.graph.add_edge(actor, op)

    def _link_to_peer(self, actor: Actor, group: Group, entry: Collective) -> None:
        peer = _member(group, entry.peer)
        if peer is None:
            return
        theirs = self._facts.reached(peer).get(group.name)
        unfinished = [other for other in (theirs.group.recent if theirs else ()) if other.p2p and not other.done]
        answers = [other for other in unfinished if other.op != entry.op and _may_be(_member(group, other.peer), actor)]
        op = Op(entry.op, group, peer=peer)
        self.graph.add_edge(actor, op)
        if answers and self._pending[peer][0].entry not in answers:
            self.graph.add_edge(op, peer, lacks=Lacks.QUEUED)
        elif not answers:
            self.graph.add_edge(op, peer, lacks=Lacks.PROVEN if theirs and theirs.is_whole_record else Lacks.UNKNOWN)

    def _link_by_name(self) -> None:
        """A barrier or a store may say who did not come."""
        naming = [fact for fact in self._facts.gave_up(Reason.TIMEOUT) if fact.missing and self._is_trusted(fact)]
        if not naming:
            return
        self.naming = first = earliest(naming)
        op = Op(self._facts.doing(first.actor).activity.name, barrier=first.barrier)
        self.graph.add_edges_from(((op, actor) for actor in first.missing), lacks=Lacks.PROVEN)
        alike = (fact.actor for fact in naming if fact.missing == first.missing and fact.actor not in first.missing)
        self.graph.add_edges_from((actor, op) for actor in alike)

    def _is_trusted(self, timeout: GaveUp) -> bool:
        """torch's report of a desync numbers the ranks within some group, and does not say which."""
        if timeout.of is TimeoutOf.DESYNC_REPORT:
            return all(group.is_default for group in self.groups.values())
        return timeout.of is not TimeoutOf.SHUTDOWN

    def _link_by_activity(self) -> None:
        """The ranks that are only seen to wait: they wait for every rank that does not."""
        facts = self._facts
        targets = dict(self.graph.adjacency())
        rest = [facts.doing(actor) for actor in facts.ranks if not targets[actor]]
        rest = [doing for doing in rest if doing.actor not in self.overtaken]
        waiting = [doing for doing in rest if is_seen_waiting(facts, doing)]
        if not waiting and len(rest) + len(self.overtaken) == len(facts.ranks):
            waiting = [doing for doing in rest if _waits_at_exit(doing)] or _parked_together(rest)
            if not waiting:
                waiting = _spinning(rest)
                self.is_supposed = bool(waiting)
        waiters = {doing.actor for doing in waiting}
        absent = [*(doing.actor for doing in rest if doing.actor not in waiters), *self.overtaken]
        ops: dict[object, Op] = {}
        for doing in waiting:
            key = doing.activity.state, doing.activity.name
            if key not in ops:
                ops[key] = _op_on_stack(doing)
                self.graph.add_edges_from(((ops[key], actor) for actor in absent), lacks=Lacks.UNKNOWN)
            self.graph.add_edge(doing.actor, ops[key])


def _member(group: Group, index: int | None) -> Actor | None:
    is_known = index is not None and group.is_listed and 0 <= index < len(group.members)
    return group.members[index or 0] if is_known else None


def _may_be(named: Actor | None, actor: Actor) -> bool:
    """A watchdog's line on a send or a receive names no peer."""
    return named is None or named is actor


def _waits_at_exit(doing: Doing) -> bool:
    return doing.activity.state == "exiting" and not doing.is_elsewhere


def _parked_together(doings: list[Doing]) -> list[Doing]:
    """Most ranks, standing still on one line with nothing to show why, while another is plainly elsewhere.

    A sync point looks so where no native stack was taken.
    """
    parked = [doing for doing in doings if doing.stack and not (doing.is_elsewhere or doing.is_moving)]
    on_one_line = len({doing.stack for doing in parked}) == 1
    is_one_elsewhere = any(doing.is_elsewhere for doing in doings)
    return parked if on_one_line and is_one_elsewhere and 2 * len(parked) > len(doings) else []


def _spinning(doings: list[Doing]) -> list[Doing]:
    """Most ranks, on the CPU in some call, while the rest are plainly held up. All that we have of them is a paste.

    A rank spins for its GPU wherever its queue of launches filled up, so their lines need not be the same.
    """
    active = [doing for doing in doings if doing.may_spin and doing.stack and doing.task is None]
    active = [doing for doing in active if not (doing.is_elsewhere or doing.is_moving)]
    held = [doing for doing in doings if doing.is_elsewhere and not (doing.may_spin or doing.has_ended)]
    return active if held and len(held) < len(active) == len(doings) - len(held) else []


def _op_on_stack(doing: Doing) -> Op:
    state = doing.activity.state
    if state in ("starting", "exiting"):
        return Op(phase="startup" if state == "starting" else "shutdown")
    return Op((doing.activity.name if state == "in-collective" else "") or doing.collective_under_way)
