"""The summary of a verdict. Each kind of fault has one function, in the module for its family."""

from collections.abc import Callable

from postmortem.model.explanation import Trouble
from postmortem.model.facts import Report
from postmortem.model.faults import FaultKind
from postmortem.wording.case import Case
from postmortem.wording.partings import why_they_parted
from postmortem.wording.requests import chain_of_waits
from postmortem.wording.sentences import absence, disagreement, endings, failures, progress, requests, undetermined

SENTENCES: dict[FaultKind, Callable[[Case], str]] = {
    **absence.SENTENCES,
    **disagreement.SENTENCES,
    **endings.SENTENCES,
    **failures.SENTENCES,
    **progress.SENTENCES,
    **requests.SENTENCES,
    **undetermined.SENTENCES,
}
_MOST_HOSTS = 4


def summary_of(case: Case) -> str:
    told = SENTENCES[case.explanation.kind](case).strip()
    meaning = [case.known_failure.meaning] if case.known_failure else []
    more = [*why_they_parted(case), *chain_of_waits(case), *_named_hosts(case, told), *_nameless_host(case), *meaning]
    return " ".join((told if told.endswith((".", "!", "?")) or not more else told + ".", *more))


def _named_hosts(case: Case, told: str) -> list[str]:
    hosts = dict.fromkeys(host for fact in case.facts(Report) for host in fact.named_hosts if host not in told)
    rest = f" and {len(hosts) - _MOST_HOSTS:,} more" if len(hosts) > _MOST_HOSTS else ""
    return [f"It names {', '.join(list(hosts)[:_MOST_HOSTS])}{rest}."] if hosts else []


def _nameless_host(case: Case) -> list[str]:
    explanation = case.explanation
    is_of_a_host = explanation.root is Trouble.HOST_FAULT and explanation.kind is FaultKind.DEVICE_FAULT
    if not is_of_a_host or explanation.hosts or not explanation.culprits:
        return []
    return [f"The host at fault is that of {case.who}; the input does not give its name."]
