"""What a process's stacks and command line show of its part in the job."""

import re

from postmortem.activity.roles import fork_in, own_index_of, role_in, role_of_command
from postmortem.knowledge.framework import Mark, Role
from postmortem.knowledge.torch import LOADER_PROCESS_NAME
from postmortem.model.job import Process
from postmortem.model.stacks import Thread

_PYTHON_COMMAND = re.compile(r"python|\.py\b|^pt_|^(ray|vllm|sglang)::", re.IGNORECASE)


def marked(process: Process, mark: Mark) -> list[tuple[Thread, int]]:
    """Each thread that has `mark` among its own frames, not those from before a fork, and where."""
    found = []
    for thread in process.python_threads:
        if (index := own_index_of(thread.frames, mark)) is not None:
            found.append((thread, index))
    return found


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 8 else None


def number_in_frame(process: Process, mark: Mark, name: str) -> int | None:
    """The local `name` of the frame `mark`."""
    for thread, index in marked(process, mark):
        return whole_number(thread.locals.get(index, {}).get(name))
    return None


def evident_role(process: Process) -> Role | None:
    """The role that its own stack, name or command line shows, if any."""
    threads = process.python_threads
    for thread in threads:
        if role := role_in(thread.frames):
            return role
    state = next((sample.state for sample in process.samples if sample.state), None)
    if state and any(task.name == LOADER_PROCESS_NAME and task.tid == process.who.pid for task in state.tasks):
        return "loader"
    if any(fork_in(thread.frames) is not None for thread in threads):
        return None  # the command line is its parent's
    return role_of_command(process.command or "")


def runs_python(process: Process) -> bool:
    """False only where the command line shows another program."""
    if not process.command or process.origin or "python" in process.versions or process.python_threads:
        return True
    return bool(_PYTHON_COMMAND.search(process.command.split(" ", 1)[0]) or process.command.split()[0].endswith(".py"))
