"""JAX's two numberings. Its coordinator's messages use the ids that processes gave it, and the job's own log uses
`jax.process_index()`. On a TPU the runtime chooses the latter, so that the two may differ.
"""

from msgspec.structs import replace

from postmortem.model.events import Event, Wait
from postmortem.model.job import Process

_BY_ELIMINATION = "the only `jax.process_index()` that no other process has"


def renumber_processes(processes: list[Process]) -> None:
    """One that has begun to exit has no backend left, and shows only its id. That must not pass for an index."""
    index_of = _indexes_by_id(processes)
    for process in processes if index_of else ():
        if process.coordinator_id is None and process.who.rank is not None:
            process.coordinator_id, process.origin = process.who.rank, _BY_ELIMINATION
            process.who = replace(process.who, rank=index_of.get(process.who.rank))


def renumber_events(events: list[Event], processes: list[Process]) -> list[Event]:
    """A task whose index we do not know is left unnamed."""
    index_of = _indexes_by_id(processes)
    return [_with_indexes(event, index_of) if index_of and isinstance(event, Wait) else event for event in events]


def _indexes_by_id(processes: list[Process]) -> dict[int | None, int]:
    """Empty where the two numberings agree, as far as we have seen them."""
    index_of: dict[int | None, int] = {
        process.coordinator_id: process.who.rank
        for process in processes
        if process.coordinator_id is not None and process.who.rank is not None
    }
    if all(task == index for task, index in index_of.items()):
        return {}
    size = max(process.world_size or 0 for process in processes)
    if len(index_of) == size - 1:
        everyone = set(range(size))
        index_of.update(zip(everyone - set(index_of), everyone - set(index_of.values()), strict=False))
    return index_of


def _with_indexes(event: Wait, index_of: dict[int | None, int]) -> Wait:
    missing = (index_of.get(task) for task in event.missing)
    return replace(
        event, missing=tuple(sorted(index for index in missing if index is not None)), first=index_of.get(event.first)
    )
