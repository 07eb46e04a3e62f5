"""Chooses what to show of the parts of a diagnosis that can be long."""

from collections import defaultdict
from typing import NamedTuple

from postmortem.model.common import Gap
from postmortem.model.diagnosis import Diagnosis, Moment, Position, ProgressView
from postmortem.report import wording

_SHORT_TIMELINE = 10


class CodeLine(NamedTuple):
    number: int
    text: str
    is_here: bool


class Variant(NamedTuple):
    value: str
    hosts: list[str]


class Fact(NamedTuple):
    label: str
    variants: list[Variant]
    """The commonest first."""
    differs: bool
    """Whether hosts that should agree do not."""


def code_around(diagnosis: Diagnosis, reach: int) -> list[CodeLine]:
    """The source within `reach` lines of the verdict's, without the indentation that all of them share."""
    here = diagnosis.verdict.location.line if diagnosis.verdict.location else None
    if here is None or here not in diagnosis.code:
        return []
    lines = {number: text.rstrip() for number, text in diagnosis.code.items() if abs(number - here) <= reach}
    filled = [number for number, text in lines.items() if text or number == here]
    indent = min((len(text) - len(text.lstrip()) for text in lines.values() if text), default=0)
    return [
        CodeLine(number, lines[number][indent:], number == here)
        for number in sorted(lines)
        if min(filled) <= number <= max(filled)
    ]


def timeline_around_first(diagnosis: Diagnosis, most: int, before: int = 2) -> tuple[Moment, ...]:
    """At most `most` moments in a row, the first failure among them."""
    first = next((index for index, moment in enumerate(diagnosis.timeline) if moment.role == "first"), 0)
    start = max(0, first - before) if len(diagnosis.timeline) > min(most, _SHORT_TIMELINE) else 0
    return diagnosis.timeline[start : start + most]


def both_ends(view: ProgressView, most: int) -> tuple[Position, ...]:
    """The furthest and the hindmost positions."""
    positions = view.positions
    return positions if len(positions) <= most else positions[: most // 2] + positions[-(most // 2) :]


def folded_gaps(diagnosis: Diagnosis) -> list[Gap]:
    """Gaps with one reason and one remedy, as one."""
    alike = defaultdict(list)
    for gap in dict.fromkeys(diagnosis.gaps):
        alike[gap.why, gap.remedy].append(gap.what)
    return [Gap(wording.listed(whats, 3), why, remedy) for (why, remedy), whats in alike.items()]


def environment_facts(diagnosis: Diagnosis) -> list[Fact]:
    """Each label with its values, those that differ between hosts first."""
    values: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for host in sorted(diagnosis.environment, key=wording.natural_order):
        for label, value in diagnosis.environment[host].items():
            values[label][value].append(host)
    # A host of which we know next to nothing lacks a variable because we did not see it.
    with_variables = {host for host, facts in diagnosis.environment.items() if any(map(_is_variable, facts))}
    facts = []
    for label, hosts_by_value in values.items():
        if _is_variable(label) and (lacking := with_variables.difference(*hosts_by_value.values())):
            hosts_by_value["(not set)"] = sorted(lacking, key=wording.natural_order)
        variants = sorted((Variant(*item) for item in hosts_by_value.items()), key=lambda one: -len(one.hosts))
        facts.append(Fact(label, variants, len(variants) > 1 and not _varies_by_right(label)))
    return sorted(facts, key=lambda fact: (not fact.differs, _is_variable(fact.label)))


def _is_variable(label: str) -> bool:
    return label.isupper() and "_" in label


def _varies_by_right(label: str) -> bool:
    words = set(label.lower().replace("_", " ").split())
    return not words.isdisjoint(_OWN_TO_A_HOST)


_OWN_TO_A_HOST = frozenset(
    {"rank", "procid", "localid", "nodeid", "nodename", "hostname", "id", "index", "available", "free", "used", "load"}
)


def telling_progress(diagnosis: Diagnosis, most: int) -> list[ProgressView]:
    """Those in which someone is behind come first."""
    views = [view for view in diagnosis.progress if view.positions]
    return sorted(views, key=lambda view: not any(position.behind for position in view.positions))[:most]


def first_failure(diagnosis: Diagnosis) -> Moment | None:
    return next((moment for moment in diagnosis.timeline if moment.role == "first"), None)
