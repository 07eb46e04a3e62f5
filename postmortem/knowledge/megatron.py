"""Megatron Core. Megatron-LM's own training scripts are what its users edit, so in a checkout they are the user's."""

from __future__ import annotations

from .framework import Framework, Functions, Trainer

FRAMEWORK = Framework(
    packages=("megatron",),
    checkouts=(("megatron", "core"),),
    distributions=(("megatron_core", "megatron_core"),),
    trainers=(
        Trainer(
            "Megatron",
            paths=("megatron/core",),
            hooks=r"(forward|backward)_step|(send|recv)_\w+|finalize_model_grads|save|load",
            in_a_step=(Functions("megatron/core/pipeline_parallel/schedules.py", r"forward_backward_\w+"),),
        ),
    ),
    all_must_call=(
        Functions("megatron/core/dist_checkpointing/serialization.py", "save|load", "dist_checkpointing.{}"),
    ),
    must_agree=("num_microbatches", "num_micro_batches"),
)
