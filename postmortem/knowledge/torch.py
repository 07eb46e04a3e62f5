"""PyTorch: torch.distributed, Gloo, DDP, FSDP, the DataLoader, torchrun and mp.spawn."""

from __future__ import annotations

import re
from functools import lru_cache

from .acts import Act
from .framework import Call, Framework, Functions, Mark, NativeCall, RankVariable, Runtime, Trainer

SPAWNED_RANK = Mark("_wrap", "multiprocessing/spawn.py")
SPAWNER = Mark("start_processes", "multiprocessing/spawn.py")
SPAWN_JOIN = Mark("join", "torch/multiprocessing/spawn.py")
EXIT_BARRIER = Mark("_exit_barrier", "elastic/agent/server/api.py")
LOADER_WORKER = Mark("_worker_loop", "_utils/worker.py")
LOADER_NEXT = Mark("_next_data", "dataloader.py")
LOADER_AWAITS_WORKERS = Mark("_try_get_data", "dataloader.py")
LOADER_FETCH = Mark("fetch", "_utils/fetch.py")
LOADER_PROCESS_NAME = "pt_data_worker"
BACKWARD = "backward"
AUTOGRAD_THREAD_NAME = "pt_autograd_"
"""Backward runs on such a thread for a GPU's tensors, while its caller waits."""

DDP = "<DistributedDataParallel>"
"""A variable that holds one, as a dump spells it."""
DDP_SYNCS_BUFFERS = (
    Mark("_sync_buffers", "parallel/distributed.py"),
    Mark("_sync_module_buffers", "parallel/distributed.py"),
)
DDP_FINDS_UNUSED = "find_unused_parameters"

DEFAULT_GROUP = "0"
DEFAULT_GROUP_DESCRIPTION = "default_pg"
RECORDER = "Flight Recorder"
RECORDER_SETTING = "TORCH_FR_BUFFER_SIZE=2000 (up to torch 2.7, TORCH_NCCL_TRACE_BUFFER_SIZE=2000)"
GRACE_SECONDS = 30.0
"""How long torchrun waits between its SIGTERM and its SIGKILL."""

