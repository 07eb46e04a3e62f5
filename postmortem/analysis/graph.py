"""The wait-for graph: ranks point to the collectives that they wait in, and those to the members that they lack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from postmortem.analysis.activity import SOME_COLLECTIVE
from postmortem.analysis.subjects import Subject, collective_under_way
from postmortem.model.progress import Collective, GroupProgress


@dataclass(eq=False, slots=True)
class Group:
    name: str
    description: str = ""
    members: list[Subject] = field(default_factory=list)
    listed: bool = False
    """Whether `members` is the group's own list, in its order, and not just those seen to use it."""
    size: int = 0

    @property
    def title(self) -> str:
        if self.description in ("default_pg", "") and self.name == "0":
            return "the default group"
        described = self.description not in ("", "undefined")
        return f"group {self.name[:12]}" + (f" ({self.description})" if described else "")


@dataclass(eq=False, slots=True)
class Meeting:
    """A collective, a send or a receive, a rendezvous: something that needs other ranks."""

    op: str
    group: Group | None = None
    seq: int | None = None
    phase: str = "in-collective"

    @property
    def label(self) -> str:
        return self.op if self.seq is None else f"{self.op} #{self.seq}"

    @property
    def title(self) -> str:
        plain_group = self.group is None or self.group.title == "the default group"
        return self.label + ("" if plain_group or not self.group else f" of {self.group.title}")


class _Pending(NamedTuple):
    group: Group
    entry: Collective | None
    """None where only a counter shows that something is unfinished."""
    seq: int | None


class Waits:
    """Edges from a meeting have `proven` set where a number shows that the member has not arrived."""

    def __init__(self, subjects: list[Subject]) -> None:
        self.graph: nx.DiGraph[Subject | Meeting] = nx.DiGraph()
        self.graph.add_nodes_from(subjects)
        self.groups = _groups_of(subjects)
        self.overtaken: dict[Subject, Meeting] = {}
        """Ranks that are stuck in a collective which most of its members have finished."""
        self._subjects = subjects
        self._meetings: dict[tuple[str, int | None], Meeting] = {}
        self._finished: dict[Meeting, int] = {}
        self._queued: dict[Meeting, list[Subject]] = {}
        self._pending = {subject: list(self._pending_of(subject)) for subject in subjects if subject.groups}
        for subject, pending in self._pending.items():
            if pending and not subject.activity.plain:
                self._link_by_numbers(subject, pending)
        self._link_by_stacks()

    def waiters(self, meeting: Meeting) -> list[Subject]:
        return [node for node in self.graph.predecessors(meeting) if isinstance(node, Subject)]

    def meetings_of(self, subject: Subject) -> list[Meeting]:
        return [node for node in self.graph.successors(subject) if isinstance(node, Meeting)]

    def awaited_at(self, subject: Subject, *, proven: bool = False) -> list[Meeting]:
        edges = self.graph.pred[subject].items()
        return [node for node, data in edges if isinstance(node, Meeting) and (data["proven"] or not proven)]

    def victims_of(self, culprits: Iterable[Subject]) -> list[Subject]:
        """Every rank whose wait leads to one of `culprits`."""
        start = set(culprits)
        reached = {node for layer in nx.bfs_layers(self.graph.reverse(copy=False), list(start)) for node in layer}
        return [subject for subject in self._subjects if subject in reached and subject not in start]

    def _pending_of(self, subject: Subject) -> Iterator[_Pending]:
        """Oldest first."""
        entries = [(e, name) for name, group in subject.groups.items() for e in group.recent if not e.done]
        for entry, name in sorted(entries, key=lambda pair: pair[0].order):
            comparable = not entry.p2p and not subject.groups[name].counts_p2p
            yield _Pending(self.groups[name], entry, entry.seq if comparable else None)
        listed = {name for _, name in entries}
        for name, group in subject.groups.items():
            if group.waiting and name not in listed and not group.counts_p2p and group.entered:
                yield _Pending(self.groups[name], None, group.entered)

    def _link_by_numbers(self, subject: Subject, pending: list[_Pending]) -> None:
        first_in_group: dict[Group, Meeting] = {}
        for wait in pending:
            if wait.seq is not None and wait.group not in first_in_group:
                first_in_group[wait.group] = self._meeting(subject, wait)
        for meeting in first_in_group.values():
            if meeting.group and not self.graph.succ[meeting] and 2 * self._finished[meeting] >= meeting.group.size > 1:
                self.overtaken[subject] = meeting
                return
        lacking = [
            m for wait in pending if wait.seq is not None and self._lacks_member(m := self._meeting(subject, wait))
        ]
        head = pending[0]
        if head.entry and head.entry.p2p and self._link_to_peer(subject, head.group, head.entry):
            return
        if lacking:
            self.graph.add_edge(subject, lacking[0])
        elif head.seq is not None:
            meeting = self._meeting(subject, head)
            self.graph.add_edge(subject, meeting)
            # All have entered it; but on a GPU it cannot start while an older one of theirs is unfinished.
            self.graph.add_edges_from(((meeting, m) for m in self._queued.pop(meeting, ())), proven=False)

    def _lacks_member(self, meeting: Meeting) -> bool:
        return meeting in self._queued and not self._queued[meeting] and bool(self.graph.succ[meeting])

    def _meeting(self, subject: Subject, wait: _Pending) -> Meeting:
        key = wait.group.name, wait.seq
        if key not in self._meetings:
            named = subject.activity.detail if subject.activity.state == "in-collective" else SOME_COLLECTIVE
            op = wait.entry.op if wait.entry else "collective" if named == SOME_COLLECTIVE else named
            self._meetings[key] = meeting = Meeting(op, wait.group, wait.seq)
            self._add_members(meeting, wait.group, wait.seq or 0)
        return self._meetings[key]

    def _add_members(self, meeting: Meeting, group: Group, seq: int) -> None:
        self.graph.add_node(meeting)
        finished, queued = 0, []
        for member in group.members:
            view = member.groups.get(group.name)
            entered = _entered(member, view)
            if entered is None:
                if not (view and view.waiting):
                    self.graph.add_edge(meeting, member, proven=False)
            elif entered < seq:
                self.graph.add_edge(meeting, member, proven=True)
            elif view and _has_finished(view, seq):
                finished += 1
            elif (waits := self._pending[member]) and (waits[0].group, waits[0].seq) != (group, seq) and waits[0].entry:
                queued.append(member)
        self._finished[meeting] = finished
        self._queued[meeting] = [] if self.graph.succ[meeting] else queued

    def _link_to_peer(self, subject: Subject, group: Group, entry: Collective) -> bool:
        if entry.peer is None or not group.listed or not 0 <= entry.peer < len(group.members):
            return False
        peer = group.members[entry.peer]
        view = peer.groups.get(group.name)
        answers = [
            other
            for other in (view.recent if view else ())
            if other.p2p and not other.done and other.op != entry.op and _is_member(group, other.peer, subject)
        ]
        head = next(iter(self._pending.get(peer, ())), None)
        meeting = Meeting(f"{entry.op} {'to' if 'send' in entry.op else 'from'} {peer.rank.number}", group)
        self.graph.add_edge(subject, meeting)
        if not (head and head.entry in answers):
            self.graph.add_edge(meeting, peer, proven=view is not None and not answers)
        return True

    def _link_by_stacks(self) -> None:
        """Ranks that only a stack shows to wait: they wait for every rank that does not."""
        linked = [subject for subject in self._subjects if self.graph.succ[subject]]
        rest = [s for s in self._subjects if not self.graph.succ[s] and s not in self.overtaken]
        waiting = [s for s in rest if s.activity.state == "in-collective" or (s.waits_for_peers and not _counted(s))]
        waiting += [s for s in rest if s.activity.state == "starting" and not s.activity.plain]
        if not waiting and not linked:
            waiting = [s for s in rest if s.activity.state == "exiting" and not s.activity.plain]
        absent = set(rest) - set(waiting)
        meetings: dict[tuple[str, str], Meeting] = {}
        for subject in waiting:
            key = subject.activity.state, subject.activity.detail
            if key not in meetings:
                meetings[key] = meeting = _meeting_on_stack(subject)
                self.graph.add_edges_from(((meeting, other) for other in rest if other in absent), proven=False)
            self.graph.add_edge(subject, meetings[key])


