"""The frames and command lines by which a process shows its part in the job."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from postmortem.model.job import Process, Role
from postmortem.model.stacks import Stack, Thread


class Mark(NamedTuple):
    function: str
    file_end: str


XLA_POOL_OWNER = Mark("_run_thread_per_device", "pjrt.py")
XLA_REPLICA = Mark("_thread_fn", "pjrt.py")
XLA_SPAWN_CALL = Mark("__call__", "pjrt.py")
XLA_LAUNCHER = Mark("run_multiprocess", "pjrt.py")
SPAWNED_RANK = Mark("_wrap", "multiprocessing/spawn.py")
SPAWNER = Mark("start_processes", "multiprocessing/spawn.py")
_FORKS = (Mark("_launch", "multiprocessing/popen_fork.py"), Mark("_serve_one", "multiprocessing/forkserver.py"))

# Innermost first wins: a forked child still has its parent's frames further out.
ROLE_FRAMES: dict[Mark, Role] = {
    Mark("_worker_loop", "_utils/worker.py"): "loader",
    Mark("main", "multiprocessing/resource_tracker.py"): "helper",
    Mark("main", "multiprocessing/semaphore_tracker.py"): "helper",
    Mark("serve_forever", "multiprocessing/managers.py"): "helper",
    Mark("main", "compile_worker/__main__.py"): "helper",
    Mark("_invoke_run", "elastic/agent/server/api.py"): "launcher",
    Mark("launch_agent", "distributed/launcher/api.py"): "launcher",
    Mark("main", "distributed/launch.py"): "launcher",
    Mark("main", "deepspeed/launcher/launch.py"): "launcher",
    Mark("main", "deepspeed/launcher/runner.py"): "launcher",
    Mark("launch_command", "accelerate/commands/launch.py"): "launcher",
    Mark("join", "torch/multiprocessing/spawn.py"): "launcher",
    Mark("main", "multiprocessing/forkserver.py"): "launcher",
    XLA_LAUNCHER: "launcher",
}

ROLE_COMMANDS: tuple[tuple[re.Pattern[str], Role], ...] = tuple(
    (re.compile(pattern), role)
    for pattern, role in list[tuple[str, Role]](
        [
            (r"multiprocessing\.(resource|semaphore)_tracker|compile_worker|torch_shm_manager", "helper"),
            (r"wandb[- ](service|core)|bin/tensorboard |\bpy-spy (dump|top|record)", "helper"),
            (r"^(\S*python\S* (-\w+ )*)?\S*\b(torchrun|deepspeed|accelerate|horovodrun|postmortem)( |$)", "launcher"),
            (
                r"-m (torch\.distributed\.(run|launch)|deepspeed\.launcher|accelerate\.commands|postmortem)\b",
                "launcher",
            ),
            (r"torch_xla\.distributed\.xla_dist|^\S*\b(srun|mpirun|mpiexec|orted|prted|slurmstepd)\b", "launcher"),
        ]
    )
)

_PYTHON_COMMAND = re.compile(r"python|\.py\b|^pt_|^ray::", re.IGNORECASE)


@lru_cache(maxsize=4096)
def index_of(stack: Stack, mark: Mark) -> int | None:
    """The innermost frame of `stack` that is `mark`."""
    for index, frame in enumerate(stack):
        if frame.function.rpartition(".")[2] == mark.function and (frame.file or "").endswith(mark.file_end):
            return index
    return None


def _fork_in(stack: Stack) -> int | None:
    """Where the frames begin that a forked child has from its parent."""
    return min((index for mark in _FORKS if (index := index_of(stack, mark)) is not None), default=None)


def latest_threads(process: Process) -> list[Thread]:
    return next((sample.python for sample in reversed(process.samples) if sample.python), [])


def marked(process: Process, mark: Mark) -> Iterator[tuple[Thread, int]]:
    """Each thread that has `mark` among its own frames, not those from before a fork, and where."""
    for thread in latest_threads(process):
        index, fork = index_of(thread.frames, mark), _fork_in(thread.frames)
        if index is not None and (fork is None or index < fork):
            yield thread, index


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 8 else None


def number_in_frame(process: Process, mark: Mark, name: str) -> int | None:
    """The local `name` of the frame `mark`."""
    for thread, index in marked(process, mark):
        return whole_number(thread.locals.get(index, {}).get(name))
    return None


@lru_cache(maxsize=4096)
def _role_in(stack: Stack) -> Role | None:
    own = stack[: _fork_in(stack)]
    found = [(index, role) for mark, role in ROLE_FRAMES.items() if (index := index_of(own, mark)) is not None]
    return min(found)[1] if found else None


def evident_role(process: Process) -> Role | None:
    """The role that its own stack, name or command line shows, if any."""
    threads = latest_threads(process)
    for thread in threads:
        if role := _role_in(thread.frames):
            return role
    state = next((sample.state for sample in process.samples if sample.state), None)
    if state and any(task.name == "pt_data_worker" and task.tid == process.who.pid for task in state.tasks):
        return "loader"
    if any(_fork_in(thread.frames) is not None for thread in threads):
        return None  # the command line is its parent's
    return next((role for pattern, role in ROLE_COMMANDS if pattern.search(process.command or "")), None)


def runs_python(process: Process) -> bool:
    """False only where the command line shows another program."""
    if not process.command or process.origin or "python" in process.versions or latest_threads(process):
        return True
    return bool(_PYTHON_COMMAND.search(process.command.split(" ", 1)[0]) or process.command.split()[0].endswith(".py"))
