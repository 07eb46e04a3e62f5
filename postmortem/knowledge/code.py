"""What the names in people's training scripts tend to mean."""

from __future__ import annotations

import re

RANK = re.compile(
    r"(?i)(?:^|_)(?:rank|ordinal|process_index|process_id|procid)(?:\d|_|$)|master_process"
    r"|^is_(?:master|main|chief|primary|global_zero|(?:world|local)_(?:process_zero|main)|(?:first|last)_stage)"
)
"""A name that holds the rank, or says whether this is some particular one."""

COMMUNICATES = re.compile(
    r"(?i)all_?(?:reduce|gather)|all_to_all|reduce|broadcast|barrier|gather|scatter|backward|rendezvous|^i?send|^i?recv"
    r"|wait_for_everyone|sync|state_dict|async_save|save_(?:checkpoint|state|model)|^eval\w|^validat"
)
"""A function that is likely to need the other ranks."""

MAKE_BATCHES = frozenset(("__iter__", "__len__", "__next__", "__getitem__"))
SHAPE_A_STEP = MAKE_BATCHES | {"forward", "training_step", "compute_loss"}
"""Functions that decide how a step goes, and have returned by the time that it hangs."""

DIFFERS_BY_RIGHT = re.compile(
    r"(?i)(?:^|_)(?:rank|ordinal|index|idx|id|pid|fd|seed|port|device|gpu|node|worker|stage|prev|next|src|dst|peer"
    r"|offset|loss|time|elapsed|correct|first|last|master|main|zero|primary|disable|verbose|should_(?:log|save))(?:\d|_|$)"
)
"""The last part of a name whose value tells nothing by differing from rank to rank."""
