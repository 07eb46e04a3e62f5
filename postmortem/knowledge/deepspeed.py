"""DeepSpeed."""

from __future__ import annotations

from .acts import Act
from .framework import Call, Framework, Functions, Mark, Trainer

TRAINER = Trainer(
    "DeepSpeed",
    paths=("deepspeed/runtime",),
    hooks="forward|backward|step|(train|eval)_batch|(save|load)_checkpoint",
    in_a_step=(
        Functions("deepspeed/runtime/engine.py", "backward|step"),
        Functions("deepspeed/runtime/pipe/", "train_batch"),
    ),
    counters=("self.global_steps",),
)

FRAMEWORK = Framework(
    packages=("deepspeed",),
    checkouts=(("deepspeed", r"comm|launcher|runtime|utils"),),
    distributions=(("deepspeed", "deepspeed"),),
    coordinates=True,
    calls=(Call("deepspeed/runtime/zero/stage3.py", "partition_grads", Act.DEVICE, "{}"),),
    trainers=(TRAINER,),
    all_must_call=(
        Functions("deepspeed/runtime/engine.py", "(save|load)_checkpoint|save_16bit_model", "the engine's {}"),
        Functions("deepspeed/runtime/zero/partition_parameters.py", "__enter__", "GatheredParameters"),
    ),
    must_agree=("micro_batches",),
    launchers=("deepspeed", "deepspeed.launcher.launch", "deepspeed.launcher.runner"),
    role_frames=(
        (Mark("main", "deepspeed/launcher/launch.py"), "launcher"),
        (Mark("main", "deepspeed/launcher/runner.py"), "launcher"),
    ),
)
