"""How far each rank has come in each group, from the lines of NCCL's watchdog and NCCL's own list of calls."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from postmortem.analysis.facts.actors import Actors
from postmortem.analysis.facts.log_events import basis_of
from postmortem.analysis.facts.outline import JobOutline
from postmortem.knowledge import torch
from postmortem.model.events import CollectiveWait, DumpSignal, Exit, Finished, Launch, LostPeer, Relay, Timeout
from postmortem.model.facts import Actor, Reached
from postmortem.model.job import Job
from postmortem.model.progress import Collective, GroupProgress

_GROUP_LABEL = re.compile(r"(?P<name>[^(]*)(?:\((?P<description>.*)\))?")
_LISTED_CALLS = "NCCL's list of calls"


class _Standing(Struct):
    """What one rank's lines say of one group."""

    label: str | None
    work: Timeout | None = None
    """The oldest operation that timed out."""
    counters: CollectiveWait | None = None
    lines: list[CollectiveWait] = field(default_factory=list)
    place: int | None = None


def facts(job: Job, actors: Actors, outline: JobOutline) -> Iterator[Reached]:
    kinds = set(map(type, job.events))
    # The counters are printed for an error of any kind, and a job that has ended leaves some rank a call ahead.
    if Timeout in kinds or LostPeer not in kinds:
        yield from _timed_out(job, actors, outline)
    if Timeout in kinds or kinds.isdisjoint((LostPeer, Exit, Relay, Finished)):
        yield from _launched([event for event in job.events if isinstance(event, Launch)], actors, outline)


def _timed_out(job: Job, actors: Actors, outline: JobOutline) -> Iterator[Reached]:
    lines: dict[Actor, list[CollectiveWait]] = defaultdict(list)
    for event in job.events:
        if (
            isinstance(event, CollectiveWait)
            and event.who.rank is not None
            and (event.seq, event.enqueued) != (None, None)
        ):
            lines[actors.of(event)].append(event)
    standings = [(actor, standing) for actor, own in lines.items() for standing in _by_group(own)]
    if _may_be_default(standings, job, outline):
        for _, standing in standings:
            standing.label = standing.label or torch.DEFAULT_GROUP
    ambiguous = _ambiguous_labels(standings)
    with_p2p = {standing.label for _, standing in standings if standing.work and _is_pairwise(standing.work)}
    for actor, standing in standings:
        if standing.label is not None and standing.label not in ambiguous:
            yield _reached(actor, standing, standing.label, counts_p2p=standing.label in with_p2p)


def _by_group(lines: list[CollectiveWait]) -> list[_Standing]:
    """The line that describes an operation names no group. The line with its number and the group's counters does."""
    if len(lines) == 1:
        return [_add(_Standing(lines[0].placement.group), lines[0])]
    labelled: dict[tuple[int | None, int | None], set[str]] = defaultdict(set)
    for line in lines:
        if line.placement.group and line.seq is not None:
            labelled[line.seq, line.placement.group_rank].add(line.placement.group)
    standings: dict[str | None, _Standing] = {}
    for line in lines:
        labels = {line.placement.group} if line.placement.group else labelled.get((line.seq, line.placement.group_rank))
        if labels and len(labels) > 1:
            continue  # Two of its groups stand at the same number.
        label = min(labels) if labels else None
        _add(standings.setdefault(label, _Standing(label)), line)
    return list(standings.values())


def _add(standing: _Standing, line: CollectiveWait) -> _Standing:
    standing.lines.append(line)
    if standing.place is None:
        standing.place = line.placement.group_rank
    if line.enqueued is not None and standing.counters is None:
        standing.counters = line
    if isinstance(line, Timeout) and line.op and standing.work is None:
        standing.work = line
    return standing


def _may_be_default(standings: list[tuple[Actor, _Standing]], job: Job, outline: JobOutline) -> bool:
    """Whether the lines that name no group are of the default one: nothing shows any other, and their ranks fit it."""
    unlabelled = [(actor, standing) for actor, standing in standings if standing.label is None]
    if not unlabelled:
        return False
    names = {_name_and_description(standing.label)[0] for _, standing in standings if standing.label}
    samples = (sample for rank in job.ranks for sample in rank.process.samples[-1:])
    names.update(
        group.name
        for sample in samples
        for progress in sample.progress
        for group in progress.groups
        if not progress.only_launches
    )
    sizes = {_size_by_gather(standing.work) for _, standing in unlabelled} - {None}
    fits = all(standing.place in (None, actor.number) for actor, standing in unlabelled)
    return fits and names <= {torch.DEFAULT_GROUP} and all((size or 0) >= outline.size for size in sizes)