# The recorder, the watchdog and NCCL each spell an operation in their own way. Under NCCL a barrier is an all-reduce.
_OPERATIONS = (
    (re.compile(r"allreduce(barrier)?"), "all_reduce"),
    (re.compile(r"allgather(base|intotensor)?"), "all_gather"),
    (re.compile(r"reducescatter(base|tensor)?"), "reduce_scatter"),
    (re.compile(r"alltoall(base|single|v)?"), "all_to_all"),
    (re.compile(r"broadcast(oop)?"), "broadcast"),
    (re.compile(r"reduce(oop)?"), "reduce"),
    (re.compile(r"recv(anysource)?"), "recv"),
    (re.compile(r".*coalesced"), "coalesced"),
)
SAME_SIZE = frozenset(("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "gather"))
"""The operations to which every member must bring an input of the same size."""
REDUCE_GRADIENTS = frozenset(("all_reduce", "reduce_scatter"))
ALL_TO_ALL = "all_to_all"
WITHOUT_DATA = frozenset(("barrier",))
UNSPECIFIC = frozenset(("collective", "coalesced"))
"""These names do not say which operation it is."""
PAIRWISE = frozenset(("send", "recv"))


@lru_cache(maxsize=1024)
def operation(spelling: str) -> str:
    """The one name of an operation: `all_gather` for `_ALLGATHER_BASE` and for `all_gather_into_tensor`."""
    letters = spelling.lower().replace("_", "")
    return next((name for pattern, name in _OPERATIONS if pattern.fullmatch(letters)), spelling.lower())


_C10D = "torch/distributed/distributed_c10d.py"
_DDP = "torch/nn/parallel/distributed.py"
_LOADER = "torch/utils/data/dataloader.py"
_COLLECTIVES = (
    r"_?(all_reduce|all_gather|all_to_all|reduce|broadcast|gather|scatter|barrier|monitored_barrier)\w*"
    r"|new_group|new_subgroups\w*|split_group"
)

RUNTIME = Runtime(
    name="torch",
    noun="rank",
    is_lazy=False,
    signs=r"^torch/distributed/|^torch/nn/parallel/",
    log_signs=r"\btorch/|ProcessGroup|WorkNCCL",
)

FRAMEWORK = Framework(
    packages=("torch", "torchaudio", "torchdata", "torchvision", "triton"),
    checkouts=(
        ("torch", r"_\w+|amp|autograd|cuda|distributed|fx|multiprocessing|nn|optim|utils|serialization\.py|tensor\.py"),
    ),
    distributions=(("torch", "torch"),),
    coordinates=True,
    runtime=RUNTIME,
    trainers=(
        Trainer(
            "FSDP",
            ("torch/distributed/fsdp", "torch/distributed/_composable/fsdp", "torch/distributed/checkpoint/state_dict"),
        ),
    ),
    calls=(
        Call(_C10D, "init_process_group", Act.JOINING, "{}", reach="anywhere"),
        Call("torch/distributed/rendezvous.py", ".*", Act.JOINING, reach="anywhere"),
        Call("torch/distributed/elastic/", "_rendezvous", Act.JOINING, reach="anywhere"),
        Call(_C10D, "destroy_process_group", Act.LEAVING, "{}", reach="anywhere"),
        Call(_C10D, _COLLECTIVES, Act.COLLECTIVE, "{}"),
        Call(_C10D, r"i?send\w*|i?recv\w*|batch_isend_irecv", Act.SEND_OR_RECEIVE, "{}"),
        Call("torch/distributed/_functional_collectives", "wait_tensor|wait|trigger_wait", Act.COLLECTIVE),
        Call("torch/distributed/utils.py", r"_verify_param_shape\w*|_sync_params\w*", Act.COLLECTIVE, "DDP's set-up"),
        Call(_DDP, "_distributed_broadcast_coalesced", Act.COLLECTIVE, "broadcast"),
        Call(_DDP, "_pre_forward|__init__", Act.DEVICE, "DDP's {}"),
        Call("torch/autograd/", "backward|_engine_run_backward|grad", Act.DEVICE, BACKWARD),
        Call("torch/cuda/", "synchronize|empty_cache", Act.DEVICE, "{}"),
        Call("torch/storage.py", "cpu", Act.READING_RESULT),
        Call("torch/_tensor_str.py", ".*", Act.READING_RESULT),
        Call("torch/_tensor.py", "__format__|__array__", Act.READING_RESULT),
        Call("torch/amp/grad_scaler.py", "_maybe_opt_step", Act.DEVICE, "GradScaler.step"),
        Call("torch/cuda/amp/grad_scaler.py", "_maybe_opt_step", Act.DEVICE, "GradScaler.step"),
        Call("torch/_inductor/", r"compile_fx\w*|fx_codegen_and_compile|compile_to_\w+|codegen", Act.COMPILING),
        Call("torch/_dynamo/convert_frame.py", "_compile", Act.COMPILING, reach="anywhere"),
        Call("triton/compiler/", "_init_handles", Act.DEVICE, "the loading of a kernel"),
        Call("triton/compiler/", ".*", Act.COMPILING),
        Call(_LOADER, "_shutdown_workers", Act.STOPPING_LOADER),
        Call(_LOADER, "_next_data|__next__", Act.BATCH, reach="anywhere"),
        Call("torch/serialization.py", "_?save|_legacy_save", Act.SAVING, "torch.save"),
        Call("torch/serialization.py", "_?load|_legacy_load", Act.FILE, "torch.load"),
        Call("torch/utils/file_baton.py", "wait", Act.FILE_LOCK, "an extension's build"),
    ),
    native_calls=(
        NativeCall(r"TCPStore::waitForWorkers", Act.JOINING),
        NativeCall(
            r"~ProcessGroup(NCCL|Gloo|MPI)|ProcessGroup\w+::(shutdown|abort|destroy)",
            Act.LEAVING,
            "its group's teardown",
        ),
        NativeCall(r"broadcastUniqueNCCLID|connectFullMesh", Act.COLLECTIVE, "group set-up"),
        NativeCall(r"gloo::allreduce|Allreduce|Reducer::finalize_backward", Act.COLLECTIVE, "all_reduce"),
        NativeCall(r"gloo::allgather|Allgather", Act.COLLECTIVE, "all_gather"),
        NativeCall(r"RecvWork::wait", Act.SEND_OR_RECEIVE, "recv"),
        NativeCall(r"SendWork::wait", Act.SEND_OR_RECEIVE, "send"),
        NativeCall(r"c10d::(\w+::)?Work\w*::(wait|synchronize)|UnboundBuffer::wait", Act.COLLECTIVE),
        NativeCall(r"TCPStore::(doWait|wait)", Act.COLLECTIVE),
        NativeCall(r"c10d::(broadcast_coalesced|verify_params|Reducer::(sync|rebuild))", Act.COLLECTIVE),
        NativeCall(r"ivalue::Future::wait|autograd::ReadyQueue::pop", Act.DEVICE),
    ),
    all_must_call=(Functions("torch/", r"(get_\w+_)?state_dict|full_tensor|summon_full_params"),),
    background=(
        Functions("torch/utils/data/_utils/pin_memory.py", "_pin_memory_loop"),
        Functions("torch/utils/tensorboard"),
        Functions("torch/_inductor/compile_worker/"),
        Functions("torch/distributed/elastic/", "_invoke_run|_run|tail_logfile"),
    ),
    preparing=(
        Functions("torch/_dynamo/convert_frame.py"),
        Functions("torch/_dynamo/output_graph.py"),
        # `run` is on the stack at every launch of a CUDA graph, and of an autotuned kernel.
        Functions("torch/_inductor/compile_fx.py", "(?!run$).*"),
        Functions("torch/_inductor/async_compile.py"),
        Functions("torch/_inductor/codecache.py"),
        Functions("torch/utils/cpp_extension.py"),
        Functions("triton/compiler", "(?!_init_handles$|__getattribute__$|run$).*"),
        Functions("triton/runtime/autotuner", "_bench|benchmark"),
    ),
    computing=(
        Functions("torch/nn/modules/"),
        Functions("torch/optim/"),
        Functions("torch/serialization.py"),
        Functions("torch/distributed/checkpoint/"),
    ),
    must_agree=("_n_microbatches",),
    launchers=("torchrun", "torch.distributed.run", "torch.distributed.launch"),
    role_frames=(
        (LOADER_WORKER, "loader"),
        (Mark("main", "compile_worker/__main__.py"), "helper"),
        (Mark("_invoke_run", "elastic/agent/server/api.py"), "launcher"),
        (Mark("launch_agent", "distributed/launcher/api.py"), "launcher"),
        (Mark("main", "distributed/launch.py"), "launcher"),
        (SPAWN_JOIN, "launcher"),
    ),
    helper_commands=("compile_worker", "torch_shm_manager"),
    rank_variables=(RankVariable("RANK", "WORLD_SIZE"),),
    local_rank_variables=("LOCAL_RANK",),
    node_variables=("GROUP_RANK", "NODE_RANK"),
)
