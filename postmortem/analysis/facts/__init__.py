"""Turns each source into the same typed facts. No later step asks where a fact came from."""

from postmortem.analysis.facts import (
    collectives,
    coverage,
    log_events,
    log_waits,
    log_warnings,
    processes,
    requests,
    run_record,
    stacks,
    watchdog,
    xla_rings,
)
from postmortem.analysis.facts.actors import Actors
from postmortem.analysis.facts.index import Facts
from postmortem.analysis.facts.outline import outline_of
from postmortem.model.job import Job

_ADAPTERS = (
    stacks,
    requests,
    collectives,
    processes,
    xla_rings,
    run_record,
    log_events,
    log_waits,
    watchdog,
    log_warnings,
    coverage,
)


def facts_of(job: Job) -> Facts:
    actors = Actors(job)
    outline = outline_of(job, actors)
    facts = [fact for adapter in _ADAPTERS for fact in adapter.facts(job, actors, outline)]
    return Facts(outline, facts, set_aside=log_events.set_aside(job, actors))
