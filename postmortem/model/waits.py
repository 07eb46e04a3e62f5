"""What threads and asyncio's tasks wait for, and what a Ray cluster can schedule. `schema/waits.py` has the keys."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from postmortem.model.common import ProcessIds, Source
from postmortem.model.progress import DeadTask
from postmortem.model.stacks import Thread


class RayWorker(NamedTuple):
    is_driver: bool
    job: str = ""
    actor: str = ""
    """Its id. Empty for a worker that runs plain tasks."""
    actor_class: str = ""


class RayResult(NamedTuple):
    task: str
    actor: str | None
    """The id of the one that must run the task."""


class ThreadEnd(NamedTuple):
    pthread: int


class PlacementGroup(Struct, frozen=True):
    """A placement group of Ray's."""


Key = RayResult | ThreadEnd | PlacementGroup | str
"""What can be awaited. A string is the address of a future, a task or a lock in the same process."""


class Links(NamedTuple):
    awaits: tuple[Key, ...] = ()
    gives: tuple[Key, ...] = ()


class AsyncTask(NamedTuple):
    key: str
    thread: Thread
    """Its name, its frames and their numbers."""
    links: Links
    state: int
    """Where this changes, it has run."""
    loop_thread: int | None
    """The pthread id of the thread that is running a task of its loop."""


class ProcessWaits(Struct, frozen=True):
    who: ProcessIds
    source: Source
    ray: RayWorker | None
    threads: Mapping[int, Links]
    """By pthread id."""
    tasks: Mapping[str, AsyncTask]
    dead_tasks: tuple[DeadTask, ...]


class Demand(NamedTuple):
    """Something that waits to be scheduled."""

    text: str
    """As Ray prints it."""
    resources: Mapping[str, float]
    """Of one task or actor, or of a whole placement group."""
    is_placement_group: bool


class ClusterStatus(Struct, frozen=True):
    source: Source
    nodes: int
    total: Mapping[str, float]
    used: Mapping[str, float]
    """With what placement groups have reserved."""
    demands: tuple[Demand, ...]

    def cannot_hold(self, demand: Demand) -> bool:
        return any(amount > self.total.get(name, 0) for name, amount in demand.resources.items())
