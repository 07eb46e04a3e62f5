"""The wait-for graph: ranks point to the collectives that they wait in, and those to the members that they lack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import networkx as nx

from postmortem.analysis.activity import SOME_COLLECTIVE
from postmortem.analysis.groups import Group, furthest_numbers, groups_of
from postmortem.analysis.subjects import Subject, collective_under_way
from postmortem.model.progress import Collective, GroupProgress

# A count that might be of sends and receives is taken for one of collectives if it is this close to theirs.
_NEARBY = 256


@dataclass(eq=False, slots=True)
class Meeting:
    """A collective, a send or a receive, a rendezvous: something that needs other ranks."""

    op: str
    group: Group | None = None
    seq: int | None = None
    phase: str = "in-collective"
    p2p: bool = False

    @property
    def on_device(self) -> bool:
        return self.group is not None and self.group.backend != "gloo"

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


@dataclass(slots=True)
class _Tally:
    """Where the members of a group stand towards one of its collectives."""

    absent: dict[Subject, bool] = field(default_factory=dict)
    """Those not known to have entered it, and for each whether a number shows that it has not."""
    queued: list[Subject] = field(default_factory=list)
    """Those that entered it behind an older unfinished operation. On a GPU it cannot start until that ends."""
    inside: int = 0
    finished: int = 0

    @property
    def mostly_finished(self) -> bool:
        return self.finished >= max(1, self.inside) and not any(self.absent.values())


class Waits:
    """An edge from a meeting is `proven` where a number shows that the member has not entered it, and `queued` where
    the member has entered it behind an older operation. One that is neither says only that we cannot tell.
    """

    def __init__(self, subjects: list[Subject]) -> None:
        self.graph: nx.DiGraph[Subject | Meeting] = nx.DiGraph()
        self.graph.add_nodes_from(subjects)
        self.groups = groups_of(subjects)
        self.overtaken: dict[Subject, Meeting] = {}
        """Ranks that are stuck in a collective which most of its members have finished."""
        self._subjects = subjects
        self._meetings: dict[tuple[str, int | None], Meeting] = {}
        self._tallies: dict[Meeting, _Tally] = {}
        self._furthest = furthest_numbers(subjects)
        self._pending = {subject: list(self._pending_of(subject)) for subject in subjects if subject.groups}
        for subject, pending in self._pending.items():
            if pending and not (subject.activity.plain and self._is_held_elsewhere(subject)):
                self._link_by_numbers(subject, pending)
        self._link_by_stacks()

    def has_stalled_device(self, subject: Subject) -> bool:
        return subject in self.overtaken and self.overtaken[subject].on_device

    def waiters(self, meeting: Meeting, most: int | None = None) -> list[Subject]:
        return [node for node in islice(self.graph.predecessors(meeting), most) if isinstance(node, Subject)]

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

    def _is_held_elsewhere(self, subject: Subject) -> bool:
        """For a rank that is plainly not in the collective which it has started: whether that is what matters."""
        if subject.frozen or subject.activity.state == "gone":
            return True
        return any((view.entered or 0) < self._furthest[name] for name, view in subject.groups.items())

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
        """Point a rank to its oldest unfinished operation, and to the first that a member has not entered."""
        meetings = [self._meeting(subject, wait) for wait in pending if wait.seq is not None]
        overtaken = next((meeting for meeting in meetings if self._tallies[meeting].mostly_finished), None)
        # Gloo lets either side of a mismatch finish, so there it takes a clear majority.
        if overtaken and (overtaken.on_device or self._tallies[overtaken].finished > self._tallies[overtaken].inside):
            self.overtaken[subject] = overtaken
            return
        head = pending[0]
        if head.entry and head.entry.p2p:
            self._link_to_peer(subject, head.group, head.entry)
        elif head.seq is not None and (head.group.listed or head.group.size == len(self._subjects)):
            self._join(subject, meetings[0])
        if lacking := next((meeting for meeting in meetings if self._tallies[meeting].absent), None):
            self._join(subject, lacking)

    def _join(self, subject: Subject, meeting: Meeting) -> None:
        if meeting not in self.graph:
            tally = self._tallies[meeting]
            self.graph.add_edges_from((meeting, member, {"proven": proven}) for member, proven in tally.absent.items())
            self.graph.add_edges_from(((meeting, member) for member in tally.queued), proven=False, queued=True)
        self.graph.add_edge(subject, meeting)

    def _meeting(self, subject: Subject, wait: _Pending) -> Meeting:
        key = wait.group.name, wait.seq
        if key not in self._meetings:
            named = subject.activity.detail if subject.activity.state == "in-collective" else SOME_COLLECTIVE
            op = wait.entry.op if wait.entry else "collective" if named == SOME_COLLECTIVE else named
            self._meetings[key] = meeting = Meeting(op, wait.group, wait.seq)
            self._tallies[meeting] = self._tally(wait.group, wait.seq or 0)
        return self._meetings[key]

    def _tally(self, group: Group, seq: int) -> _Tally:
        tally = _Tally()
        wrapped = []
        for member in group.members:
            view = member.groups.get(group.name)
            if view is None or view.entered is None:
                if not (view and view.waiting):
                    tally.absent[member] = False
                    wrapped += [member] if _ring_holds_all_pending(member, view) else []
            elif view.counts_p2p:
                # A count that may include sends and receives still shows a member that is idle in this group.
                if view.waiting is False and 0 <= view.entered - seq <= (0 if group.has_p2p else _NEARBY):
                    tally.finished += 1
                elif not view.waiting or view.entered < seq:
                    tally.absent[member] = view.waiting is False and view.entered < seq
            elif view.entered < seq:
                tally.absent[member] = True
            elif _has_finished(view, seq):
                tally.finished += 1
            else:
                tally.inside += 1
                head = next(iter(self._pending[member]), None)
                if head and head.entry and (head.group, head.seq) != (group, seq):
                    tally.queued.append(member)
        if tally.inside > 1 and not tally.finished:
            # Those whose rings have lost this group are not inside, and cannot have finished what several are stuck in.
            tally.absent.update(dict.fromkeys(wrapped, True))
        return tally

    def _link_to_peer(self, subject: Subject, group: Group, entry: Collective) -> None:
        if entry.peer is None or not group.listed or not 0 <= entry.peer < len(group.members):
            return
        peer = group.members[entry.peer]
        view = peer.groups.get(group.name)
        answers = [
            other
            for other in (view.recent if view else ())
            if other.p2p and not other.done and other.op != entry.op and _is_member(group, other.peer, subject)
        ]
        head = next(iter(self._pending.get(peer, ())), None)
        meeting = Meeting(
            f"{entry.op} {'to' if 'send' in entry.op else 'from'} rank {peer.rank.number}", group, p2p=True
        )
        self.graph.add_edge(subject, meeting)
        if not (head and head.entry in answers):
            self.graph.add_edge(meeting, peer, proven=view is not None and not answers, queued=bool(answers))

    def _link_by_stacks(self) -> None:
        """Ranks that only a stack shows to wait: they wait for every rank that does not."""
        linked = [subject for subject in self._subjects if self.graph.succ[subject]]
        rest = [s for s in self._subjects if not self.graph.succ[s] and s not in self.overtaken]
        waiting = [s for s in rest if s.activity.state == "in-collective" or (s.waits_for_peers and not _counted(s))]
        waiting += [s for s in rest if s.activity.state == "starting" and not s.activity.plain]
        if not waiting and not linked:
            waiting = [s for s in rest if s.activity.state == "exiting" and not s.activity.plain]
        if not waiting and not linked:
            waiting = _parked_together(rest)
        absent = set(rest) - set(waiting)
        meetings: dict[tuple[str, str], Meeting] = {}
        for subject in waiting:
            key = subject.activity.state, subject.activity.detail
            if key not in meetings:
                meetings[key] = meeting = _meeting_on_stack(subject)
                self.graph.add_edges_from(((meeting, other) for other in rest if other in absent), proven=False)
            self.graph.add_edge(subject, meetings[key])


def _parked_together(subjects: list[Subject]) -> list[Subject]:
    """Most ranks, standing still on one line with nothing to show why, while another is plainly elsewhere.

    A sync point looks so where no native stack was taken.
    """
    parked = [s for s in subjects if s.look.frames and not (s.activity.plain or s.moving)]
    same = len({subject.look.frames for subject in parked}) == 1
    elsewhere = any(subject.activity.plain for subject in subjects)
    return parked if same and elsewhere and 2 * len(parked) > len(subjects) else []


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


def _ring_holds_all_pending(member: Subject, view: GroupProgress | None) -> bool:
    """Whether its recorder reaches back to a finished operation, and covers the backend of the group in `view`."""
    recorded = [group for group in member.groups.values() if any(entry.done for entry in group.recent)]
    return any(view is None or view.backend in ("", group.backend) for group in recorded)


def _has_finished(view: GroupProgress, seq: int) -> bool:
    unfinished = [entry.seq for entry in view.recent if not entry.done and not entry.p2p]
    return seq < min(unfinished) if unfinished else view.waiting is False or bool(view.recent)
