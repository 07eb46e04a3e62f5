"""The evidence of a verdict. A claim cites one place in the input, and quotes only what stands there."""

from collections.abc import Callable, Iterable, Iterator

from postmortem.model.diagnosis import Claim
from postmortem.model.explanation import Point, Support
from postmortem.model.facts import RingValue
from postmortem.wording import rings
from postmortem.wording.case import Case
from postmortem.wording.claims import partings, reported, requests, sampled
from postmortem.wording.english import sentence
from postmortem.wording.sides import shown_sides, side_phrase

CLAIMS: dict[Point, Callable[[Case, Support], Iterable[Claim]]] = {
    **sampled.CLAIMS,
    **reported.CLAIMS,
    **requests.CLAIMS,
}


def claims_of(case: Case) -> tuple[Claim, ...]:
    links = [link for link in case.explanation.support if link.facts]
    first, *rest = [list(CLAIMS[link.point](case, link)) for link in links] or [[]]
    claims = (*first, *partings.claims(case), *_sides(case), *(claim for each in rest for claim in each))
    return tuple(dict.fromkeys(claims))


def _sides(case: Case) -> Iterator[Claim]:
    for side in shown_sides(case):
        value = side.value
        quote = rings.quote_entries(value.entries) if isinstance(value, RingValue) else value.basis.lines
        if side.doing is None or value.basis is not side.doing.basis or value.name:
            yield Claim(f"{sentence(side_phrase(case, side))}.", value.basis.source, quote)
