"""All that can be seen of a process at one moment without pausing it."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Callable, Iterable, Mapping

from postmortem.activity import movement
from postmortem.activity.frames import Frame
from postmortem.probe import memory, procfs, pyspy, runtimes, secrets, tools
from postmortem.probe.memory import environment
from postmortem.probe.memory.space import Space, Unreadable
from postmortem.probe.state import read_state
from postmortem.schema.capture import StateRecord, TaskRecord


@dataclass
class ProcessSample:
    process: procfs.LiveProcess
    status: str
    """`seen`, `gone` or `refused`."""
    state: StateRecord | None = None
    threads: list[pyspy.Thread] | None = None
    """Fit to be written: the secrets are gone."""
    py_spy_failure: str | None = None
    own_failure: str | None = None
    """Why our own reading could not stand in for py-spy."""
    is_python: bool = False
    counters: dict[str, int] = field(default_factory=dict)
    readings: dict[str, bytes] = field(default_factory=dict)
    """What was read from its memory, by file name."""

    def task_of(self, thread: pyspy.Thread) -> TaskRecord | None:
        tasks = self.state.tasks if self.state else []
        return next((task for task in tasks if task.tid == thread["os_thread_id"]), None)

    def position_of(
        self, thread: pyspy.Thread, loop_targets: Callable[[Frame], Iterable[str]]
    ) -> movement.WorkPosition:
        def numbers_in(index: int) -> Mapping[str, int]:
            frame = thread["frames"][index]
            if frame["name"] == "<module>":
                return {name: value for name, value in self.counters.items() if name.isidentifier()}
            return movement.whole_numbers({local["name"]: local.get("repr") for local in frame.get("locals") or ()})

        task = self.task_of(thread)
        is_awake = task is not None and (task.sleeping or task.state == "R")
        return movement.position_of(pyspy.stack_of(thread), numbers_in, loop_targets, is_awake)


class ProcessReader:
    """Looks at processes, from any thread, and remembers their secrets so that they can be struck elsewhere."""

    def __init__(self, py_spy: str | None = None, with_readings: bool = False) -> None:
        self.py_spy = tools.find_py_spy(py_spy)
        self.secrets: set[str] = set()
        """Values under a name that says secret."""
        self.local_strings: set[str] = set()
        """Every string that a local held."""
        self._with_readings = with_readings
        self._pythons: set[procfs.LiveProcess] = set()
        self._met: set[procfs.LiveProcess] = set()

    def look(self, process: procfs.LiveProcess) -> ProcessSample:
        state = read_state(process)
        if state is None or not process.is_alive():
            return ProcessSample(process, "gone", state)
        if not procfs.may_trace(process.pid):
            return ProcessSample(process, "refused", state)
        if process not in self._met:
            self._met.add(process)
            self.secrets.update(secrets.secret_values(live_environment(process.pid), process.arguments))
        look = ProcessSample(process, "seen", state, is_python=self._is_python(process))
        if look.is_python:
            self._look_into_python(look, state)
        if look.threads is None and not process.is_alive():
            return ProcessSample(process, "gone", read_state(process))
        return look

    def _is_python(self, process: procfs.LiveProcess) -> bool:
        if process not in self._pythons and runtimes.PYTHON_FILE.search(procfs.read_text(f"/proc/{process.pid}/maps")):
            self._pythons.add(process)
        return process in self._pythons

    def _look_into_python(self, look: ProcessSample, state: StateRecord) -> None:
        pid = look.process.pid
        try:
            threads = pyspy.dump(self.py_spy, pid) if self.py_spy else None
        except pyspy.PySpyError as error:
            threads, look.py_spy_failure = None, secrets.scrub(str(error))
        if threads is None:
            try:
                threads = memory.read_stacks(pid)
            except Unreadable as error:
                look.own_failure = str(error)
        if threads is not None:
            pyspy.join_with_tasks(threads, state)
        look.counters = memory.read_counters(pid)
        if self._with_readings:
            look.readings = memory.read(pid)
        if threads is not None:
            dropped, named = pyspy.hide_secrets(threads, self.secrets.copy())
            self.local_strings.update(dropped)
            self.secrets.update(named)
        look.threads = threads


def live_environment(pid: int) -> dict[str, str]:
    """With what the process has set since it started, and its secrets."""
    variables = procfs.environment(pid)
    with contextlib.suppress(OSError, ValueError, Unreadable), contextlib.closing(Space(pid)) as space:
        variables.update(environment.live_environment(space))
    return variables
