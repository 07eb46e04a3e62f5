"""Tells ranks from launchers, loader workers and other helpers, and numbers them as their launcher did."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec.structs import replace

from postmortem.activity.roles import LOCAL_RANK_VARIABLES, NODE_VARIABLES, RANK_VARIABLES
from postmortem.evidence.captured import with_descendants
from postmortem.evidence.identity.marks import evident_role, marked, number_in_frame, runs_python, whole_number
from postmortem.evidence.identity.titles import number_by_titles, titled_role
from postmortem.knowledge import python, torch, torch_xla
from postmortem.knowledge.framework import RankVariable
from postmortem.model.common import ProcessIds, merged
from postmortem.model.job import Process

_RANK_ARGUMENT = re.compile(r"\s--(?:global[_-])?rank[= ](\d{1,7})\b")
_LOCAL_RANK_ARGUMENT = re.compile(r"\s--local[_-]rank[= ](\d{1,4})\b")


def assign_roles(processes: list[Process]) -> None:
    """Set each process's role, and the numbers that its environment, arguments and frames give it."""
    children = {child for process in processes for child in process.children}
    for root in processes:
        if root not in children:
            _assign(root)
    number_by_titles(processes)


def _assign(root: Process) -> None:
    pending: list[tuple[Process, Process | None, bool]] = [(root, None, True)]
    while pending:
        process, rank_above, own_variables = pending.pop()
        if not _assign_by_title(process):
            _assign_by_place(process, rank_above, own_variables)
        if process.role in ("loader", "helper", "driver", "actor"):
            process.who = replace(process.who, rank=None, local_rank=None)
        if not process.children:
            continue
        shared = _inherited_by_several(process)
        above = process if process.role in ("rank", "driver", "actor") else rank_above
        pending += [(child, above, _rank_variable(child) not in shared) for child in process.children]


def _assign_by_title(process: Process) -> bool:
    """A driver or an actor that has peers is a rank."""
    titled = titled_role(process)
    if titled is None or evident_role(process) in ("loader", "helper"):
        return False
    process.role, process.title = titled
    if process.role == "actor":
        _number(process, trust_environment=True)
    if process.role in ("driver", "actor") and process.who.rank is not None and (process.world_size or 0) > 1:
        process.role = "rank"
    return True


def _assign_by_place(process: Process, rank_above: Process | None, own_variables: bool) -> None:
    process.role = evident_role(process) or ("launcher" if _only_launches(process) else "rank")
    if process.role == "rank":
        _number(process, trust_environment=own_variables)
    if rank_above and process.role != "loader" and not _is_another_rank(process, rank_above):
        process.role = "helper"
    if (not runs_python(process) and not process.children) or _is_merely_listed(process):
        process.role = "helper"


def _is_merely_listed(process: Process) -> bool:
    """Whether all that we have is a line of `ps`, with no number and nothing amiss: it may be any program."""
    if process.role != "rank" or process.who.rank is not None or process.who.local_rank is not None:
        return False
    return bool(process.samples) and all(
        sample.capture is None
        and not (sample.python or sample.native or sample.progress)
        and not (sample.state and sample.state.state[:1] in "TtD")
        for sample in process.samples
    )


def _only_launches(process: Process) -> bool:
    """Whether a process that shows no role of its own is there just to start the ranks below it."""
    if not runs_python(process):
        return True
    if process.who.rank is not None or not process.children or marked(process, torch_xla.POOL_OWNER):
        return False
    workers = [child for child in with_descendants(process)[1:] if runs_python(child) and evident_role(child) is None]
    if any(child.who.rank is not None for child in workers):
        # Under Lightning rank 0 launches the others, and has a local rank before it has joined.
        return "LOCAL_RANK" not in process.environment or any(
            child.environment.get("LOCAL_RANK") == process.environment["LOCAL_RANK"] for child in workers
        )
    if _rank_variable(process) is not None:
        return False
    return any(_rank_variable(child) is not None for child in workers) or (
        len(workers) > 1 and any(marked(process, mark) for mark in python.WAITS_FOR_CHILDREN)
    )


def _is_another_rank(process: Process, above: Process) -> bool:
    """Whether the child of a rank is a rank too, and has not just inherited its parent's numbers."""
    mine, theirs = process.who, above.who
    if above.role != "rank" and (process.role == "launcher" or mine.rank is not None):
        return True
    if mine.rank is not None and theirs.rank is not None:
        return mine.rank != theirs.rank
    return mine.local_rank is not None and mine.local_rank != theirs.local_rank


def _rank_variable(process: Process) -> tuple[RankVariable, int] | None:
    for variables in RANK_VARIABLES:
        if (text := process.environment.get(variables.rank)) and (rank := whole_number(text)) is not None:
            return variables, rank
    return None


def _inherited_by_several(parent: Process) -> set[tuple[RankVariable, int]]:
    """The rank variables that several children of a launcher share, and which so number none of them."""
    if parent.role != "launcher":
        return set()
    counts = Counter(
        (variable, child.environment.get("TORCHELASTIC_RESTART_COUNT"))
        for child in parent.children
        if (variable := _rank_variable(child)) and runs_python(child) and evident_role(child) is None
    )
    return {variable for (variable, _), count in counts.items() if count > 1 and variable == _rank_variable(parent)}


def _number(process: Process, trust_environment: bool) -> None:
    environment, command = process.environment, process.command or ""
    local_ranks = [
        number_in_frame(process, torch_xla.POOL_OWNER, "local_rank"),
        _first_number(environment, LOCAL_RANK_VARIABLES),
        number_in_frame(process, torch.SPAWNED_RANK, "i"),
        _argument(_LOCAL_RANK_ARGUMENT, command),
    ]
    node = _first_number(environment, NODE_VARIABLES)
    process.who = merged(process.who, ProcessIds(local_rank=_first(local_ranks), node=node))

    variable = _rank_variable(process)
    if variable and trust_environment and not marked(process, torch_xla.POOL_OWNER):
        names, rank = variable
        if process.who.rank is None and not _spawned_below_task(process, names):
            process.who, process.origin = replace(process.who, rank=rank), f"${names.rank}"
        if process.who.rank == rank:
            process.world_size = process.world_size or whole_number(environment.get(names.size))
    elif process.who.rank is None and not marked(process, torch.SPAWNED_RANK):
        argument = _argument(_RANK_ARGUMENT, command)
        if argument is not None:
            process.who, process.origin = replace(process.who, rank=argument), "its command line"


def _spawned_below_task(process: Process, names: RankVariable) -> bool:
    """Whether a scheduler's task number is that of the process which spawned this one."""
    return names.rank != "RANK" and ("LOCAL_RANK" in process.environment or bool(marked(process, torch.SPAWNED_RANK)))


@lru_cache(maxsize=256)
def _argument(pattern: re.Pattern[str], command: str) -> int | None:
    found = pattern.search(command)
    return int(found[1]) if found else None


def _first_number(environment: Mapping[str, str], names: Iterable[str]) -> int | None:
    for name in names:
        if name in environment and (number := whole_number(environment[name])) is not None:
            return number
    return None


def _first(values: list[int | None]) -> int | None:
    return next((value for value in values if value is not None), None)
