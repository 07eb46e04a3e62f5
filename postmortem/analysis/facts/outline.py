"""What is true of the job as a whole: its ranks, its size, its runtime, its source."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import islice

from msgspec import Struct, field

from postmortem.activity.blocks import Code
from postmortem.activity.ownership import library_path
from postmortem.analysis.facts.actors import Actors
from postmortem.analysis.facts.platforms import platforms_of
from postmortem.analysis.facts.settings import settings_of
from postmortem.knowledge import FRAMEWORKS, torch, torch_xla
from postmortem.knowledge.framework import Runtime
from postmortem.model.common import Source
from postmortem.model.events import TROUBLE
from postmortem.model.facts import Actor
from postmortem.model.job import Job
from postmortem.model.platforms import Platform
from postmortem.model.statements import Statement

_RUNTIMES = tuple(framework.runtime for framework in FRAMEWORKS if framework.runtime)
_ENOUGH = 256
"""How many processes, or events, are searched for signs of a runtime."""


class JobOutline(Struct, frozen=True, kw_only=True):
    ranks: Sequence[Actor]
    size: int
    """The job has this many ranks, or more."""
    size_is_known: bool = False
    size_is_stated: bool = False
    """Whether the job itself says so, and we did not just count its launchers' children."""
    runtime: Runtime = torch.RUNTIME
    platforms: frozenset[Platform] = frozenset(Platform)
    settings: frozenset[str] = frozenset()
    code: Code = field(default_factory=dict)
    code_sources: Mapping[tuple[str, int], Source] = field(default_factory=dict)
    statements: Mapping[str, Collection[Statement]] = field(default_factory=dict)
    """By file, in the order of their lines."""
    blocks_in_collectives: bool = False
    """Whether a rank is known to stay in a collective until that ends, as under Gloo."""
    was_captured: bool = False
    was_seen_to_end: bool = False
    """By `run` or `watch`."""
    has_unreached_hosts: bool = False
    has_unlisted_groups: bool = False
    """Whether some source says that there are groups of which it tells nothing."""


def outline_of(job: Job, actors: Actors) -> JobOutline:
    samples = (sample for process in job.processes for sample in process.samples)
    runtime = _runtime_in_samples(job) or _runtime_in_logs(job) or torch.RUNTIME
    if runtime.name == "torch_xla" and any(torch_xla.uses_spmd(rank.process.environment) for rank in job.ranks):
        runtime = runtime._replace(noun="process")
    return JobOutline(
        ranks=actors.ranks,
        size=actors.size,
        size_is_known=actors.size_is_known,
        size_is_stated=job.world_size is not None,
        runtime=runtime,
        platforms=platforms_of(job, runtime),
        settings=settings_of(job),
        code=job.code,
        code_sources=job.code_sources,
        statements={file: sorted(found, key=lambda each: each.line) for file, found in job.statements.items()},
        blocks_in_collectives=not runtime.is_lazy and _uses_only_gloo(job),
        was_captured=bool(job.captures),
        was_seen_to_end=any(run.ended for run in job.runs),
        has_unreached_hosts=any(capture.status != "seen" for capture in job.captures),
        has_unlisted_groups=any(progress.has_other_groups for sample in samples for progress in sample.progress),
    )


def _uses_only_gloo(job: Job) -> bool:
    samples = (sample for process in job.processes[:_ENOUGH] for sample in process.samples[-1:])
    backends = {group.backend for sample in samples for progress in sample.progress for group in progress.groups}
    return backends - {""} == {"gloo"}


def _runtime_in_samples(job: Job) -> Runtime | None:
    samples = [sample for process in job.processes[:_ENOUGH] for sample in process.samples[-1:]]
    stacks = {thread.frames for sample in samples for thread in (*sample.python, *sample.native)}
    signs = {(frame.file if frame.native else library_path(frame.file)) or "" for stack in stacks for frame in stack}
    signs.update(name for sample in samples for counters in sample.counters for name in counters.metrics)
    if job.core_logs:
        signs.add("torch_xla/")
    return next((runtime for runtime in _RUNTIMES if any(map(re.compile(runtime.signs).search, signs))), None)


def _runtime_in_logs(job: Job) -> Runtime | None:
    events = list(islice((event for event in job.events if isinstance(event, TROUBLE)), _ENOUGH))
    signs = {frame.file or "" for event in events for frame in event.frames} | {event.text for event in events}
    return next((runtime for runtime in _RUNTIMES if any(map(re.compile(runtime.log_signs).search, signs))), None)
