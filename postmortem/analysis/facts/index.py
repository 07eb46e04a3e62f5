"""All the facts on a job, by class and by actor. Where sources tell of the same thing, it is held once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TypeVar, cast

from msgspec.structs import replace

from postmortem.activity.classify import Activity
from postmortem.activity.frames import Frame
from postmortem.activity.ownership import location_of, user_indexes
from postmortem.analysis.facts.outline import JobOutline
from postmortem.knowledge.acts import Act
from postmortem.model.clock import before
from postmortem.model.common import Source
from postmortem.model.facts import Actor, Basis, Doing, Ended, EndKind, Fact, GaveUp, Reached, Reason, Report, Stepped
from postmortem.model.progress import Collective

_Fact = TypeVar("_Fact", bound=Fact)
_NOT_SEEN = Activity.of(Act.NOT_SEEN)
_NOWHERE = Basis(Source("the job's size"))


def earliest(facts: Sequence[_Fact]) -> _Fact:
    """Where their order cannot be told, the first in the order given."""
    best = facts[0]
    for fact in facts:
        if before(fact.basis.time, best.basis.time):
            best = fact
    return best


def latest(facts: Sequence[_Fact]) -> _Fact:
    """Where their order cannot be told, the last in the order given."""
    best = facts[-1]
    for fact in reversed(facts):
        if before(best.basis.time, fact.basis.time):
            best = fact
    return best


def last_step(steps: Sequence[Stepped]) -> tuple[Stepped, ...]:
    """By preference one that has a number. Empty where there is none."""
    counted = [step for step in steps if step.count is not None]
    return (latest(counted or steps),) if steps else ()


def actors_of(facts: Iterable[Fact]) -> tuple[Actor, ...]:
    return tuple(dict.fromkeys([fact.actor for fact in facts]))


def hosts_of(actors: Iterable[Actor]) -> tuple[str, ...]:
    return tuple(sorted({actor.ids.host for actor in actors if actor.ids.host}))


def hosts_named_by(facts: Iterable[Fact]) -> tuple[str, ...]:
    return tuple(sorted({host for fact in facts if isinstance(fact, Report) for host in fact.named_hosts}))


def numbered_actors(facts: Iterable[Fact]) -> tuple[Actor, ...]:
    """Those that have a global rank, in its order."""
    numbered = (actor for actor in actors_of(facts) if actor.number is not None)
    return tuple(sorted(numbered, key=lambda actor: actor.number or 0))


class Facts:
    def __init__(self, job: JobOutline, facts: Sequence[Fact], set_aside: Sequence[Report] = ()) -> None:
        self.job = job
        self.ranks = job.ranks
        self.all = facts
        self.set_aside = set_aside
        """Reports that the job outlived, or that are about another job. They are only shown."""
        self._by_class: dict[type, list[Fact]] = defaultdict(list)
        self._records: dict[type, list[Fact]] = defaultdict(list)
        for fact in facts:
            self._by_class[type(fact)].append(fact)
        for kind in filter(lambda kind: issubclass(kind, Report), self._by_class):
            reports = cast(list[Report], self._by_class[kind])
            self._records[kind] = [report for report in reports if report.reporter.is_host]
            self._by_class[kind] = [report for report in reports if not report.reporter.is_host]
        self._gave_up: dict[tuple[Reason, ...], list[GaveUp]] = {}
        self._reached = _merged_progress(self.of(Reached))
        self._doing = self._one_doing_each()
        self._seen = {actor: doing for actor, doing in self._doing.items() if doing.is_seen}

    def of(self, kind: type[_Fact]) -> list[_Fact]:
        """The facts of exactly this class, less the hosts' records."""
        return cast(list[_Fact], self._by_class[kind])

    def records(self, kind: type[_Fact]) -> list[_Fact]:
        """Those from the kernel's and the scheduler's records, which may be about this job."""
        return cast(list[_Fact], self._records[kind])

    def gave_up(self, *reasons: Reason) -> list[GaveUp]:
        if reasons not in self._gave_up:
            self._gave_up[reasons] = [fact for fact in self.of(GaveUp) if fact.reason in reasons]
        return self._gave_up[reasons]

    def ended(self, *kinds: EndKind) -> list[Ended]:
        return [fact for fact in self.of(Ended) if fact.kind in kinds]

    def doing(self, actor: Actor) -> Doing:
        """What it was doing when the trouble began."""
        return self._doing.get(actor) or Doing(actor, _NOWHERE, _NOT_SEEN)

    def seen_among(self, actors: Iterable[Actor]) -> list[Doing]:
        """Of those of which we know anything."""
        return list(filter(None, map(self._seen.get, actors)))

    def reached(self, actor: Actor) -> dict[str, Reached]:
        """How far it has come, by the name of each group."""
        return self._reached.get(actor, {})

    @cached_property
    def with_progress(self) -> list[Actor]:
        return list(self._reached)

    @cached_property
    def seen(self) -> list[Doing]:
        return self.seen_among(self.ranks)

    @cached_property
    def others(self) -> list[Doing]:
        """Of the drivers, actors, threads and tasks that are no ranks."""
        return [doing for actor, doing in self._doing.items() if actor.title and actor.rank is None]

    @cached_property
    def unseen(self) -> list[Actor]:
        return [actor for actor in self.ranks if actor not in self._seen]

    @cached_property
    def is_whole(self) -> bool:
        """Whether we are known to have seen every rank."""
        return not self.unseen and self.job.size_is_known and len(self.ranks) >= self.job.size

    @cached_property
    def is_partial(self) -> bool:
        """Whether the job is known to have ranks of which we have nothing."""
        lacks_ranks = self.job.size_is_stated and len(self.ranks) < self.job.size
        return bool(self.unseen) or lacks_ranks or (self.job.has_unreached_hosts and not self.is_whole)

    @cached_property
    def samples(self) -> int:
        return max([len(doing.history) for doing in (*self.seen, *self.others)], default=0)

    def _one_doing_each(self) -> dict[Actor, Doing]:
        best: dict[Actor, Doing] = {}
        for doing in self.of(Doing):
            if doing.actor not in best or _worth(doing) > _worth(best[doing.actor]):
                best[doing.actor] = doing
        for actor, groups in self._reached.items():
            best[actor] = _with_progress(best.get(actor) or Doing(actor, _NOWHERE, _NOT_SEEN), list(groups.values()))
        return best


