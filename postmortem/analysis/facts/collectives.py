"""How far each rank has come in each group, from recorders, its own memory and NCCL RAS."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from postmortem.analysis.facts import communicators
from postmortem.analysis.facts.actors import Actors
from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.facts.stacks.threads import current_samples
from postmortem.analysis.facts.stacks.watchdog import is_watchdog_blocked
from postmortem.model.facts import Actor, Basis, Covered, Fact, Reached
from postmortem.model.job import Job, Rank, Sample
from postmortem.model.progress import GroupProgress, Progress


class _Reading(Struct, frozen=True):
    progress: Progress
    is_sampled: bool


def facts(job: Job, actors: Actors, outline: JobOutline) -> Iterator[Fact]:
    samples = [sample for rank in job.ranks for sample in rank.process.samples]
    if not any(map(_has_groups, samples)):
        return
    read_live = any(sample.capture is not None and _has_groups(sample) for sample in samples)
    latest = {actor: _latest_readings(actor.rank, read_live) if actor.rank else [] for actor in outline.ranks}
    reached = [fact for actor, readings in latest.items() for each in readings for fact in _reached(actor, each)]
    of_torch = [fact for fact in reached if not (fact.only_launches and fact.basis.is_sampled)]
    yield from _with_unnoticed_ends(of_torch)
    # torch's own record of a wait says more than NCCL's count of launches. RAS has that count for every host.
    if not any(fact.group.waiting and fact.group.entered is not None for fact in of_torch if not fact.only_launches):
        by_ras = [fact for fact in reached if fact.only_launches and fact.basis.is_sampled]
        readings = ((actor, each.progress) for actor, own in latest.items() for each in own)
        yield from by_ras or communicators.facts({actor: each for actor, each in readings if each.communicators})
    if not job.captures:
        yield from _missing_dump(latest)


def _has_groups(sample: Sample) -> bool:
    return any(progress.groups or progress.communicators for progress in sample.progress)


def _latest_readings(rank: Rank, read_live: bool) -> list[_Reading]:
    """A dump file is older than a reading of memory, and beside such readings would make its rank look behind."""
    samples = rank.process.samples
    if read_live and samples and samples[-1].capture is not None:
        samples = current_samples(samples)
    samples = list(filter(_has_groups, samples))
    if samples and samples[-1].capture is not None:
        return [_Reading(progress, is_sampled=True) for progress in samples[-1].progress]
    # Files of different origins, such as a dump and a report of RAS, complete each other.
    files = [sample for sample in samples if sample.capture is None]
    last_with = {progress.origin: sample for sample in files for progress in sample.progress}
    return [_Reading(each, False) for sample in files for each in sample.progress if last_with[each.origin] is sample]


def _reached(actor: Actor, reading: _Reading) -> Iterator[Reached]:
    basis, only_launches = Basis(reading.progress.source, is_sampled=reading.is_sampled), reading.progress.only_launches
    has_watchdog = any(group.is_on_device for group in reading.progress.groups)
    is_blocked = has_watchdog and actor.rank is not None and is_watchdog_blocked(actor.rank.process)
    for group in reading.progress.groups:
        yield Reached(
            actor,
            basis,
            group,
            is_whole_record=not only_launches,
            only_launches=only_launches,
            may_be_outdated=is_blocked and group.is_on_device,
        )


def _with_unnoticed_ends(reached: list[Reached]) -> Iterator[Reached]:
    """What a peer has finished is taken to be finished on a rank whose watchdog could not have noticed."""
    outdated = {fact.group.name for fact in reached if fact.may_be_outdated}
    finished = dict.fromkeys(outdated, 0)
    for fact in reached:
        if fact.group.name in outdated and not fact.may_be_outdated:
            finished[fact.group.name] = max(finished[fact.group.name], _last_finished(fact.group))
    for fact in reached:
        if fact.may_be_outdated and fact.group.recent:
            last = finished[fact.group.name]
            recent = tuple(
                replace(each, done=True) if each.seq <= last and not each.p2p else each for each in fact.group.recent
            )
            yield replace(fact, group=replace(fact.group, recent=recent, waiting=not all(e.done for e in recent)))
        else:
            yield fact


def _last_finished(group: GroupProgress) -> int:
    unfinished = [each.seq for each in group.recent if not (each.done or each.p2p)]
    if unfinished:
        return min(unfinished) - 1
    return (group.entered or 0) if group.waiting is False else 0


def _missing_dump(latest: dict[Actor, list[_Reading]]) -> Iterator[Covered]:
    """A timeout makes every rank write its dump, but for one that is frozen or dead."""
    dumps = {actor: each.progress for actor, own in latest.items() for each in own if not each.progress.only_launches}
    without = [actor for actor in latest if actor not in dumps]
    if dumps and len(without) == 1:
        yield Covered(without[0], Basis(next(iter(dumps.values())).source), is_missing_dump=True)