def _meeting_on_stack(subject: Subject) -> Meeting:
    state = subject.activity.state
    if state in ("starting", "exiting"):
        return Meeting("the rendezvous" if state == "starting" else "the shutdown", phase=state)
    op = subject.activity.detail if state == "in-collective" else SOME_COLLECTIVE
    if op == SOME_COLLECTIVE:
        op = collective_under_way(subject) or "collective"
    return Meeting(op)


def _counted(subject: Subject) -> bool:
    """Whether its numbers would show a wait in a collective."""
    return any(group.entered and group.waiting is not None for group in subject.groups.values())


def _is_member(group: Group, index: int | None, subject: Subject) -> bool:
    return index is not None and 0 <= index < len(group.members) and group.members[index] is subject


def _entered(member: Subject, view: GroupProgress | None) -> int | None:
    return None if view is None or view.counts_p2p else view.entered


def _has_finished(view: GroupProgress, seq: int) -> bool:
    unfinished = [entry.seq for entry in view.recent if not entry.done and not entry.p2p]
    return seq < min(unfinished) if unfinished else view.waiting is False or bool(view.recent)


def _groups_of(subjects: list[Subject]) -> dict[str, Group]:
    by_number = {subject.rank.number: subject for subject in subjects}
    groups: dict[str, Group] = {}
    for subject in subjects:
        for name, view in subject.groups.items():
            group = groups.get(name) or groups.setdefault(name, Group(name))
            group.description = group.description or view.description
            if group.listed:
                continue
            if view.members and all(number in by_number for number in view.members):
                group.members, group.listed = [by_number[number] for number in view.members], True
            elif view.description == "default_pg":
                group.members = subjects
                group.listed = [other.rank.number for other in subjects] == list(range(len(subjects)))
            elif group.members is not subjects:
                group.members.append(subject)
    for group in groups.values():
        group.size = len(group.members)
    return groups
