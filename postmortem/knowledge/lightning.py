"""Lightning, under both of its package names, and torchmetrics."""

from __future__ import annotations

from .framework import Framework, Functions, Trainer


def _in_both(path: str, functions: str, spelling: str = "{}") -> tuple[Functions, ...]:
    return tuple(Functions(root + path, functions, spelling) for root in ("lightning/pytorch/", "pytorch_lightning/"))


FRAMEWORK = Framework(
    packages=("lightning", "lightning_fabric", "lightning_utilities", "pytorch_lightning", "torchmetrics"),
    checkouts=(
        ("lightning", r"fabric|pytorch"),
        ("pytorch_lightning", r"accelerators|callbacks|core|loggers|loops|plugins|strategies|trainer|utilities"),
    ),
    distributions=(("lightning", "lightning"), ("pytorch_lightning", "pytorch_lightning")),
    trainers=(
        Trainer(
            "Lightning",
            paths=("lightning", "pytorch_lightning"),
            hooks=r"on_(?!advance|run)\w+|(training|validation|test|optimizer|_evaluation)_step|_save_checkpoint",
            in_a_step=(
                *_in_both("loops/training_epoch_loop.py", "advance"),
                *_in_both("loops/epoch/training_epoch_loop.py", "advance"),
            ),
            past_the_steps=(
                *_in_both("loops/fit_loop.py", "on_(advance|run)_end"),
                *_in_both("trainer/call.py", "_call_teardown_hook"),
            ),
            step_variables=("batch_idx",),
            counters=("self.fit_loop.epoch_loop.batch_progress.total.completed",),
        ),
    ),
    all_must_call=(
        *_in_both("trainer/trainer.py", "save_checkpoint|validate|test", "trainer.{}"),
        *_in_both("core/module.py", "log|log_dict|all_gather", "self.{}"),
        Functions("torchmetrics/metric.py", "compute|wrapped_func", "a metric's compute"),
    ),
)
