"""Where the members of a group stand towards one of its collectives, by their sequence numbers."""

from collections.abc import Iterator

from msgspec import Struct, field

from postmortem.analysis.facts.index import Facts, age
from postmortem.model.explanation import Group
from postmortem.model.facts import Actor, Reached
from postmortem.model.progress import Collective, GroupProgress

_NEARBY = 256
"""A count that might be of sends and receives is taken for one of collectives if it is this close to theirs."""


class Pending(Struct, frozen=True):
    """An operation that a rank has entered and not finished."""

    group: Group
    entry: Collective | None
    """None where only a counter shows that something is unfinished."""
    seq: int | None
    """None where its number does not compare across ranks."""
    is_in_order: bool
    """Whether we know where it stands among the rank's other unfinished operations."""


class Attendance(Struct):
    absent: dict[Actor, bool] = field(default_factory=dict)
    """Those not known to have entered it, and for each whether a number shows that it has not."""
    queued: list[Actor] = field(default_factory=list)
    """Those that entered it behind an older unfinished operation. On a GPU it cannot start until that ends."""
    inside: list[Actor] = field(default_factory=list)
    finished: list[Actor] = field(default_factory=list)


def pending_of(reached: dict[str, Reached], groups: dict[str, Group]) -> list[Pending]:
    """Oldest first, as far as the order is known."""
    entries = [(entry, fact) for fact in reached.values() for entry in fact.group.recent if not entry.done]
    if len(entries) > 1:
        # A count of launches tells of the same waits as a better record does, under other names for their groups.
        entries = sorted([(entry, fact) for entry, fact in entries if not fact.only_launches] or entries, key=age)
    pending = [
        Pending(
            groups[fact.group.name],
            entry,
            None if entry.p2p or fact.group.counts_p2p else entry.seq,
            fact.is_whole_record,
        )
        for entry, fact in entries
    ]
    if len(pending) == len(reached) == 1:
        return pending
    return [*pending, *_only_counted(reached, groups, {each.group.name for each in pending})]


def _only_counted(reached: dict[str, Reached], groups: dict[str, Group], listed: set[str]) -> Iterator[Pending]:
    for name, fact in reached.items():
        view = fact.group
        if view.waiting and view.entered and not (view.counts_p2p or fact.only_launches) and name not in listed:
            yield Pending(groups[name], None, view.entered, fact.is_whole_record)


def attendance(facts: Facts, group: Group, seq: int, pending: dict[Actor, list[Pending]]) -> Attendance:
    tally = Attendance()
    for member in group.members:
        fact = facts.reached(member).get(group.name)
        view = fact.group if fact else None
        if view is None or view.entered is None:
            if not (view and view.waiting):
                tally.absent[member] = False
        elif view.counts_p2p:
            _by_mixed_count(tally, member, view, view.entered - seq, group.has_p2p)
        elif view.entered < seq:
            tally.absent[member] = True
        else:
            (tally.finished if _has_finished(view, seq) else tally.inside).append(member)
    tally.queued = [member for member in tally.inside if _is_queued(pending[member], group, seq)]
    if len(tally.inside) > 1 and not tally.finished:
        # Those whose rings have lost this group are not inside, and cannot have finished what several are stuck in.
        tally.absent.update({member: True for member in tally.absent if _has_lost_group(facts.reached(member), group)})
    return tally


def _by_mixed_count(tally: Attendance, member: Actor, view: GroupProgress, lead: int, has_p2p: bool) -> None:
    """A count that may include sends and receives still shows a member that is idle in this group."""
    if view.waiting is False and 0 <= lead <= (0 if has_p2p else _NEARBY):
        tally.finished.append(member)
    elif not view.waiting or lead < 0:
        tally.absent[member] = view.waiting is False and lead < 0


def _has_finished(view: GroupProgress, seq: int) -> bool:
    unfinished = [entry.seq for entry in view.recent if not entry.done and not entry.p2p]
    if unfinished:
        return seq < min(unfinished)
    return view.waiting is False or (view.waiting is not None and bool(view.recent))


def _is_queued(pending: list[Pending], group: Group, seq: int) -> bool:
    if not pending or pending[0].entry is None:
        return False
    head = pending[0]
    if head.group is group:
        return head.seq != seq
    return head.is_in_order and all(each.is_in_order for each in pending if each.group is group)


def _has_lost_group(reached: dict[str, Reached], group: Group) -> bool:
    """Whether its recorder has no entry of a group, though it reaches back to a finished operation of that backend."""
    own = reached.get(group.name)
    if own and own.group.entered is not None:
        return False
    recorded = (fact.group for fact in reached.values() if fact.is_whole_record and not fact.only_launches)
    backends = {view.backend for view in recorded if any(entry.done for entry in view.recent)}
    return bool(backends) and (own is None or own.group.backend in ("", *backends))
