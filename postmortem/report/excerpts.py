"""Chooses what to show of the parts of a diagnosis that can be long."""

import re
from collections import defaultdict
from typing import NamedTuple

from postmortem.model.common import Gap
from postmortem.model.diagnosis import Diagnosis, Moment, Position, ProgressView
from postmortem.report import wording
from postmortem.wording.hosts import steady

_SHORT_TIMELINE = 10
_PACKAGES = frozenset({"python", "torch", "torch_xla", "libtpu", "jax", "jaxlib", "nccl", "cuda"})
_OWN_TO_A_HOST = frozenset({"rank", "procid", "localid", "nodeid", "nodename", "hostname", "id", "index", "uptime"})


class ShownLine(NamedTuple):
    number: int
    text: str
    is_here: bool


class Variant(NamedTuple):
    value: str
    hosts: list[str]


class EnvironmentRow(NamedTuple):
    label: str
    variants: list[Variant]
    """The commonest first."""
    differs: bool
    """Whether hosts that should agree do not."""


def code_around(diagnosis: Diagnosis, reach: int) -> list[ShownLine]:
    """The source within `reach` lines of the verdict's, without the indentation that all of them share."""
    here = diagnosis.verdict.location.line if diagnosis.verdict.location else None
    if here is None or here not in diagnosis.code:
        return []
    lines = {number: text.rstrip() for number, text in diagnosis.code.items() if abs(number - here) <= reach}
    filled = [number for number, text in lines.items() if text or number == here]
    indent = min((len(text) - len(text.lstrip()) for text in lines.values() if text), default=0)
    return [
        ShownLine(number, lines[number][indent:], number == here)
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


def environment_facts(diagnosis: Diagnosis) -> list[EnvironmentRow]:
    """Each label with its values: those that differ between hosts, then versions, hardware and variables."""
    environment = diagnosis.environment
    hosts = sorted(environment, key=wording.natural_order)
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for host in hosts:
        for label, value in environment[host].items():
            values[label][host] = value
    # A host of which we know next to nothing lacks a variable only because we did not see it.
    with_variables = [host for host in hosts if any(map(_is_variable, environment[host]))]
    facts = [_fact(label, by_host, with_variables if _is_variable(label) else []) for label, by_host in values.items()]
    return sorted(facts, key=lambda fact: (not fact.differs, fact.label not in _PACKAGES, _is_variable(fact.label)))


def _fact(label: str, by_host: dict[str, str], expected_on: list[str]) -> EnvironmentRow:
    lasting = {value: steady(value) for value in set(by_host.values())}
    differs = len(set(lasting.values())) > 1
    hosts_by_value = defaultdict(list)
    for host, value in by_host.items():
        hosts_by_value[lasting[value] if differs else value].append(host)
    if lacking := [host for host in expected_on if host not in by_host]:
        hosts_by_value["(not set)"], differs = lacking, True
    variants = sorted((Variant(*item) for item in hosts_by_value.items()), key=lambda one: -len(one.hosts))
    return EnvironmentRow(label, variants, differs and _OWN_TO_A_HOST.isdisjoint(re.split(r"[_ ]", label.lower())))


def _is_variable(label: str) -> bool:
    return label.isupper() and "_" in label


def first_failure(diagnosis: Diagnosis) -> Moment | None:
    return next((moment for moment in diagnosis.timeline if moment.role == "first"), None)


def first_label(diagnosis: Diagnosis) -> str:
    """A hang fails only when somebody gives up on it."""
    return "First failure" if diagnosis.verdict.outcome == "crash" else "First report"
