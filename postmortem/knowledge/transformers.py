"""Hugging Face Transformers and its Trainer."""

from __future__ import annotations

from .acts import Act
from .framework import Call, Framework, Functions, Trainer

FRAMEWORK = Framework(
    packages=("transformers",),
    checkouts=(("transformers", r"generation|integrations|models|utils|trainer\w*\.py|modeling_utils\.py"),),
    distributions=(("transformers", "transformers"),),
    calls=(Call("transformers/trainer.py", "_pad_across_processes", Act.DEVICE, "{}"),),
    trainers=(
        Trainer(
            "Trainer",
            paths=("transformers/trainer",),
            hooks=r"on_\w+|(training|prediction)_step|_save_checkpoint|_maybe_log_save_evaluate",
            in_a_step=(Functions("transformers/trainer.py", "training_step|get_batch_samples"),),
            past_the_steps=(
                Functions("transformers/trainer", "on_epoch_end|on_train_end|_finalize_training|_load_best_model"),
            ),
            step_variables=("step",),
            counters=("self.state.global_step",),
            batches=("batch_samples",),
        ),
    ),
    all_must_call=(Functions("transformers/trainer.py", "save_model|evaluate|predict|_save_checkpoint", "trainer.{}"),),
)
