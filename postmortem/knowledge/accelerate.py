"""Hugging Face Accelerate."""

from __future__ import annotations

from .framework import Framework, Functions, Mark, Trainer

FRAMEWORK = Framework(
    packages=("accelerate",),
    checkouts=(("accelerate", r"commands|utils|accelerator\.py|data_loader\.py|state\.py"),),
    distributions=(("accelerate", "accelerate"),),
    trainers=(Trainer("Accelerate", paths=("accelerate",)),),
    all_must_call=(
        Functions(
            "accelerate/accelerator.py",
            r"gather\w*|reduce|save_state|wait_for_everyone|get_state_dict",
            "accelerator.{}",
        ),
    ),
    must_agree=("gradient_accumulation_steps",),
    launchers=("accelerate", "accelerate-launch", "accelerate.commands.launch"),
    role_frames=((Mark("launch_command", "accelerate/commands/launch.py"), "launcher"),),
)
