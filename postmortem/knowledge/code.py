"""What the names in people's training scripts tend to mean."""

from __future__ import annotations

import re

RANK = re.compile(
    r"(?i)(?:^|_)(?:rank|ordinal|process_index|process_id|procid)(?:\d|_|$)|master_process"
    r"|^is_(?:master|main|chief|primary|global_zero|(?:world|local)_(?:process_zero|main)|(?:first|last)_stage)"
)
"""A name that holds the rank, or says whether this is some particular one."""

GLOBAL_RANK = re.compile(r"(?:get_|global_)?(?:rank|ordinal)|process_index|RANK")
IS_FIRST_RANK = re.compile(r"is_(?:main_process|global_zero|world_process_zero)")
IS_FIRST_ON_ITS_HOST = re.compile(r"is_(?:master_ordinal|local_main_process|local_process_zero)")

SETTING = re.compile(
    r"(?:^|\.)(?:args|cfg|conf|config|flags|FLAGS|hparams|opts?|options|params|settings)(?:\.|$)|(?:^|\.)[A-Z_\d]+$"
    r"|(?:^|[._])(?:(?:use|max|do|enable)_\w+|every|interval|freq|world_size|distributed|debug|verbose|training)$"
    r"|is_(?:initialized|available)$"
)
"""A variable, with its attributes, that a job sets once and alike on every rank."""

COLLECTIVE = re.compile(
    r"(?i)all_?(?:reduce|gather)|all_to_all|reduce|broadcast|barrier|gather|scatter|rendezvous|wait_for_everyone"
    r"|sync_global_devices"
)
EVERY_STEP = re.compile(r"backward|^forward|optimizer_step|train(?:ing)?_step")
"""A function that every rank calls in every step."""
NOW_AND_THEN = re.compile(r"(?i)(?:^|_)(?:save|checkpoint|ckpt|state_dict|eval\w+|validat\w+|log|report|sample)(?:_|$)")
"""A function that is called in some steps only."""

CHECKS_A_BATCH = re.compile(r"\blen\(|numel|\.(?:size|shape)\b|empty|is_?(?:finite|nan|inf)|overflow")
"""A condition that holds back an empty or a bad batch."""

STEERS_A_TRAINER = re.compile(r"\.should_\w+$")
"""An attribute by which a callback has its trainer stop, save or evaluate."""
STOP_A_TRAINER = ("should_stop", "should_training_stop", "should_epoch_stop")

MAKE_BATCHES = frozenset(("__iter__", "__len__", "__next__", "__getitem__"))
RUN_THE_MODEL = frozenset(("forward", "training_step", "compute_loss"))
SHAPE_A_STEP = MAKE_BATCHES | RUN_THE_MODEL
"""Functions that decide how a step goes, and have returned by the time that it hangs."""

DIFFERS_BY_RIGHT = re.compile(
    r"(?i)(?:^|_)(?:rank|ordinal|index|idx|id|pid|fd|seed|port|device|gpu|node|worker|stage|prev|next|src|dst|peer"
    r"|offset|loss|time|elapsed|correct|first|last|master|main|zero|primary|disable|verbose|grad|require)(?:\d|_|$)"
)
"""The last part of a name whose value tells nothing by differing from rank to rank."""
