"""How far the members of a communicator have come, where only their launches are counted, kind by kind."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from postmortem.knowledge import torch
from postmortem.model.progress import Collective, GroupProgress

Launches = Mapping[str, int]
"""By NCCL's name for the kind: `AllReduce`."""


def launched_by_all(members: Collection[Launches]) -> Launches:
    kinds = {kind for launches in members for kind in launches}
    return {kind: min(launches.get(kind, 0) for launches in members) for kind in kinds}


def with_standing(group: GroupProgress, own: Launches, common: Launches) -> GroupProgress:
    """A member that has launched what another has not must be waiting. The rest may be."""
    ahead = [kind for kind, count in own.items() if count > common[kind]]
    op = torch.operation(ahead[0]) if len(ahead) == 1 else "collective"
    recent = (Collective(sum(common.values()) + 1, op, done=False),) if ahead else ()
    return replace(group, entered=sum(own.values()), waiting=True if ahead else None, recent=recent)