def _worth(doing: Doing) -> int:
    """A sample of a rank at work comes first. That it has ended says less than what it reported before it did."""
    if not doing.basis.is_sampled:
        return 4 if doing.activity.may_wait_for_peers and doing.activity.state != "unknown" else 2
    if doing.activity.state in ("unknown", "gone"):
        return int(doing.is_seen)
    is_core_file = not (doing.is_alive or doing.stack)
    return 3 if doing.has_ended or is_core_file else 5


def _merged_progress(facts: list[Reached]) -> dict[Actor, dict[str, Reached]]:
    merged: dict[Actor, dict[str, Reached]] = {}
    for fact in facts:
        groups = merged.setdefault(fact.actor, {})
        known = groups.get(fact.group.name)
        groups[fact.group.name] = _merge(known, fact) if known else fact
    return merged


def _merge(a: Reached, b: Reached) -> Reached:
    """Two readings of one group. A recorder knows more than a counter, unless it has fallen behind."""

    def worth(fact: Reached) -> tuple[bool, int, bool, int]:
        group = fact.group
        return (
            group.entered is not None and not group.counts_p2p,
            group.entered or 0,
            fact.is_whole_record,
            len(group.recent),
        )

    best, other = (a, b) if worth(a) >= worth(b) else (b, a)
    first, second = best.group, other.group
    group = replace(
        first,
        description=first.description or second.description,
        backend=first.backend or second.backend,
        members=first.members or second.members,
        waiting=second.waiting if first.waiting is None else first.waiting,
        recent=first.recent or (second.recent if second.entered == first.entered else ()),
    )
    basis = other.basis if group.recent and not first.recent else best.basis
    return replace(best, basis=basis, group=group, size=best.size or other.size)


def age(pending: tuple[Collective, Reached]) -> tuple[bool, int]:
    """Sorts a rank's unfinished operations, the oldest first, as far as their order is known."""
    entry, fact = pending
    return not fact.is_whole_record, entry.order


def _call_site(doing: Doing, entry: Collective) -> Frame | None:
    """A GPU's host goes on after the call, and stands at some later line that needs the result."""
    is_telling = entry.frames and (user_indexes(entry.frames) or not doing.stack)
    return location_of(entry.frames) if is_telling else None


def _with_progress(doing: Doing, groups: list[Reached]) -> Doing:
    """A rank that may be waiting, and has an unfinished operation, is in that operation."""
    activity = doing.activity
    if doing.is_elsewhere or activity.state in ("starting", "exiting"):
        return doing
    pending = [(entry, fact) for fact in groups for entry in fact.group.recent if not entry.done]
    if pending:
        entry, fact = min(pending, key=age) if pending[1:] else pending[0]
        act = Act.SEND_OR_RECEIVE if entry.p2p else Act.COLLECTIVE
        site = _call_site(doing, entry)
        return replace(
            doing,
            call_source=fact.basis.source if doing.stack and site not in (None, doing.location) else None,
            basis=doing.basis if doing.is_seen else fact.basis,
            activity=Activity.of(Act.TIMED_OUT if activity.act is Act.TIMED_OUT else act, entry.op),
            location=site or doing.location,
            pending=(fact.group, entry),
        )
    basis = doing.basis if doing.is_seen else groups[0].basis
    if activity.state != "in-collective" and any(fact.group.waiting for fact in groups):
        return replace(doing, basis=basis, activity=Activity.of(Act.COLLECTIVE))
    if doing.is_seen:
        return doing
    last = max((entry for fact in groups for entry in fact.group.recent[-1:]), key=attrgetter("order"), default=None)
    return replace(doing, basis=basis, activity=Activity.of(Act.IN_NO_COLLECTIVE), last_finished=last)