def _ambiguous_labels(standings: list[tuple[Actor, _Standing]]) -> set[str | None]:
    """Older versions print an id that is each process's own, so that two groups may bear one label."""
    holders: dict[tuple[str | None, int | None], Actor] = {}
    return {
        standing.label
        for actor, standing in standings
        if standing.place is not None and holders.setdefault((standing.label, standing.place), actor) is not actor
    }


def _name_and_description(label: str) -> tuple[str, str]:
    found = _GROUP_LABEL.match(label)
    name, description = (found["name"], found["description"] or "") if found else (label, "")
    return name, torch.DEFAULT_GROUP_DESCRIPTION if name == torch.DEFAULT_GROUP else description


def _is_pairwise(work: Timeout) -> bool:
    """A batch may be of sends and receives, whose numbers do not compare across ranks."""
    return torch.operation(work.op or "") in (*torch.PAIRWISE, "coalesced")


def _size_by_gather(work: Timeout | None) -> int | None:
    """An all-gather's output is as many times its input as the group has members."""
    if work is None or torch.operation(work.op or "") != "all_gather" or not work.numel:
        return None
    size = (work.numel_out or 0) // work.numel
    return size if size > 1 else None


def _reached(actor: Actor, standing: _Standing, label: str, counts_p2p: bool) -> Reached:
    enqueued = standing.counters.enqueued if standing.counters else None
    group = _group(label, _oldest_pending(standing), enqueued or 0, counts_p2p)
    basis = basis_of(standing.work or standing.counters or standing.lines[0])
    return Reached(
        actor, basis, group, is_whole_record=False, place=standing.place, size=_size_by_gather(standing.work)
    )


@lru_cache(maxsize=256)
def _group(label: str, pending: Collective | None, enqueued: int, counts_p2p: bool) -> GroupProgress:
    """Ranks that stand alike share one."""
    name, description = _name_and_description(label)
    entered, recent = max(enqueued, pending.seq if pending else 0, 0), (pending,) if pending else ()
    return GroupProgress(name, description, "nccl", None, entered, bool(pending), counts_p2p, recent)


def _oldest_pending(standing: _Standing) -> Collective | None:
    work, counters = standing.work, standing.counters
    numbers = [line.seq for line in standing.lines if line.seq is not None]
    if counters and not numbers and isinstance(counters, DumpSignal):
        completed = max(counters.completed or 0, 0)
        numbers = [completed + 1] if (counters.enqueued or 0) > completed else []
    if not numbers:
        return None
    if work is None or work.seq != min(numbers):
        return Collective(min(numbers), "collective", done=False)
    op = torch.operation(work.op or "")
    return Collective(min(numbers), op, done=False, p2p=op in torch.PAIRWISE, stated_elements=work.numel)


def _launched(launches: list[Launch], actors: Actors, outline: JobOutline) -> Iterator[Reached]:
    """Of the communicator that spans the job. A rank that has launched what another has not must be waiting."""
    size = max((launch.members for launch in launches), default=0)
    by_actor: dict[Actor, list[Launch]] = defaultdict(list)
    for launch in launches:
        if launch.members == size >= outline.size:
            by_actor[actors.of(launch)].append(launch)
    if any(len({launch.seq for launch in own}) < len(own) for own in by_actor.values()) or len(by_actor) > size:
        return  # The numbers stand still, or are those of several communicators.
    common = min((own[-1].seq for own in by_actor.values()), default=0)
    for actor, own in by_actor.items():
        recent = tuple(
            Collective(launch.seq, torch.operation(launch.op), launch.seq <= common, stated_elements=launch.numel)
            for launch in own
        )
        waiting = True if own[-1].seq > common else None
        group = GroupProgress(_LISTED_CALLS, "", "nccl", None, own[-1].seq, waiting, recent=recent)
        basis = replace(basis_of(own[-1]), lines=tuple(launch.text for launch in own[-4:]))
        yield Reached(actor, basis, group, is_whole_record=False, only_launches=True, size=size)
