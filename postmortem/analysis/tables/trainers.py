"""The frameworks that run the loop for the user, and the calls that every rank must make."""

import re

# By how a frame's path starts: the name that its users know.
TRAINERS = {
    "lightning": "Lightning",
    "pytorch_lightning": "Lightning",
    "transformers/trainer": "Trainer",
    "accelerate": "Accelerate",
    "torch/distributed/fsdp": "FSDP",
    "torch/distributed/_composable/fsdp": "FSDP",
    "torch/distributed/checkpoint/state_dict": "FSDP",
}

# Patterns for `path:function`.
HOOK = re.compile(
    r".*:(on_(?!advance|run)\w+|(training|validation|test|prediction|optimizer)_step|_save_checkpoint"
    r"|_maybe_log_save_evaluate|_evaluation_step)"
)
IN_A_STEP = re.compile(r".*/training_epoch_loop\.py:advance|transformers/trainer\.py:training_step")
PAST_THE_STEPS = re.compile(
    r".*/fit_loop\.py:on_(advance|run)_end|.*/trainer/call\.py:_call_teardown_hook"
    r"|transformers/trainer\w*\.py:(on_epoch_end|on_train_end|_finalize_training|_load_best_model)"
)
STEP_VARIABLES = ("batch_idx", "step")

# Collectives in disguise, which users tend to call on the master alone; and how the docs spell them.
ALL_MUST_CALL = (
    (re.compile(r"torch_xla/core/xla_model\.py:(save|mesh_reduce|rendezvous)"), "xm.{}"),
    (re.compile(r"(pytorch_)?lightning.*/trainer\.py:(save_checkpoint|validate|test)"), "trainer.{}"),
    (re.compile(r"(pytorch_)?lightning.*/module\.py:(log|log_dict|all_gather)"), "self.{}"),
    (re.compile(r"torchmetrics/metric\.py:(compute|wrapped_func)"), "a metric's compute"),
    (re.compile(r"transformers/trainer\.py:(save_model|evaluate|predict|_save_checkpoint)"), "trainer.{}"),
    (
        re.compile(r"accelerate/accelerator\.py:(gather\w*|reduce|save_state|wait_for_everyone|get_state_dict)"),
        "accelerator.{}",
    ),
    (re.compile(r"torch/.*:((get_\w+_)?state_dict|full_tensor|summon_full_params)"), "{}"),
    (re.compile(r"orbax/.*:save"), "Orbax's {}"),
)
