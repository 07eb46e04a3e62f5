"""Flight Recorder dumps."""

import os
from pathlib import Path

from benchmarks.made_up import CULPRIT
from tests.memory.recorder_dumps import dump, entry, pickled

ENTRIES = 500
NODE = 8


def write_dumps(folder: Path, size: int) -> None:
    """Ranks alternate between their node's group and the world's. The culprit has not entered the last of these."""
    folder.mkdir()
    world = range(size)
    for first in range(0, size, NODE):
        node = range(first, min(first + NODE, size))
        name = str(1 + first // NODE)
        entries = []
        for seq in range(1, ENTRIES // 2 + 1):
            entries += entry(seq, "nccl:all_reduce", group=name, pg_id=1), entry(seq, done=seq < ENTRIES // 2)
        last = ENTRIES // 2
        groups = {"0": world, name: node}
        (folder / f"trace_{first}").write_bytes(pickled(dump(entries, groups, {0: (last, last - 1), 1: (last, last)})))
        for rank in node[1:]:
            if rank == CULPRIT:
                behind = dump(entries[:-1], groups, {0: (last - 1, last - 1), 1: (last, last)})
                (folder / f"trace_{rank}").write_bytes(pickled(behind))
            else:  # the ranks of a node have equal dumps, and links spare gigabytes of disk
                os.link(folder / f"trace_{first}", folder / f"trace_{rank}")
