"""Completes the list of ranks: numbers that follow from the others, and ranks that nobody saw."""

import re
from collections import Counter
from collections.abc import Iterable

from postmortem.evidence.identity.marks import number_in_frame, whole_number
from postmortem.evidence.identity.replicas import ranks_in
from postmortem.evidence.launches import add_recorded_cores
from postmortem.knowledge import torch, torch_xla
from postmortem.model.common import ProcessIds, Source
from postmortem.model.job import Job, Process, Rank

_MOST_RANKS = 1 << 20
_LOOPBACK = re.compile(r"loopback|localhost|127(\.\d+){3}|\[?::1\]?")
_PER_NODE = re.compile(r"--nproc[_-]per[_-]node[= ](\d{1,4})\b")
_SEVERAL_NODES = re.compile(r"--(nnodes[= ](?!1\b(?!:))|node[_-]rank[= ][1-9]|rdzv[_-]endpoint)")


def list_ranks(job: Job, stated_sizes: Iterable[int]) -> None:
    """Fill in `job.ranks` and `job.world_size`."""
    parents = {child: process for process in job.processes for child in process.children}
    workers = [process for process in job.processes if process.role == "rank"]
    job.ranks = [rank for process in workers for rank in ranks_in(process, parents.get(process))]
    add_recorded_cores(job)
    job.world_size = _world_size(job, stated_sizes)
    is_in_doubt = len(job.ranks) < (job.world_size or 0) or any(rank.number is None for rank in job.ranks)
    one_host = (is_in_doubt or bool(job.captures)) and _is_on_one_host(job, parents)
    if one_host:
        _take_local_ranks_as_global(job)
    _give_sole_unclaimed_rank(job)
    _drop_surplus(job)
    _add_absent(job, parents, one_host)
    _make_ids_unique(job.ranks)
    job.ranks.sort(key=lambda rank: (rank.number is None, rank.number or 0))


def _make_ids_unique(ranks: list[Rank]) -> None:
    counts = Counter(rank.id for rank in ranks)
    for rank in ranks:
        if counts[rank.id] > 1:
            rank.id = f"{rank.id}@{rank.process.source}"


def _world_size(job: Job, stated_sizes: Iterable[int]) -> int | None:
    sizes = Counter(rank.process.world_size for rank in job.ranks if rank.process.world_size)
    if not sizes:
        sizes = Counter(stated_sizes)
    if not sizes:
        lists = {
            id(group.members): group.members
            for rank in job.ranks
            for sample in rank.process.samples[-1:]
            for progress in sample.progress
            for group in progress.groups
            if group.members
        }
        sizes = Counter([max(map(max, lists.values())) + 1] if lists else [])
    if not sizes:
        sizes = Counter(size for process in job.processes if (size := _size_on_sole_node(process)))
    size = sizes.most_common(1)[0][0] if sizes else None
    return size if size and 0 < size <= _MOST_RANKS else None


def _size_on_sole_node(process: Process) -> int | None:
    """The job's size, where a launcher's command line shows that it has one node."""
    per_node = _PER_NODE.search(process.command or "")
    if process.role == "launcher" and per_node and not _SEVERAL_NODES.search(process.command or ""):
        return int(per_node[1])
    return None


def _local_size(process: Process, parent: Process | None) -> int | None:
    """How many ranks its launcher started on its host."""
    sizes = (
        whole_number(process.environment.get("LOCAL_WORLD_SIZE")),
        number_in_frame(parent, torch.SPAWNER, "nprocs") if parent else None,
        whole_number(process.environment.get("OMPI_COMM_WORLD_LOCAL_SIZE")),
    )
    return next((size for size in sizes if size), None)


