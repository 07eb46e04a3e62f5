"""Who waits for whose result: Ray's drivers and actors, asyncio's tasks, and the processes of a server."""

from collections.abc import Iterator

from postmortem.analysis.facts.actors import Actors
from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.facts.requests.links import Givers
from postmortem.analysis.facts.requests.workers import workers_of
from postmortem.analysis.facts.stacks.output import output_by_rank
from postmortem.model.facts import Basis, Fact, Scheduled
from postmortem.model.job import Job


def facts(job: Job, actors: Actors, outline: JobOutline) -> Iterator[Fact]:
    ranks = ((actor.rank.process, actor) for actor in outline.ranks if actor.rank and actor.rank.replica is None)
    with_waits = {each: actor for each, actor in ranks if each.samples and (each.title or each.samples[-1].waits)}
    owners = {process: actor for process, actor in {**actors.titled, **with_waits}.items() if process.samples}
    outputs = output_by_rank(job, list(owners.values())) if owners else {}
    workers = [
        worker
        for process, owner in owners.items()
        for worker in workers_of(process, owner, outputs.get(owner), job, outline)
    ]
    givers = Givers(workers)
    for worker in workers:
        if worker.doing.actor.rank is None:
            yield from (worker.doing, *worker.counted)
        if awaits := givers.awaited_by(worker):
            yield awaits
    if job.cluster:
        searched = {capture.host for capture in job.captures if capture.whole_host}
        basis = Basis(job.cluster.source, lines=tuple(demand.text for demand in job.cluster.demands), is_sampled=True)
        yield Scheduled(actors.anybody(), basis, job.cluster, is_all_seen=len(searched) >= job.cluster.nodes)
