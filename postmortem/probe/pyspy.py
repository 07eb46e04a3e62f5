"""Python stacks from py-spy, which never pauses the process, less the values that could be secret."""

from __future__ import annotations

import json
import re
import struct
from typing import Any, Dict, Iterable

from postmortem.activity.frames import Frame, Stack
from postmortem.probe import procfs, secrets, tools
from postmortem.schema.capture import StateRecord

Thread = Dict[str, Any]
"""As py-spy's JSON has it."""

_TRIES = 6
_SECONDS = 8.0
_LASTING_FAILURES = ("Permission", "Unsupported version", "No such", "could not be started", "recursion depth")

_NUMBER = re.compile(r"-?\d{1,19}(?:\.\d+)?(?:e[-+]?\d+)?|True|False|None|NaN|-?inf")
_OBJECT = re.compile(r"<[\w.]+ at 0x[0-9a-f]+>")
# The end of a file's path, and the locals of its functions that are the framework's own.
_FRAMEWORK_LOCALS = {
    "torch_xla/_internal/pjrt.py": ("device", "devices", "device_ordinals"),
    "torch_xla/core/xla_model.py": ("tag", "reduce_type"),
    "torch_xla/distributed/parallel_loader.py": ("device",),
    "torch/distributed/distributed_c10d.py": ("backend", "group_name"),
    "jax/experimental/multihost_utils.py": ("name",),
}
# Where it matters which object a thread waits on. Only a class's name and an address are kept.
_OBJECTS_IN = (
    *("torch_xla/distributed/parallel_loader.py", "torch_xla/utils/keyd_queue.py", "torch/utils/data/dataloader.py"),
    *("/threading.py", "/queue.py"),
)


class PySpyError(Exception):
    """Its message is py-spy's."""


def dump(py_spy: str, pid: int, with_locals: bool = True) -> list[Thread]:
    """The stacks, secrets and all. A process that runs can change under py-spy, so it gets several tries."""
    for attempt in range(_TRIES):
        with_locals = with_locals and attempt < _TRIES - 2
        command = [py_spy, "dump", "--json", "--nonblocking", "--pid", str(pid), *(["--locals"] * with_locals)]
        output = tools.run(command, _SECONDS)
        if output.status == 0:
            return _parse(output.stdout)
        if output.status is None or any(failure in output.stderr for failure in _LASTING_FAILURES):
            break
    raise PySpyError(tools.complaint(output))


def dump_core(py_spy: str, path: str, seconds: float) -> list[Thread]:
    for extra in (["--locals"], []):
        output = tools.run([py_spy, "dump", "--json", "--core", path, *extra], seconds)
        if output.status == 0:
            return _parse(output.stdout)
    raise PySpyError(tools.complaint(output))


def _parse(printed: bytes) -> list[Thread]:
    try:
        return [thread for thread in json.loads(printed) if isinstance(thread["frames"], list)]
    except (ValueError, TypeError, KeyError) as error:
        raise PySpyError("it printed something other than stacks") from error


def stack_of(thread: Thread) -> Stack:
    return tuple(Frame(frame["name"], frame["filename"], frame["line"]) for frame in thread["frames"])


def join_with_tasks(threads: list[Thread], state: StateRecord) -> None:
    """Gives each thread its id as we know it, and each task its pthread id.

    Without a pause py-spy knows no ids before Python 3.11, and from then on only those within the process's own PID
    namespace.
    """
    by_inner = {task.inner_tid or task.tid: task for task in state.tasks}
    for thread in threads:
        task = by_inner.get(_tid_in_pthread(state.pid, thread["thread_id"], by_inner) or thread["os_thread_id"])
        thread["os_thread_id"] = task.tid if task else None
        if task:
            thread["active"] = task.state == "R"
            task.pthread = thread["thread_id"]


def _tid_in_pthread(pid: int, pthread: int, tids: Iterable[int]) -> int | None:
    """A pthread id is the address of libc's record of the thread, which holds the kernel's id."""
    record = procfs.read_memory(pid, pthread, 1024).ljust(1024, b"\0")
    # glibc on x86-64, glibc on AArch64, musl.
    candidates = (struct.unpack_from("<i", record, offset)[0] for offset in (720, 208, 48))
    return next((int(tid) for tid in candidates if tid in tids), None)


def hide_secrets(threads: list[Thread], known: Iterable[str]) -> tuple[set[str], set[str]]:
    """Drops the values of most locals. Returns the strings dropped: all of them, and those named as secrets."""
    dropped: set[str] = set()
    named: set[str] = set()
    for thread in threads:
        thread["process_info"] = None
        thread["thread_name"] = thread.get("thread_name") and secrets.scrub(thread["thread_name"], known)
        for frame in thread["frames"]:
            for local in frame.get("locals") or ():
                value = local.get("repr") or ""
                if _may_keep(frame["filename"], local["name"], value):
                    local["repr"] = secrets.scrub(value, known)
                    continue
                local["repr"] = None
                strings = secrets.quoted_values(value)
                dropped |= strings
                if secrets.says_secret(local["name"]) and local["name"] != "key" and value.startswith('"'):
                    named |= strings
    return dropped, named


def _may_keep(file: str, name: str, value: str) -> bool:
    if _NUMBER.fullmatch(value):
        return not secrets.says_secret(name)
    if _OBJECT.fullmatch(value):
        return file.endswith(_OBJECTS_IN)
    return any(name in names and file.endswith(ending) for ending, names in _FRAMEWORK_LOCALS.items())


def encode(threads: list[Thread]) -> bytes:
    """py-spy's own JSON, a frame a line."""
    return ("[\n" + ",\n".join(map(_spell_thread, threads)) + "\n]\n").encode()


def _spell_thread(thread: Thread) -> str:
    head = json.dumps({key: value for key, value in thread.items() if key != "frames"})
    return f' {head[:-1]}, "frames": [\n  ' + ",\n  ".join(map(json.dumps, thread["frames"])) + "\n ]}"
