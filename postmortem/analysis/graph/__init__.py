"""Who waits for whom, and what follows from what."""

from collections.abc import Iterable
from functools import cached_property
from typing import TypeVar

from postmortem.analysis.facts.index import Facts, earliest
from postmortem.analysis.graph.advance import (
    advances,
    at_work,
    is_final,
    was_advancing_when_interrupted,
    without_outdated_samples,
)
from postmortem.analysis.graph.consequences import causes
from postmortem.analysis.graph.requests import Requests
from postmortem.analysis.graph.waits import Waits
from postmortem.model.facts import (
    Actor,
    Covered,
    Doing,
    Ended,
    EndKind,
    Fact,
    Failed,
    GaveUp,
    Reason,
    Report,
    RunState,
    Stepped,
    Watched,
)
from postmortem.model.reports import FailureKind

_Fact = TypeVar("_Fact", bound=Fact)


class Graph:
    """What an explainer reasons from. A root is a rank that waits for nobody, a cycle, or a report with no cause."""

    def __init__(self, facts: Facts) -> None:
        self.all_facts = facts
        self.facts = without_outdated_samples(facts)
        self.job = facts.job
        self.requests = Requests(self.facts)
        self.advances = advances(self.facts, self.requests)
        self.waits = Waits(self.facts, self.requests)
        self.cause_of = causes(self.facts, self.waits)
        """For each report that is shown to follow from another fact, that fact."""

    def roots(self, facts: Iterable[_Fact]) -> list[_Fact]:
        return [fact for fact in facts if fact not in self.cause_of]

    @cached_property
    def watched(self) -> Watched | None:
        return next(iter(self.facts.of(Watched)), None)

    @property
    def is_well(self) -> bool:
        """Whether the job was seen to go on, or to end well, after whatever its logs report."""
        return self.advances or (self.watched is not None and self.watched.state is RunState.SUCCEEDED)

    @cached_property
    def at_work(self) -> list[Doing]:
        return at_work(self.facts, self.requests)

    @cached_property
    def was_seen_alive(self) -> bool:
        return any(doing.is_alive for doing in (*self.facts.seen, *self.facts.others))

    @cached_property
    def is_over(self) -> bool:
        """Whether the job is known to have ended, so that nothing more can be collected from it."""
        if self.was_seen_alive:
            return self.job.was_seen_to_end
        ends = (*self.facts.of(Ended), *self.facts.of(Failed), *self.facts.of(GaveUp))
        return self.job.was_seen_to_end or any(map(_ends_the_job, ends))

    @cached_property
    def own_failures(self) -> list[Failed]:
        """The failures that follow from nothing, or only from another failure of a process."""

        def is_own(fact: Fact | None) -> bool:
            return isinstance(fact, Failed) and fact.kind is not FailureKind.TRANSPORT

        failures = filter(is_own, self.facts.of(Failed))
        return [fact for fact in failures if fact not in self.cause_of or is_own(self.cause_of[fact])]

    @cached_property
    def first_timeout(self) -> GaveUp | None:
        """The report with which the waiting began. None where a sample has seen it for itself."""
        timeouts = self.facts.gave_up(Reason.TIMEOUT)
        was_seen = any(self.facts.doing(actor).is_alive for actor in self.waits.waiting)
        return earliest(timeouts) if timeouts and not was_seen else None

    @cached_property
    def was_ended_first(self) -> bool:
        """Whether the job was told to end while it was well, so that its ranks' waits are only the fallout."""
        causes = [self.cause_of.get(fact) for fact in self.facts.gave_up(Reason.TIMEOUT)]
        if self.job.was_captured:
            return False
        if causes:
            return all(isinstance(cause, Ended) for cause in causes)
        return was_advancing_when_interrupted(self.facts)

    @cached_property
    def was_interrupted_in_training(self) -> bool:
        """Ctrl-C often finds a job that trains well in a collective, or in a wait for its next batch."""
        has_trained = bool(self.facts.of(Stepped))
        return has_trained and bool(self.facts.ended(EndKind.INTERRUPT)) and self.facts.samples < 2

    @cached_property
    def victims(self) -> set[Actor]:
        """The ranks that wait for a peer, or report that they waited for one or lost one."""
        return {*self.waits.waiting, *(fact.actor for fact in self.facts.of(GaveUp) if fact.actor.number is not None)}

    @cached_property
    def sole_silent(self) -> Covered | None:
        """The one rank that is no victim, where the input has the place in which it would have said so."""
        rest = [actor for actor in self.facts.ranks if actor not in self.victims]
        return self.coverage_of(rest[0]) if len(rest) == 1 else None

    def coverage_of(self, actor: Actor) -> Covered | None:
        own = [fact for fact in self.facts.of(Covered) if fact.actor is actor]
        return min(own, key=lambda fact: (fact.flaw is not None, fact.is_missing_dump), default=None)


def _ends_the_job(report: Report) -> bool:
    if isinstance(report, Ended) and report.kind in (EndKind.TERMINATED, EndKind.INTERRUPT, EndKind.SIGTERM):
        return True
    return is_final(report)
