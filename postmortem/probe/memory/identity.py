"""What Python's globals say of a process: its rank, its libraries' versions, its script's counters."""

from __future__ import annotations

import re

from postmortem.probe.memory import groups
from postmortem.probe.memory.frames import LiveFrame, Stack
from postmortem.probe.memory.interpreter import Interpreter
from postmortem.probe.secrets import says_secret
from postmortem.schema.memory import C10D, JAX, RAY_TRAIN, TORCH_XLA, StoredIdentity

_VERSIONS = {
    "python": ("sys", "version"),
    "torch": ("torch.version", "__version__"),
    "cuda": ("torch.version", "cuda"),
    "rocm": ("torch.version", "hip"),
    "torch_xla": ("torch_xla", "__version__"),
    "libtpu": ("libtpu", "__version__"),
    "jax": ("jax.version", "__version__"),
    "jaxlib": ("jaxlib.version", "__version__"),
    **{
        name: (name, "__version__")
        for name in ("accelerate", "deepspeed", "flax", "lightning", "pytorch_lightning", "ray", "transformers", "vllm")
    },
}
_VERSION = re.compile(r"\d[\w.+-]{0,60}")
_LOOPBACK = re.compile(r"(?:tcp://)?(?:localhost|127(?:\.\d+){3}|\[::1\]|::1)(?:$|[:/?])")
_RAY_TRAIN_CONTEXT = ("ray.train.v2._internal.execution.context", "_train_context", "distributed_context")
_MOST_GLOBALS = 2000


def versions(python: Interpreter) -> dict[str, str]:
    found = {label: _VERSION.match(python.text(python.module(*path)) or "") for label, path in _VERSIONS.items()}
    return {label: version[0] for label, version in found.items() if version}


def arguments(python: Interpreter) -> list[str]:
    """`sys.argv`, secrets too. In a spawned process it is the parent's, which its command line is not."""
    return [python.text(word) or "" for word in python.sequence(python.module("sys", "argv"))]


def script_numbers(python: Interpreter) -> dict[str, int]:
    """The whole numbers among `__main__`'s globals."""
    numbers = {}
    for key, value in python.items(python.module_dict(python.module("__main__")))[-_MOST_GLOBALS:]:
        number = python.integer(value)
        name = python.text(key, 100) if number is not None else None
        if name and number is not None and not says_secret(name):
            numbers[name] = number
    return numbers


def meets_on_loopback(python: Interpreter, stacks: list[Stack], environment: dict[str, str]) -> bool:
    """Whether it looks for its peers' rendezvous on its own host."""
    method = python.text(python.module(groups.MODULE, "_default_pg_init_method"))
    if not method and (call := _unfinished_init(stacks)):
        method = python.text(call.variable("init_method"))
    coordinator = python.text(python.module("jax._src.distributed", "global_state", "coordinator_address"))
    address = environment.get("MASTER_ADDR") if method == "env://" else method or coordinator
    return bool(_LOOPBACK.match(address or ""))


def distributed_phase(python: Interpreter) -> str | None:
    if not python.module(groups.MODULE):
        return None
    if groups.default_group(python):
        return "ready"
    return "unstarted" if _rank_in_excepthook(python) is None else "destroyed"


def identities(python: Interpreter, stacks: list[Stack]) -> list[StoredIdentity]:
    claims = {
        TORCH_XLA: _torch_xla(python),
        C10D: _c10d(python, stacks),
        JAX: _numbers(python, python.module("jax._src.distributed", "global_state"), "process_id", "num_processes"),
        RAY_TRAIN: _numbers(python, python.module(*_RAY_TRAIN_CONTEXT), "world_rank", "world_size"),
    }
    return [
        {"runtime": runtime, "rank": rank, "world_size": size}
        for runtime, (rank, size) in claims.items()
        if (rank, size) != (None, None) and (rank or 0) >= 0 and (size is None or (rank or 0) < size)
    ]


def _numbers(python: Interpreter, holder: int, rank: str, size: str) -> tuple[int | None, int | None]:
    return python.integer(python.attribute(holder, rank)), python.integer(python.attribute(holder, size))


def _torch_xla(python: Interpreter) -> tuple[int | None, int | None]:
    """The ordinal is set only where a process has one core. A size of 1 may be cached from before replication."""
    for module in ("torch_xla.runtime", "torch_xla.core.xla_model"):
        rank, size = _numbers(python, python.module(module), "_ORDINAL", "_WORLD_SIZE")
        size = None if size == 1 else size
        if rank is not None or size is not None:
            return rank, size
    return None, None


def _c10d(python: Interpreter, stacks: list[Stack]) -> tuple[int | None, int | None]:
    rank, size = groups.place_in_world(python)
    if size is None:
        rank, size = _joining(python, stacks)
    return _rank_in_excepthook(python) if rank is None else rank, size


def _joining(python: Interpreter, stacks: list[Stack]) -> tuple[int | None, int | None]:
    """The arguments of a call of `init_process_group` that has not returned; -1 leaves one to the environment."""
    call = _unfinished_init(stacks)
    if call is None:
        return None, None
    rank, size = (python.integer(call.variable(name)) for name in ("rank", "world_size"))
    return None if rank == -1 else rank, None if size == -1 else size


def _unfinished_init(stacks: list[Stack]) -> LiveFrame | None:
    frames = (frame for stack in stacks for frame in stack.frames if frame.function == "init_process_group")
    return next((frame for frame in frames if frame.file.endswith("distributed_c10d.py")), None)


def _rank_in_excepthook(python: Interpreter) -> int | None:
    """The hook that prefixes tracebacks with `[rank2]` outlives the groups."""
    for value in python.closure(python.module("sys", "excepthook")):
        prefix = re.fullmatch(r"\[rank(\d+)\]", python.text(value) or "")
        if prefix:
            return int(prefix[1])
    return None
