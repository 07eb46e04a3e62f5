"""Advice in a framework's own terms. It takes the place of the general advice on the same topic."""

from postmortem.model.faults import FaultKind
from postmortem.wording.advice.phrases import LESS_MEMORY, SAME_CALLS, UNKNOWN_ERROR, Advice

_TORCH: Advice = {
    FaultKind.MISMATCH: (
        SAME_CALLS,
        "`TORCH_DISTRIBUTED_DEBUG=DETAIL` makes the next run raise at the first call that differs.",
    ),
    **dict.fromkeys(
        (FaultKind.LEFT_EARLY, FaultKind.LEFT_LOOP),
        (
            "Give every rank the same number of steps: use `DistributedSampler` on one data set, or pad the shorter "
            "shards.",
            "If the loop can `break` or skip a batch, have all ranks decide that alike, by reducing it first.",
        ),
    ),
}
_TORCH_XLA: Advice = {
    FaultKind.MISMATCH: (
        "Every core must run the same graph. Find what is different on {who} near {place}: a `.item()`, a print or "
        "a branch on one core cuts the graph at another point.",
        "Under `postmortem run`, the report names the step and the line at which the graphs parted.",
    ),
    **dict.fromkeys(
        (FaultKind.COMPILING, FaultKind.RECOMPILING),
        (
            "Keep the shapes the same from step to step: pad to a few fixed sizes, drop or pad the last batch, and "
            "avoid operations whose output shape depends on the data, such as `nonzero` and boolean masks.",
            "`PT_XLA_DEBUG=1` prints the cause of each compile.",
        ),
    ),
    FaultKind.EXCEPTION: (
        UNKNOWN_ERROR,
        "To see an exception at once, and not when the pool ends, print it in a `try` around your function.",
    ),
}
_JAX: Advice = {
    **dict.fromkeys(
        (FaultKind.LEFT_EARLY, FaultKind.LEFT_LOOP),
        (
            "Give every process the same number of steps: pad the shorter shards or drop the remainder, or agree on "
            "the smallest count with `multihost_utils.process_allgather` before the loop.",
        ),
    ),
    FaultKind.DATA_STALL: (
        "Look at what the input of {who} is waiting for, at {place}, and give that read a time limit.",
    ),
}
_LIGHTNING: Advice = {
    FaultKind.MASTER_ONLY: (
        "Every rank must call `trainer.save_checkpoint`, `self.log(..., sync_dist=True)` and a metric's "
        "`compute()`. Take the call out of `if trainer.is_global_zero`; to log from one rank, pass "
        "`rank_zero_only=True`.",
    ),
    **dict.fromkeys(
        (FaultKind.LEFT_EARLY, FaultKind.LEFT_LOOP),
        (
            "Give every rank the same number of batches: leave `use_distributed_sampler` on, or for an "
            "`IterableDataset` set `limit_train_batches` to what the shortest shard holds.",
        ),
    ),
    **dict.fromkeys(
        (FaultKind.MISMATCH, FaultKind.RAISED_MISMATCH),
        (
            "Every rank must log the same keys with `sync_dist=True`, in the same order, and take the same way through "
            "its callbacks. Find the condition that sends {who} another way{at}.",
        ),
    ),
    **dict.fromkeys(
        (FaultKind.NEVER_STARTED, FaultKind.START_REFUSED),
        (
            "Under Slurm, start with `srun`, with `--ntasks-per-node` equal to `devices` and `--nodes` to `num_nodes`.",
            "Check that every process can reach `MASTER_ADDR`, and read the logs of those that did not come.",
        ),
    ),
    FaultKind.DEVICE_OOM: (
        "Lower the batch size and raise `accumulate_grad_batches`, or use bf16-mixed precision or the FSDP strategy.",
    ),
    **dict.fromkeys(
        ("ddp-unused-parameters", FaultKind.UNUSED_PARAMETERS),
        ('Freeze the parameters that get no gradient, or use `strategy="ddp_find_unused_parameters_true"`.',),
    ),
}
_TRAINER: Advice = {
    FaultKind.MASTER_ONLY: (
        "Every rank must call `trainer.save_model()`, `trainer.evaluate()` and `accelerator.gather()`. Take the "
        "call out of `if is_world_process_zero`: the Trainer writes on the main process only by itself.",
    ),
    **dict.fromkeys(
        (FaultKind.LEFT_EARLY, FaultKind.LEFT_LOOP),
        (
            "Give every rank the same number of batches: let the Trainer share out one data set, or for an "
            "`IterableDataset` set `max_steps` to what the shortest shard holds.",
        ),
    ),
    FaultKind.DEVICE_OOM: (
        "Lower `per_device_train_batch_size` and raise `gradient_accumulation_steps`, or set "
        "`gradient_checkpointing=True`. In evaluation, set `eval_accumulation_steps`.",
    ),
    **dict.fromkeys(
        ("ddp-unused-parameters", FaultKind.UNUSED_PARAMETERS),
        ("Freeze the parameters that get no gradient, or set `ddp_find_unused_parameters=True`.",),
    ),
}
_ACCELERATE: Advice = {
    FaultKind.MASTER_ONLY: (
        "Every process must call `accelerator.gather()`, `reduce()`, `save_state()` and `wait_for_everyone()`. Take "
        "the call out of `if accelerator.is_main_process`.",
    ),
    **dict.fromkeys(
        (FaultKind.LEFT_EARLY, FaultKind.LEFT_LOOP),
        (
            "Give every process the same number of batches: pass one loader over all the data through "
            "`accelerator.prepare`, which shares it out evenly.",
        ),
    ),
}
_FSDP: Advice = {
    FaultKind.MASTER_ONLY: (
        "Under FSDP `state_dict()` and a forward pass gather the shards, so every rank must call them. Keep only "
        "`torch.save` under the rank's `if`.",
    ),
    **dict.fromkeys(
        (FaultKind.LEFT_EARLY, FaultKind.LEFT_LOOP),
        ("Give every rank the same number of batches, by `drop_last=True` or padding: FSDP has no `join()`.",),
    ),
}
_DEEPSPEED: Advice = {
    FaultKind.MASTER_ONLY: (
        "Every rank must call the engine's `save_checkpoint`, and enter `GatheredParameters`: each holds a share of "
        "the state. Take the call out of the `if`.",
    ),
    FaultKind.HOST_OOM: (
        "Offloading keeps the optimizer and the parameters in host memory, and a checkpoint adds a copy. Offload "
        "less, turn `pin_memory` off, or turn off `stage3_gather_16bit_weights_on_model_save`.",
        LESS_MEMORY,
    ),
    FaultKind.DEVICE_OOM: ("Lower `train_micro_batch_size_per_gpu`, or go to a higher ZeRO stage or to offloading.",),
}

ADVICE: dict[str, Advice] = {
    "torch": _TORCH,
    "torch_xla": _TORCH_XLA,
    "jax": _JAX,
    "Lightning": _LIGHTNING,
    "Trainer": _TRAINER,
    "Accelerate": _ACCELERATE,
    "FSDP": _FSDP,
    "DeepSpeed": _DEEPSPEED,
}
"""By the name of a `Runtime` or a `Trainer` in `knowledge`."""
