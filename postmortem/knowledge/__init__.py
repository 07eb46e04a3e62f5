"""What we know about frameworks, as data: one module for each, and here the list of them.

This package and `activity` are shared by the probe, `watch`, the recorder and the analysis. So they use the standard
library only and run on Python 3.8. Their imports are relative, because `run` loads them into a job under another name.
"""

from __future__ import annotations

from . import (
    accelerate,
    deepspeed,
    horovod,
    jax,
    launchers,
    libraries,
    lightning,
    megatron,
    nccl,
    python,
    ray,
    sglang,
    torch,
    torch_tpu,
    torch_xla,
    transformers,
    vllm,
    xla,
)

FRAMEWORKS = (
    torch_xla.FRAMEWORK,
    torch_tpu.FRAMEWORK,
    torch.FRAMEWORK,
    jax.FRAMEWORK,
    nccl.FRAMEWORK,
    xla.FRAMEWORK,
    lightning.FRAMEWORK,
    transformers.FRAMEWORK,
    accelerate.FRAMEWORK,
    deepspeed.FRAMEWORK,
    megatron.FRAMEWORK,
    horovod.FRAMEWORK,
    ray.FRAMEWORK,
    vllm.FRAMEWORK,
    sglang.FRAMEWORK,
    launchers.FRAMEWORK,
    libraries.FRAMEWORK,
    python.FRAMEWORK,
)
"""Where the rows of two frameworks fit equally well, the earlier one wins. Those that run on torch are before it."""
