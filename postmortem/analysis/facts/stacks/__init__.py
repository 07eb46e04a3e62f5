"""What each rank is doing, from the samples of its process: stacks, system calls and variables."""

from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.activity.classify import Activity, idle_loop_in
from postmortem.activity.ownership import location_of
from postmortem.analysis.facts.actors import Actors
from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.facts.stacks import blockers, counters
from postmortem.analysis.facts.stacks.output import output_by_rank
from postmortem.analysis.facts.stacks.rank_doing import doing_of, has_no_threads, seen_in_a_dump
from postmortem.analysis.facts.stacks.thread_activity import activity_of
from postmortem.analysis.facts.stacks.threads import RankSamples, main_thread, samples_of
from postmortem.knowledge.acts import Act
from postmortem.model.facts import Basis, Doing, Fact
from postmortem.model.job import Job

_WITNESSES = 16
"""How many of the ranks that have arrived are searched for threads that all ranks have."""


def facts(job: Job, actors: Actors, outline: JobOutline) -> Iterator[Fact]:
    ranks = [(actor, actor.rank) for actor in outline.ranks if actor.rank]
    if all(has_no_threads(rank) for _, rank in ranks):
        yield from (seen_in_a_dump(actor, rank) for actor, rank in ranks if rank.process.samples)
    else:
        yield from _of_ranks(job, [samples_of(actor, rank, outline) for actor, rank in ranks], outline)
    yield from _other_processes(job, actors)


def _of_ranks(job: Job, sampled: list[RankSamples], outline: JobOutline) -> Iterator[Fact]:
    doings = [doing_of(samples, outline) for samples in sampled]
    if outputs := output_by_rank(job, outline.ranks):
        doings = [replace(doing, output=outputs.get(doing.actor)) for doing in doings]
    if any(any(counters.in_flight(samples)) for samples in sampled):
        doings = [_by_its_device(doing, samples) for samples, doing in zip(sampled, doings, strict=True)]
    if all(idle_loop_in(doing.stack) for doing in doings):  # the ranks of a server meet to share that there is no work
        doings = [replace(doing, activity=idle_loop_in(doing.stack) or doing.activity) for doing in doings]
    arrived = [samples for samples, doing in zip(sampled, doings, strict=True) if doing.activity.is_at_sync_point]
    # A thread that does the same on ranks that have arrived, such as a heartbeat, explains nothing.
    harmless = {key for samples in arrived[:_WITNESSES] for key, _ in blockers.side_threads(samples.last, job.code)}
    for samples, doing in zip(sampled, doings, strict=True):
        if doing.is_seen or doing.history:
            yield with_blocker(doing, samples, harmless, job)
            yield from counters.facts(samples, doing, job.code)


def _by_its_device(doing: Doing, samples: RankSamples) -> Doing:
    """A core with nothing in flight waits for no peer, though it stands in a call that could."""
    activity = doing.activity
    is_unclear = activity.may_wait_for_peers and activity.state in ("running", "unknown", "waiting-for-device")
    if doing.is_moving or len(samples.history) < 2 or not is_unclear or counters.in_flight(samples) != {0}:
        return doing
    state = "running" if activity.is_at_sync_point else activity.state
    return replace(doing, activity=activity._replace(state=state, may_wait_for_peers=False))


def with_blocker(doing: Doing, samples: RankSamples, harmless: set[object], job: Job) -> Doing:
    if not doing.is_elsewhere or doing.on:
        return doing
    own = [thread for key, thread in blockers.side_threads(samples.last, job.code) if key not in harmless]
    activity, blocker = blockers.follow_wait(doing.activity, samples, own, job.code)
    return replace(doing, activity=activity, on=blockers.dead_producer(doing, samples) or blocker)


def _other_processes(job: Job, actors: Actors) -> Iterator[Doing]:
    """A paste may hold no rank at all: only a loader's worker that is stuck, or a launcher that waits to start."""
    if any(rank.process.samples for rank in job.ranks):
        return
    for process in job.processes:
        thread = main_thread(process, process.samples[-1]) if process.samples else None
        if thread is None or thread.source is None:
            continue
        blocker = blockers.held_worker(thread, job.code, process.who.pid) if process.role == "loader" else None
        activity = Activity.of(Act.BATCH) if blocker else activity_of(thread, job.code, is_lazy=False)
        if blocker or activity.act is Act.JOINING:
            basis = Basis(thread.source, is_sampled=True)
            actor = actors.of_process(process)
            yield Doing(actor, basis, activity, thread.python, location=location_of(thread.frames), on=blocker)
