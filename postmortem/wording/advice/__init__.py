"""What to do next.

In a step, `{who}` stands for the culprits, `{noun}` and `{nouns}` for what a rank is called, `{place}` for the line,
`{at}` for " at" and that line if one is known, `{fork}` likewise for the line at which the ranks parted, and `{pid}`
for the culprits' pids.
"""

from collections.abc import Iterable, Iterator

from postmortem.catalogue.entry import KnownFailure, Only
from postmortem.model.explanation import Doubt, Explanation
from postmortem.model.facts import Failed, GaveUp
from postmortem.model.faults import FaultKind
from postmortem.wording.advice import crashes, frameworks, hangs, requests
from postmortem.wording.advice.done import still_to_do
from postmortem.wording.advice.phrases import RUN, Advice, Topic
from postmortem.wording.case import Case
from postmortem.wording.places import place

ADVICE: Advice = {**hangs.ADVICE, **crashes.ADVICE, **requests.ADVICE}
_MOST_PIDS = 8
_ALL_ALIKE = "As it is the same everywhere, it should show in a run of one process too."
_COORDINATOR_IDS = (
    "The numbers here are the task ids at JAX's coordinator. On a TPU, `jax.process_index()` may be another number: "
    "go by the host."
)


def next_steps_of(case: Case) -> tuple[str, ...]:
    explanation = case.explanation
    steps = [*_of_known_failure(case, case.known_failure)] if case.known_failure else [*_of_its_kind(case)]
    steps += _advice(case, _what_to_collect(explanation))
    if case.has_coordinator_ids:
        steps.append(_COORDINATOR_IDS)
    return tuple(dict.fromkeys(filter(None, (still_to_do(case, step) for step in steps)))) or (RUN,)


def _of_its_kind(case: Case) -> Iterator[str]:
    explanation = case.explanation
    failure = next((fact for fact in explanation.facts[:1] if isinstance(fact, Failed)), None)
    if explanation.kind.cause == "undetermined":
        yield from _advice(case, _what_to_collect(explanation))
    yield from _advice(case, [*([failure.trait] if failure and failure.trait else []), explanation.kind])
    if explanation.kind is FaultKind.EXCEPTION and explanation.total:
        yield _ALL_ALIKE


def _of_known_failure(case: Case, entry: KnownFailure) -> Iterator[str]:
    """A framework's own terms come first: for this very failure, or else for its kind where the entry is general."""
    topics: list[Topic] = [entry.id]
    if entry.is_general and case.explanation.kind is not FaultKind.EXCEPTION:
        topics.append(case.explanation.kind)
    yield from _advice(case, topics, general={})
    yield from _on_its_platform(case, entry.steps)


def _advice(case: Case, topics: Iterable[Topic], general: Advice = ADVICE) -> Iterator[str]:
    tables = [*(frameworks.ADVICE.get(name, {}) for name in case.frameworks), general]
    words = _words(case)
    for topic in topics:
        steps = next((table[topic] for table in tables if topic in table), ())
        yield from (step.format(**words) for step in _on_its_platform(case, steps))


def _on_its_platform(case: Case, steps: Iterable[str | Only]) -> Iterator[str]:
    for step in steps:
        if isinstance(step, str):
            yield step
        elif step.platform in case.platforms:
            yield step.text


def _what_to_collect(explanation: Explanation) -> Iterator[Topic]:
    if explanation.kind.outcome not in ("hang", "unknown"):
        return
    if Doubt.LINES_FOLDED in explanation.doubts:
        yield Doubt.LINES_FOLDED
    if Doubt.RANKS_UNSEEN in explanation.doubts and not explanation.culprits:
        yield Doubt.RANKS_UNSEEN
    if Doubt.NO_STACK in explanation.doubts or (explanation.onset and not explanation.place):
        yield Doubt.NO_STACK
    if isinstance(explanation.onset, GaveUp):
        yield explanation.onset.of


def _words(case: Case) -> dict[str, str]:
    frame, parting = case.explanation.place, case.explanation.parting
    spot = "" if frame is None else f"{frame.function}()" if frame.native else place(frame)
    pids = dict.fromkeys(str(actor.ids.pid or "PID") for actor in case.explanation.culprits[:_MOST_PIDS])
    return {
        "who": case.names(case.explanation.culprits, f"some {case.nouns}"),
        "noun": case.noun,
        "nouns": case.nouns,
        "place": spot or "its last line",
        "at": f" at {spot}" if spot else "",
        "fork": f" at {place(parting.line.frame)}" if parting and parting.line else "",
        "pid": " ".join(pids) or "PID",
    }
