"""vLLM and SGLang, which also generate the samples of many training jobs."""

from postmortem.catalogue.entry import KnownFailure, Only, Topic, Words
from postmortem.model.events import DeviceOom
from postmortem.model.platforms import Platform

_VLLM = "https://github.com/vllm-project/vllm"
_SGLANG = "https://github.com/sgl-project/sglang"

_WHO_HOLDS = Only(Platform.CUDA, "`nvidia-smi` lists the processes that hold each GPU's memory.")

ENTRIES = (
    KnownFailure(
        "vllm-kv-cache",
        title="vLLM has too little memory left for its KV cache",
        signs=(
            Words("No available memory for the cache blocks"),
            Words("larger than the available KV cache memory"),
            Words("larger than the maximum number of tokens that can be stored in KV cache"),
        ),
        meaning="After the weights and the working memory, vLLM's share of the GPU cannot hold the cache for one "
        "sequence of the greatest length.",
        steps=(
            "Lower `max_model_len` to what your prompts and answers need. By default it is the model's whole context.",
            "Raise `gpu_memory_utilization` if the GPU has room, or spread the model with a larger "
            "`tensor_parallel_size`.",
        ),
        documented=f"{_VLLM}/issues/2248",
        example="ValueError: No available memory for the cache blocks.",
        event=DeviceOom,
    ),
    KnownFailure(
        "vllm-free-memory",
        title="vLLM's share of the GPU is not free",
        signs=(Words("is less than desired GPU memory utilization"),),
        meaning="vLLM claims a fraction of the GPU's whole memory, and something else already holds part of that.",
        steps=(
            "End any engine that is left over from an earlier run, or give vLLM GPUs of its own.",
            "If it shares the GPU on purpose, as with a trainer, lower `gpu_memory_utilization` to below the fraction "
            "that is free.",
            _WHO_HOLDS,
        ),
        documented=f"{_VLLM}/blob/main/vllm/v1/worker/utils.py",
        example="ValueError: Free memory on device (30.0/80.0 GiB) on startup is less than desired GPU memory "
        "utilization (0.9, 72.0 GiB).",
        event=DeviceOom,
    ),
    KnownFailure(
        "vllm-max-model-len",
        title="The length asked of vLLM exceeds the model's",
        signs=(Words("is greater than the derived max_model_len"),),
        meaning="The model's own configuration allows fewer positions than that.",
        steps=(
            "Lower `max_model_len` to the derived value, or set up the RoPE scaling that the model's makers describe.",
            "Avoid `VLLM_ALLOW_LONG_MAX_MODEL_LEN=1`: it only skips the check, and longer inputs then give NaN or a "
            "crash.",
        ),
        documented=f"{_VLLM}/pull/20904",
        example="ValueError: User-specified max_model_len (16384) is greater than the derived max_model_len",
    ),
    KnownFailure(
        "vllm-heads",
        title="The attention heads do not divide among vLLM's GPUs",
        signs=(Words("Total number of attention heads", "must be divisible by tensor parallel size"),),
        meaning="Tensor parallelism gives each GPU the same number of whole heads.",
        steps=(
            "Choose a `tensor_parallel_size` that divides the number of heads.",
            "Use the other GPUs through `pipeline_parallel_size`, or for more copies of the model.",
        ),
        documented=f"{_VLLM}/issues/4232",
        example="ValueError: Total number of attention heads (20) must be divisible by tensor parallel size (8).",
    ),
    KnownFailure(
        "vllm-engine-died",
        title="vLLM's engine process failed",
        signs=(Words("Engine core initialization failed"), Words("EngineCore encountered an issue")),
        meaning="The engine runs in another process, and this error says only that it has failed.",
        steps=(
            "Read the first error further up, in the lines of `EngineCore` or of a worker.",
            "If there is none, look for a kill for lack of host memory, and run again with `VLLM_LOGGING_LEVEL=DEBUG`. "
            "In a script, `VLLM_ENABLE_V1_MULTIPROCESSING=0` keeps the engine in the same process.",
        ),
        documented=f"{_VLLM}/blob/main/docs/usage/troubleshooting.md",
        example="RuntimeError: Engine core initialization failed. See root cause above.",
        is_general=True,
        action="investigate",
    ),
    KnownFailure(
        "sglang-kv-cache",
        title="SGLang has no memory left for its KV cache",
        signs=(Words("Not enough memory", r"increase --mem-fraction-static"),),
        meaning="The weights and the cache share one fraction of the GPU, and the weights, with whatever else is "
        "there, have used it up.",
        steps=(
            "Raise `--mem-fraction-static`, and end other processes on the GPU.",
            "If it then runs out of memory as it works, the model needs more GPUs: raise `--tp`, or quantize it.",
        ),
        documented=f"{_SGLANG}/issues/322",
        example="RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.",
        event=DeviceOom,
    ),
    KnownFailure(
        "sglang-unbalanced-memory",
        title="SGLang's GPUs differ in their free memory",
        signs=(Words("The memory capacity is unbalanced"),),
        meaning="One GPU has over a tenth less memory free than another. Something else holds it, or the GPUs are of "
        "different sizes.",
        steps=(
            "End what is left of earlier runs on those GPUs. If a trainer shares them, see that its ranks do not all "
            "put something on device 0.",
            _WHO_HOLDS,
        ),
        documented=f"{_SGLANG}/issues/1533",
        example="ValueError: The memory capacity is unbalanced. Some GPUs may be occupied by other processes.",
    ),
    KnownFailure(
        "sglang-watchdog",
        title="SGLang's watchdog ended a batch that stood still",
        signs=(Words("timeout (self.watchdog_timeout="),),
        meaning="One forward pass outlasted the watchdog's limit. Either a kernel was still being compiled, or a rank "
        "hangs in a collective.",
        steps=(
            "If it happens on the first requests, raise `--watchdog-timeout`, or run without `--enable-torch-compile`.",
            "Otherwise look for an earlier error on another rank. With py-spy installed, SGLang prints its "
            "schedulers' stacks above this line.",
        ),
        documented=f"{_SGLANG}/issues/3752",
        example="[TP1] Watchdog timeout (self.watchdog_timeout=300)",
    ),
)

TOPIC = Topic("vLLM and SGLang", ENTRIES)
