"""What a Python stack shows of a thread's work, as far as telling a stall takes. The verdict has the last word.

Each pattern is sought in the stack's frames, spelled `file:function`, a frame a line.
"""

from __future__ import annotations

import re


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.MULTILINE)


JOINING = _any(
    r"/distributed_c10d\.py:(?:init_process_group|_store_based_barrier)$",
    r"/torch/distributed/rendezvous\.py:",
    r"/jax/_src/(?:distributed|xla_bridge)\.py:.*(?:initialize|_init_backend|make_tpu_client)$",
    r"/torch_xla/_internal/pjrt\.py:initialize_multiprocess$",
)
WAITING_FOR_PEERS = _any(
    JOINING.pattern,
    r"/distributed_c10d\.py:|/_functional_collectives\.py:|/torch/cuda/.*synchronize$",
    r"/torch/autograd/graph\.py:_engine_run_backward$|/torch/nn/parallel/distributed\.py:.*_(?:sync|broadcast)\w+$",
    r"/torch_xla/torch_xla\.py:sync$|/xla_model\.py:(?:\w*rendezvous|mark_step|wait_device_ops|_maybe_convert_to_cpu)$",
    r"/postmortem/xla/hooks\.py:.*(?:read_from_device|run_graph)$",
    r"/multihost_utils\.py:|/jax/_src/(?:array|api)\.py:.*(?:block_until_ready|_value|device_get)$",
    r"/jax/_src/distributed\.py:.*shutdown$",
)
LAUNCHING = _any(
    r"/multiprocessing/(?:process|spawn)\.py:(?:\w+\.)?join$|/multiprocessing/forkserver\.py:main\n(?!.*_serve_one)",
    r"/pjrt\.py:run_multiprocess$|/torch/distributed/launcher/api\.py:",
)
REPLICA = _any(r"/pjrt\.py:(?:.*\.)?_thread_fn$")
AWAITING_THREADS = _any(
    r"/threading\.py:(?:Thread\.)?(?:join|_shutdown)$|/futures/_base\.py:(?:Future\.)?(?:result|wait)$"
)
IN_FRAMEWORK = _any(r"/(?:torch|torch_xla|jax)/(?!utils/tensorboard|.*:(?:_pin_memory_loop|.*_worker)$)")
# These end by themselves, so they are progress for as long as their process uses a CPU.
PREPARING = _any(
    r"<frozen importlib\._bootstrap>:|/importlib/_bootstrap\.py:",
    r"/torch/_dynamo/(?:convert_frame|output_graph)\.py:|/torch/_inductor/(?:compile_fx|async_compile|codecache)\.py:",
    r"/triton/(?:compiler|runtime/autotuner)|/torch/utils/cpp_extension\.py:",
    r"/jax/_src/compiler\.py:|/jax/_src/interpreters/(?:mlir|partial_eval)\.py:|/jax/_src/stages\.py:.*compile$",
)
# These are progress for as long as their own thread uses a CPU.
COMPUTING = _any(
    r"/torch/nn/modules/|/torch/optim/|/torch/serialization\.py:|/torch/distributed/checkpoint/",
    r"/(?:safetensors|orbax|datasets|tokenizers)/|/(?:gzip|tarfile|zipfile)(?:\.py:|/)",
)

# In a process's pulse: the counters that rise only as the job steps, and those with any group's.
SURE_COUNTER = _any(r"group 0 |Execute(?:Replicated)?Time$|Launches$")
ANY_COUNTER = _any(SURE_COUNTER.pattern, r"group ")