def _is_on_one_host(job: Job, parents: dict[Process, Process]) -> bool:
    if len({rank.process.who.host for rank in job.ranks} - {None}) > 1:
        return False
    for rank in job.ranks:
        environment = rank.process.environment
        local_size = _local_size(rank.process, parents.get(rank.process))
        if job.world_size and local_size == job.world_size:
            return True
        address = environment.get("POSTMORTEM_RENDEZVOUS") or environment.get("MASTER_ADDR", "")
        # On the first host of several it may be the loopback address too, but then the launcher's count shows it.
        if _LOOPBACK.fullmatch(address) and rank.number != 0 and not local_size:
            return True
        if environment.get("SLURM_NNODES") == "1":
            return True
    if job.world_size:
        return len(job.ranks) == job.world_size or any(map(_size_on_sole_node, job.processes))
    # A paste that holds local ranks 0 to N once each, and no sign of a second node, is taken to be the whole job.
    local = sorted(rank.process.who.local_rank for rank in job.ranks if rank.process.who.local_rank is not None)
    several = any(_SEVERAL_NODES.search(process.command or "") or process.who.node for process in job.processes)
    return not job.captures and not several and len(local) > 1 and local == list(range(len(local)))


def _take_local_ranks_as_global(job: Job) -> None:
    """On one host they are the same, but for torch_xla's, whose ordinals follow the chips."""
    taken = {rank.number for rank in job.ranks}
    for rank in job.ranks:
        local = rank.process.who.local_rank
        in_xla_pool = "PJRT_LOCAL_PROCESS_RANK" in rank.process.environment or rank.replica is not None
        if rank.number is None and local is not None and local not in taken and not in_xla_pool:
            rank.number, rank.origin = local, "its local rank, in a job on one host"
            taken.add(local)


def _give_sole_unclaimed_rank(job: Job) -> None:
    unnumbered = [rank for rank in job.ranks if rank.number is None]
    if len(unnumbered) != 1 or not job.world_size:
        return
    unclaimed = set(range(job.world_size)) - {rank.number for rank in job.ranks}
    sole = unnumbered[0]
    others = [rank.process for rank in job.ranks if rank is not sole]
    if len(unclaimed) == 1 and any(_are_siblings(sole.process, other) for other in others):
        sole.number, sole.origin = unclaimed.pop(), "the only rank that none of its siblings has"


def _are_siblings(a: Process, b: Process) -> bool:
    if a.parent is not None and (a.who.host, a.parent) == (b.who.host, b.parent):
        return True
    return not (a.command and b.command) or re.sub(r"\d+", "", a.command) == re.sub(r"\d+", "", b.command)


def _drop_surplus(job: Job) -> None:
    """Where every rank is accounted for, a process without a number is no rank."""
    if job.world_size and {rank.number for rank in job.ranks} >= set(range(job.world_size)):
        for rank in job.ranks:
            if rank.number is None and rank.replica is None and not rank.process.fatal_signal:
                rank.process.role = "helper"
        job.ranks = [rank for rank in job.ranks if rank.process.role == "rank"]


def _add_absent(job: Job, parents: dict[Process, Process], one_host: bool) -> None:
    """List the ranks that no process stands for: gone where we searched their host, not tried elsewhere."""
    if not job.world_size or any(rank.number is None for rank in job.ranks):
        return
    absent = sorted(set(range(job.world_size)) - {rank.number for rank in job.ranks})
    searched = {capture.host: capture.source for capture in job.captures if capture.whole_host}
    hosts: dict[int, str] = {}
    for rank in job.ranks if absent else ():
        who = rank.process.who
        if who.host is None or who.host not in searched or rank.number is None:
            continue
        size = _local_size(rank.process, parents.get(rank.process))
        if one_host or number_in_frame(rank.process, torch_xla.POOL_OWNER, "num_threads") == job.world_size:
            hosts = dict.fromkeys(range(job.world_size), who.host)
            break
        if size and who.local_rank is not None:
            first = rank.number - who.local_rank
            hosts.update(dict.fromkeys(range(first, first + size), who.host))
    for number in absent:
        host = hosts.get(number)
        source = searched[host] if host else Source("the job's size")
        process = Process(ProcessIds(host=host, rank=number), source, status="gone" if host else "not-tried")
        job.ranks.append(Rank(f"rank{number}", number, "the job's size", process))
