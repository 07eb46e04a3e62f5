"""Finds the ranks in a process: itself, or under torch_xla's pool a thread for each core."""

import re

from postmortem.activity.frames import index_of
from postmortem.evidence.identity.marks import marked, number_in_frame, whole_number
from postmortem.knowledge import torch_xla
from postmortem.model.job import Process, Rank
from postmortem.model.progress import PoolResult
from postmortem.model.stacks import Thread

_DEVICE = re.compile(r"xla:(\d{1,4})\b|index=(\d{1,4})\b")
_POOL_THREAD = re.compile(r"ThreadPoolExecutor-(\d+)_(\d{1,4})$")
_MOST_REPLICAS = 1024
_ORDINAL = "the ordinal that torch_xla passed to the user's function"


def process_id(process: Process) -> str:
    who = process.who
    if who.pid is not None:
        return f"{who.host}/{who.pid}" if who.host else f"pid{who.pid}"
    return f"rank{who.rank}" if who.rank is not None else str(process.source)


def ranks_in(process: Process, parent: Process | None) -> list[Rank]:
    if not process.samples:
        return [_sole_rank(process, None, parent, None)]
    threads = _replica_threads(process)
    count = min(number_in_frame(process, torch_xla.POOL_OWNER, "num_threads") or len(threads), _MOST_REPLICAS)
    results = _results(process, of_processes=False)
    if count <= 1:
        return [_sole_rank(process, next(iter(threads.values()), None), parent, results.get(0))]

    ranks = []
    for replica in range(max(count, max(threads, default=0) + 1)):
        thread = threads.get(replica)
        key = thread and (thread.tid or thread.pthread)
        number = results[replica].ordinal if replica in results else _ordinal(thread) if thread else None
        name = f"{process_id(process)}/{key or f'replica{replica}'}"
        ranks.append(Rank(name, number, _ORDINAL, process, key or None, replica, results.get(replica)))
    _settle_numbers(ranks, process.world_size)
    return ranks


def _sole_rank(process: Process, thread: Thread | None, parent: Process | None, result: PoolResult | None) -> Rank:
    rank = Rank(process_id(process), process.who.rank, process.origin, process, result=result)
    if thread:
        rank.thread, rank.replica = thread.tid or thread.pthread, 0
        if rank.number is None:
            rank.number, rank.origin = _ordinal(thread), _ORDINAL
    elif parent and process.who.local_rank is not None:
        rank.result = _results(parent, of_processes=True).get(process.who.local_rank, result)
    return rank


def _results(process: Process, of_processes: bool) -> dict[int, PoolResult]:
    return {
        result.index: result
        for sample in process.samples
        for result in sample.pool_results
        if result.of_processes == of_processes
    }


def _replica_threads(process: Process) -> dict[int, Thread]:
    """The pool's threads by replica: those at work, and those whose replica has ended."""
    working = marked(process, torch_xla.REPLICA)
    if not working:
        return {}
    threads: dict[int, Thread] = {}
    pools = set()
    for thread, index in working:
        device = _DEVICE.search(thread.locals.get(index, {}).get("device") or "")
        named = _POOL_THREAD.match(thread.name or "")
        pools.add(named and named[1])
        replica = int(device[1] or device[2]) if device else int(named[2]) if named else len(threads)
        while replica in threads:
            replica += 1
        threads[replica] = thread
    for thread in process.python_threads:
        named = _POOL_THREAD.match(thread.name or "")
        if named and named[1] in pools and index_of(thread.frames, torch_xla.REPLICA) is None:
            threads.setdefault(int(named[2]), thread)
    return threads


def _ordinal(thread: Thread) -> int | None:
    """The first argument of the function that `_SpawnFn` called, looking past `self` and decorators."""
    call = index_of(thread.frames, torch_xla.SPAWN_CALL)
    for index in range((call or 0) - 1, max((call or 0) - 4, -1), -1):
        arguments = [item for item in thread.locals.get(index, {}).items() if item[0] not in ("self", "cls")]
        if arguments and arguments[0][0] != "args":
            return whole_number(arguments[0][1])
    return None


def _settle_numbers(ranks: list[Rank], world_size: int | None) -> None:
    """Drop ordinals that cannot be true, and number the replicas that show none from their siblings."""
    numbers = [rank.number for rank in ranks if rank.number is not None]
    if len(set(numbers)) < len(numbers) or (world_size and any(number >= world_size for number in numbers)):
        for rank in ranks:
            rank.number = None
    bases = {rank.number - index for index, rank in enumerate(ranks) if rank.number is not None}
    if world_size == len(ranks):
        bases = {0}
    if len(bases) == 1 and min(bases) >= 0 and min(bases) % len(ranks) == 0:
        for index, rank in enumerate(ranks):
            if rank.number != min(bases) + index:
                rank.number, rank.origin = min(bases) + index, "its place among the cores of its process"
