"""The claims on who waits for whose result."""

from collections.abc import Callable, Iterable, Iterator

from postmortem.model.diagnosis import Claim
from postmortem.model.explanation import Point, Support
from postmortem.model.facts import Awaits, Doing, Scheduled
from postmortem.wording.case import Case
from postmortem.wording.english import sentence
from postmortem.wording.places import at, quote_stack
from postmortem.wording.requests import awaited, shortage


def _awaits(case: Case, link: Support) -> Iterator[Claim]:
    """The ids that tie a waiter to the other end are in one file, and its stack may be in another."""
    doings = {fact.actor: fact for fact in (*link.facts, *case.facts(Doing)) if isinstance(fact, Doing)}
    for fact in (fact for fact in link.facts if isinstance(fact, Awaits)):
        doing = doings.get(fact.actor)
        where = f", {at(doing.location)}" if doing and doing.location else ""
        quote = quote_stack(doing.stack) if doing and doing.basis.source == fact.basis.source else ()
        yield Claim(
            f"{sentence(case.owners([fact]))} waits for {awaited(case, fact)}{where}.", fact.basis.source, quote
        )


def _scheduled(case: Case, link: Support) -> Iterator[Claim]:
    for fact in (fact for fact in link.facts if isinstance(fact, Scheduled)):
        has_groups = any(demand.is_placement_group for demand in fact.status.demands)
        yield Claim(shortage(fact, has_groups), fact.basis.source, fact.basis.lines)


CLAIMS: dict[Point, Callable[[Case, Support], Iterable[Claim]]] = {Point.AWAITS: _awaits, Point.SCHEDULED: _scheduled}
