"""The verdict: an explanation, put into words."""

from collections.abc import Iterable, Iterator
from itertools import starmap

from postmortem.activity.frames import Stack
from postmortem.activity.trainers import trainer_on
from postmortem.analysis.graph import Graph
from postmortem.analysis.views.action import action_for
from postmortem.analysis.views.known_failure import known_failure_of
from postmortem.knowledge import deepspeed
from postmortem.model.diagnosis import HeldValue, PartingView, VariableView, Verdict
from postmortem.model.explanation import Explanation
from postmortem.model.facts import Actor, Ended, Failed, GaveUp, Report
from postmortem.model.platforms import Platform
from postmortem.model.reports import Reporter
from postmortem.wording.advice import next_steps_of
from postmortem.wording.case import Case
from postmortem.wording.claims import claims_of
from postmortem.wording.labels import LABELS, whose_line
from postmortem.wording.sentences import summary_of

_ENOUGH = 16
"""How many stacks of each kind are searched for a trainer's frames."""


def case_of(graph: Graph, explanation: Explanation) -> Case:
    runtime = graph.job.runtime
    return Case(
        explanation,
        runtime.noun,
        (*_trainers(graph, explanation), runtime.name),
        graph.job.platforms,
        known_failure_of(graph, explanation),
        has_coordinator_ids=_has_coordinator_ids(graph, explanation),
        settings=graph.job.settings,
        is_over=graph.is_over,
    )


def verdict_of(case: Case) -> Verdict:
    explanation, known = case.explanation, case.known_failure
    culprits = ranks_of(explanation.culprits)
    return Verdict(
        explanation.kind.outcome,
        explanation.kind.cause,
        explanation.confidence,
        summary_of(case),
        culprits=tuple(actor.number for actor in culprits if actor.number is not None),
        culprit_ids=tuple(actor.id for actor in culprits),
        suspect_ids=tuple(actor.id for actor in ranks_of(explanation.suspects) if actor not in culprits),
        hosts=explanation.hosts,
        location=explanation.place,
        evidence=claims_of(case),
        next_steps=next_steps_of(case),
        known_failure=known.id if known else None,
        parting=_parting(case),
        action=action_for(explanation, known),
        label=LABELS.get(explanation.kind, ""),
        located=whose_line(case),
    )


def _parting(case: Case) -> PartingView | None:
    parting = case.explanation.parting
    if parting is None or parting.line is None:
        return None

    def held(value: str, actors: tuple[Actor, ...]) -> HeldValue:
        numbers = sorted(actor.number for actor in actors if actor.number is not None)
        return HeldValue(value, tuple(numbers), case.names(actors))

    values = (
        VariableView(each.name, tuple(starmap(held, each.holders.items()))) for each in case.explanation.differences
    )
    return PartingView(parting.line.frame, parting.line.text, parting.is_proven, tuple(values))


def ranks_of(actors: Iterable[Actor]) -> list[Actor]:
    """In the order of their numbers, with each process of several cores given as those."""
    ranks = dict.fromkeys(core for actor in actors for core in actor.cores or (actor.process,) if core.id)
    return sorted(ranks, key=lambda actor: (actor.number is None, actor.number or 0))


def _has_coordinator_ids(graph: Graph, explanation: Explanation) -> bool:
    if graph.job.runtime.name != "jax" or Platform.TPU not in graph.job.platforms:
        return False
    named = {actor for fact in graph.facts.of(GaveUp) for actor in (*fact.missing, fact.first)}
    return any(
        actor.number is not None and actor.rank and actor.rank.process.coordinator_id is None
        for actor in explanation.culprits
        if graph.job.was_captured or actor in named
    )


def _trainers(graph: Graph, explanation: Explanation) -> Iterator[str]:
    if trainer := next(filter(None, map(trainer_on, _telling_stacks(graph, explanation))), None):
        yield trainer.name
    if any(fact.reporter is Reporter.DEEPSPEED for fact in graph.facts.of(Ended)):
        yield deepspeed.TRAINER.name


def _telling_stacks(graph: Graph, explanation: Explanation) -> Iterator[Stack]:
    facts = graph.facts
    yield from (fact.stack for fact in explanation.facts[:_ENOUGH] if isinstance(fact, Report))
    yield from (facts.doing(actor).stack for actor in (*explanation.culprits[:1], *graph.waits.waiting[:_ENOUGH]))
    yield from (fact.stack for fact in (*facts.of(Failed)[:_ENOUGH], *facts.of(GaveUp)[:_ENOUGH]))
