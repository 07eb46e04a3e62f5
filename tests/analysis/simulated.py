"""Runs a made-up parallel job, with one fault planted in it, until it stands still; and writes its recorder dumps."""

import itertools
import pickle
from collections import Counter

from msgspec import Struct, field
from msgspec.structs import replace


class Op(Struct, frozen=True):
    group: str
    name: str = "all_reduce"
    shape: tuple = (8,)
    peer: int | None = None


class Layout(Struct):
    tensor: int
    pipeline: int
    data: int
    groups: dict = field(default_factory=dict)

    @property
    def size(self):
        return self.tensor * self.pipeline * self.data

    def __post_init__(self):
        self.groups["0"] = self.groups["spare"] = list(range(self.size))
        for rank in range(self.size):
            for name in self._groups_of(rank):
                self.groups.setdefault(name, []).append(rank)

    def _groups_of(self, rank):
        stage, replica, shard = rank // (self.tensor * self.data), rank // self.tensor % self.data, rank % self.tensor
        return f"tp{stage}.{replica}", f"dp{stage}.{shard}", f"pp{replica}.{shard}"

    def step(self, rank):
        tensor, data, pipeline = self._groups_of(rank)
        line = self.groups[pipeline]
        stage = line.index(rank)
        before, after = line[max(0, stage - 1) : stage], line[stage + 1 : stage + 2]
        ops = [Op(pipeline, "recv", peer=peer) for peer in before] + [Op(tensor), Op(tensor, "broadcast")]
        ops += [Op(pipeline, name, peer=peer) for peer in after for name in ("send", "recv")] + [Op(tensor)]
        ops += [Op(pipeline, "send", peer=peer) for peer in before] + [Op(data), Op("0"), Op("spare")]
        return [op for op in ops if len(self.groups[op.group]) > 1]


class Run(Struct):
    layout: Layout
    programs: list
    done: list
    entered: list
    culprit: int
    decisive: bool
    """Whether the dumps of all ranks together single out the culprit."""


def run(layout, fault, culprit, where, ahead):
    """`ahead`: how many operations a rank may enqueue behind an unfinished one, as under NCCL."""
    programs = [layout.step(rank) * 4 for rank in range(layout.size)]
    mine, turn = programs[culprit], len(programs[culprit]) // 4
    at = turn + where % (2 * turn)
    decisive = True
    if fault in ("operation", "shape"):
        at = next(index for index in range(at, len(mine)) if mine[index].peer is None)
        mine[at] = replace(mine[at], name="reduce") if fault == "operation" else replace(mine[at], shape=(9,))
        decisive = len(layout.groups[mine[at].group]) > 2
    elif fault == "order":
        at = 2 * turn - 2
        mine[at], mine[at + 1] = mine[at + 1], mine[at]
        decisive = layout.size > 2
    elif fault == "device":
        at = next(index for index in range(at, len(mine)) if mine[index].peer is None)

    done, stalled = [0] * layout.size, set()

    def head(rank):
        stuck = rank in stalled or (fault == "stuck" and rank == culprit and done[rank] == at)
        return None if stuck or done[rank] == len(programs[rank]) else programs[rank][done[rank]]

    progressed = True
    while progressed:
        progressed = False
        for rank in range(layout.size):
            if (op := head(rank)) is None:
                continue
            if op.peer is None:
                party = layout.groups[op.group] if all(head(m) == op for m in layout.groups[op.group]) else []
            else:
                answer = Op(op.group, "send" if op.name == "recv" else "recv", peer=rank)
                party = [rank, op.peer] if head(op.peer) == answer else []
            for member in party:
                progressed = True
                if fault == "device" and member == culprit and done[member] == at:
                    stalled.add(member)
                else:
                    done[member] += 1

    entered = [min(len(program), count + 1 + ahead) for program, count in zip(programs, done, strict=True)]
    if fault == "stuck":
        entered[culprit] = at
    return Run(layout, programs, done, entered, culprit, decisive)


def dump(job, rank, ring, only_unfinished=False):
    """What torch's Flight Recorder would write for `rank`, with a ring of `ring` entries."""
    groups = {name: members for name, members in job.layout.groups.items() if rank in members}
    names = {name: str(number) for number, name in enumerate(job.layout.groups)}
    ids = dict(zip(groups, itertools.count()))
    counts, entries, status = Counter(), [], {}
    for index, op in enumerate(job.programs[rank][: job.entered[rank]]):
        p2p, finished, members = op.peer is not None, index < job.done[rank], groups[op.group]
        counts[op.group, p2p] += 1
        arrow = f" {members.index(rank)}{'->' if op.name == 'send' else '<-'}{members.index(op.peer)}" if p2p else ""
        entries.append(
            {
                "record_id": index,
                "pg_id": ids[op.group],
                "process_group": (names[op.group], _description(op.group)),
                "collective_seq_id": counts[op.group, False],
                "p2p_seq_id": counts[op.group, True],
                "op_id": counts[op.group, False] + counts[op.group, True],
                "is_p2p": p2p,
                "profiling_name": f"nccl:{op.name}{arrow}",
                "input_sizes": [list(op.shape)],
                "input_dtypes": ["Float"],
                "output_sizes": [list(op.shape)],
                "output_dtypes": ["Float"],
                "state": "completed" if finished else "scheduled",
                "retired": finished,
                "time_created_ns": 1_700_000_000 * 10**9 + index,
                "timeout_ms": 600_000,
            }
        )
        numbers = status.setdefault(
            str(ids[op.group]), {"last_started_collective": -1, "last_completed_collective": -1}
        )
        numbers["last_enqueued_collective"] = counts[op.group, p2p]
        if finished:
            numbers["last_completed_collective"] = counts[op.group, p2p]
    config = {
        names[name]: {"name": names[name], "desc": _description(name), "ranks": str(ranks)}
        for name, ranks in groups.items()
        if str(ids[name]) in status
    }
    entries = [entry for entry in entries if not (only_unfinished and entry["retired"])]
    whole = {"version": "2.10", "pg_config": config, "pg_status": status, "entries": entries[-ring:]}
    return pickle.dumps(whole, protocol=2)


def _description(group):
    return "default_pg" if group == "0" else group[:2]
