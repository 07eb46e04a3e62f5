"""What NCCL RAS says of communicators, in either of its formats, as each process's progress.

RAS numbers ranks within a communicator. Those of one that spans the whole job are taken as the global ranks.
"""

from collections.abc import Iterator

from msgspec import Struct, field

from postmortem.knowledge.nccl import COMMUNICATOR
from postmortem.model.common import Gap, ProcessIds, Source
from postmortem.model.events import LostPeer
from postmortem.model.findings import Finding
from postmortem.model.launches import launched_by_all, with_standing
from postmortem.model.progress import GroupProgress, Progress
from postmortem.parsers.collectives import member_list
from postmortem.schema.layout import locate

Place = tuple[str, int]
"""A node's address and a pid."""
Silent = dict[Place, bool]
"""The processes that did not answer, and whether each is considered dead."""

ORIGIN = "NCCL RAS"
_MOST_NAMED = 8


class RasCommunicator(Struct):
    name: str
    source: Source
    size: int = 0
    counts: dict[int, dict[str, int]] = field(default_factory=dict)
    """By rank, then by kind: how many collectives it has launched."""
    places: dict[int, Place] = field(default_factory=dict)
    missing: set[int] = field(default_factory=set)


def findings(
    communicators: list[RasCommunicator], job_size: int | None, silent: Silent, source: Source, total: int = 0
) -> Iterator[Finding]:
    """`job_size` counts the job's GPUs, and `total` its communicators where some are not listed."""
    is_one_of_several = max(total, len(communicators)) > 1
    spanning = [communicator for communicator in communicators if communicator.size == job_size]
    ranks = _global_ranks(spanning)
    groups: dict[ProcessIds, tuple[Source, list[GroupProgress]]] = {}
    for communicator in communicators:
        whole = ranks is not None and communicator.size == job_size
        who_of = {rank: _who(communicator, rank, whole, ranks or {}) for rank in range(communicator.size)}
        numbers = [who.rank for who in who_of.values()]
        members = None if None in numbers else member_list(numbers)
        for rank, group in _groups(communicator, members):
            if who_of.get(rank, ProcessIds()) != ProcessIds():
                groups.setdefault(who_of[rank], (communicator.source, []))[1].append(group)
    for who, (first, own) in groups.items():
        yield Progress(who, first, ORIGIN, tuple(own), only_launches=True, has_other_groups=is_one_of_several)
    yield from _silence(silent, spanning if ranks is not None else [], source)


def _global_ranks(spanning: list[RasCommunicator]) -> dict[Place, int] | None:
    """None where those that span the job disagree, or where a process has several GPUs."""
    ranks: dict[Place, int] = {}
    for communicator in spanning:
        if any(ranks.setdefault(place, rank) != rank for rank, place in communicator.places.items()):
            return None
    return ranks if len(set(ranks.values())) == len(ranks) else None


def _who(communicator: RasCommunicator, rank: int, whole: bool, ranks: dict[Place, int]) -> ProcessIds:
    place = communicator.places.get(rank)
    number = rank if whole else ranks.get(place) if place else None
    # A capture names hosts and pids in its own way, so there only the rank can tie the two.
    if place is None or locate(communicator.source.file):
        return ProcessIds(rank=number)
    return ProcessIds(*place, rank=number)


def _groups(communicator: RasCommunicator, members: tuple[int, ...] | None) -> Iterator[tuple[int, GroupProgress]]:
    common = launched_by_all(communicator.counts.values())
    for rank, counts in communicator.counts.items():
        group = GroupProgress(communicator.name, COMMUNICATOR, "nccl", members, place=rank)
        yield rank, with_standing(group, counts, common)


def _silence(silent: Silent, spanning: list[RasCommunicator], source: Source) -> Iterator[Finding]:
    """One that only failed to answer may be busy. RAS calls it dead after a minute."""
    dead = [place for place in silent if silent[place]]
    for places, why in ((dead, "NCCL RAS considers it dead"), (silent.keys() - dead, "it did not answer NCCL RAS")):
        if places:
            named = ", ".join(f"{pid} on {node}" for node, pid in sorted(places)[:_MOST_NAMED])
            more = f" and {len(places) - _MOST_NAMED} more" if len(places) > _MOST_NAMED else ""
            remedy = "Run `postmortem collect` on that node, or read its log."
            yield Gap(f"Process {named}{more}", f"{why} ({source})", remedy)
    for whole in spanning[:1] if dead else ():
        all_dead = len(dead) == len(silent) == len(whole.missing)
        ranks = tuple(sorted(rank for rank in whole.missing if all_dead or silent.get(whole.places.get(rank, ("", 0)))))
        if ranks:
            text = f"NCCL RAS considers rank {', '.join(map(str, ranks[:_MOST_NAMED]))} dead"
            yield LostPeer(ProcessIds(), whole.source, text, described=True, missing=ranks)
