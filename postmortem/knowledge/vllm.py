"""vLLM: a client asks its engine core, and that its workers, which are the ranks."""

from __future__ import annotations

from .framework import Delegation, Framework, Functions, IdleLoop, Title

_CORE, _WORKER = r"VLLM::EngineCore", r"VLLM::Worker"
_ENGINE, _EXECUTOR = "vllm/v1/engine/", "vllm/v1/executor/multiproc_executor.py"

FRAMEWORK = Framework(
    packages=("vllm",),
    checkouts=(("vllm", "v1|distributed|model_executor|entrypoints|compilation"),),
    distributions=(("vllm", "vllm"),),
    coordinates=True,
    idle_loops=(
        IdleLoop(_EXECUTOR, "worker_busy_loop", "dequeue|spin_until_readable"),
        IdleLoop(_ENGINE + "core.py", "_process_input_queue", "get"),
    ),
    delegations=(
        Delegation(Functions(_ENGINE + "core_client.py", "get_output|call_utility"), _CORE),
        Delegation(Functions(_ENGINE + "async_llm.py", "generate|encode"), _CORE),
        Delegation(Functions(_ENGINE + "utils.py", "wait_for_engine_startup"), _CORE),
        Delegation(Functions(_EXECUTOR, "get_response|wait_for_response|wait_for_ready"), _WORKER),
    ),
    titles=(
        Title(r"VLLM::(Worker\w*)", "rank", axes=("DP", "PP", "PCP", "TP")),
        Title(r"VLLM::EngineCore\b", "driver", "the engine core"),
        Title(r"VLLM::EngineCore_(\w+)", "driver", r"engine core \1"),
        Title(r"VLLM::APIServer_(\w+)", "driver", r"API server \1"),
        Title(r"VLLM::(DPCoordinator)", "helper"),
    ),
)
