"""The native stacks of one capture: which way to take them, and what is missing where none works."""

from __future__ import annotations

import errno
import signal
import time
from typing import Sequence

from postmortem.activity.classify import is_background
from postmortem.probe import doctor, limits, procfs, tools
from postmortem.probe.folder import Folder
from postmortem.probe.native import attach, offline, snapshot
from postmortem.probe.native.merged import read_layout
from postmortem.probe.options import OnProgress
from postmortem.probe.parallel import side_by_side, within
from postmortem.probe.process_sample import ProcessSample
from postmortem.probe.pyspy import stack_of
from postmortem.schema import layout
from postmortem.schema.capture import NATIVE_STACKS

_WHAT = "The native stacks"
_MOST_STACK_BYTES = 64 << 20
_SECONDS_TO_OPEN_LIBRARIES = 10.0
_SECONDS_TO_PREPARE = 1.0
_BYTES_FOR_AN_EARLY_GDB = 4 * offline.BYTES_FOR_DEBUG_INFO
_LEAST_SECONDS_FOR_GDB = 3.0
_AGAIN = "Collect again, with a larger --timeout if it ran out of time."
_IN_STATE_D = (
    "a thread is in an uninterruptible wait (state D), so its stack may be cut short",
    "It waits for a disk, a network file system or a driver: look at `dmesg` and /proc/PID/stack.",
)
_FORCE = "If the job may be disturbed, `--native attach` has gdb stop it all the same."
_CUT_SHORT = ("it ends early, since a pause would have cut short the call that the thread is blocked in", _FORCE)
_NEVER_SAFE = ("the thread went from one blocking call to the next, and a pause might have cut one short", _FORCE)
_UNSAFE_TO_ATTACH = ("gdb would stop every thread, and that would cut short a call that one is blocked in", _FORCE)
_NO_MEMORY = (
    "gdb needs more memory than the job can spare",
    "Collect from outside the job's cgroup, or free some memory.",
)


class NativeStacks:
    def __init__(self, folder: Folder, deadline: float, way: str) -> None:
        """`way` is as `--native` has it."""
        wanted, self._is_forced = way != "none", way == "attach"
        self._folder, self._deadline = folder, deadline
        self._gdb = tools.find_gdb() if wanted else None
        self._unwinder = offline.Unwinder()
        self._entries: dict[tuple[int, int], offline.SnapshotPart] = {}
        self._background: set[int] = set()
        """The threads that are some library's own. That their stacks end early is marked there, and is no gap."""
        self._to_attach: list[tuple[int, int]] = []
        if wanted and self._gdb is None:
            folder.add_gap(_WHAT, "gdb is not installed", doctor.install_gdb())

    def prepare(self, pid: int) -> None:
        """Starts gdb on the libraries of this process, where memory is plentiful. Whatever fails is done later."""
        gdb, is_offline = self._gdb, snapshot.is_supported() and not self._is_forced
        if gdb and is_offline and limits.spare_bytes() > _BYTES_FOR_AN_EARLY_GDB:
            early = offline.Unwinder()
            if within(_SECONDS_TO_PREPARE, lambda: early.start_early(gdb, read_layout(pid))) is None:
                self._unwinder = early

    def take(self, looks: Sequence[ProcessSample], sample: int, last: bool) -> None:
        """Copies the stacks now, to be unwound later. Only the last sample's are missed if they cannot be had."""
        if self._gdb is None or (not last and self._unwinder.merged.stack_bytes > _MOST_STACK_BYTES):
            return
        ready = {look.process.pid: look for look in looks if look.status == "seen" and self._is_free(look, last)}
        if self._is_forced or not snapshot.is_supported():
            self._to_attach += [(pid, sample) for pid in ready if last]
            return
        for taken in snapshot.take(list(ready), self._deadline):
            if (taken.threads or taken.missed) and not taken.error:
                self._keep(taken, ready[taken.pid], sample, last)
            elif last:
                self._explain(taken, ready[taken.pid], sample)

    def _is_free(self, look: ProcessSample, last: bool) -> bool:
        tracer = procfs.amount(procfs.read_table(f"/proc/{look.process.pid}/status"), "TracerPid")
        if tracer and last:
            why = f"it is already traced, by pid {tracer}"
            self._folder.add_gap(
                _WHAT, why, "Take them in that debugger, or detach it and collect again.", look.process.pid
            )
        if limits.spare_bytes() < offline.LEAST_BYTES // 2:
            self._folder.add_gap(_WHAT, *_NO_MEMORY)
            return False
        return not tracer

    def _keep(self, taken: snapshot.Snapshot, look: ProcessSample, sample: int, last: bool) -> None:
        tasks = {task.tid: task for task in look.state.tasks} if look.state else {}
        self._background |= {each["os_thread_id"] for each in look.threads or () if is_background(stack_of(each))}
        entry = within(_SECONDS_TO_OPEN_LIBRARIES, lambda: self._unwinder.add(taken, read_layout(taken.pid), tasks))
        if not isinstance(entry, Exception):
            self._entries[taken.pid, sample] = entry
        elif last:
            self._folder.add_gap(_WHAT, "its libraries could not be read", _AGAIN, taken.pid)
        if last and any(task.state == "D" for task in tasks.values()):
            self._folder.add_gap(_WHAT, *_IN_STATE_D, taken.pid)
        if last and taken.missed:
            self._folder.add_gap(_of_threads(taken.missed), *_NEVER_SAFE, taken.pid)

    def _explain(self, taken: snapshot.Snapshot, look: ProcessSample, sample: int) -> None:
        status = taken.failure.status if taken.failure else 0
        if not look.process.is_alive():
            self._folder.add_gap(
                _WHAT, "it exited while we collected", "Pass the job's logs to `report` too.", taken.pid
            )
        elif taken.error in (errno.EPERM, errno.EACCES):
            self._folder.add_gap(_WHAT, *doctor.explain_refusal(), taken.pid)
        elif status == -signal.SIGALRM or not (status or taken.error or taken.failure):
            self._folder.add_gap(_WHAT, *_IN_STATE_D, taken.pid)
        elif taken.failure and (status is None or status < 0):
            self._folder.add_gap(_WHAT, f"copying them failed: {tools.complaint(taken.failure)}", _AGAIN, taken.pid)
        else:
            # This Python has no ctypes, or this kernel no PTRACE_SEIZE.
            self._to_attach.append((taken.pid, sample))

    def close(self) -> None:
        self._unwinder.close()

    def write(self, on_progress: OnProgress) -> None:
        if self._gdb and self._entries:
            on_progress("native stacks", 0, 1)
            self._write_unwound(self._gdb)
            on_progress("native stacks", 1, 1)
        self.close()
        if self._gdb and self._to_attach:
            self._write_attached(self._gdb, on_progress)

    def _write_unwound(self, gdb: str) -> None:
        if limits.spare_bytes() < offline.LEAST_BYTES // 2:
            self._folder.add_gap(_WHAT, *_NO_MEMORY)
            return
        seconds = max(self._deadline - time.monotonic(), _LEAST_SECONDS_FOR_GDB)
        output = within(seconds + 2, lambda: self._unwinder.unwind(gdb, seconds))
        if isinstance(output, Exception):
            self._folder.add_gap(_WHAT, f"preparing them for gdb failed: {output!r}", _AGAIN)
            return
        for (pid, sample), entry in self._entries.items():
            self._write_text(pid, sample, self._unwinder.text(entry), output)
            threads = [tid for tid in self._unwinder.cut_short(entry) if tid not in self._background]
            if sample == self._folder.manifest.samples - 1 and threads:
                self._folder.add_gap(_of_threads(threads), *_CUT_SHORT, pid)

    def _write_attached(self, gdb: str, on_progress: OnProgress) -> None:
        workers = limits.workers(attach.BYTES)
        answers = side_by_side(
            lambda place: self._attach(gdb, *place), self._to_attach, workers, 60, self._deadline + 15
        )
        for done, ((pid, _), answer) in enumerate(answers, 1):
            if isinstance(answer, Exception):
                self._folder.add_gap(_WHAT, f"gdb failed: {answer!r}", _AGAIN, pid)
            on_progress("native stacks", done, len(self._to_attach))

    def _attach(self, gdb: str, pid: int, sample: int) -> None:
        stats = (procfs.read_stat(f"/proc/{pid}/task/{tid}") for tid in procfs.list_numbers(f"/proc/{pid}/task"))
        if any(stat and stat.state == "D" for stat in stats):
            self._folder.add_gap(_WHAT, *_IN_STATE_D, pid)
        elif not (self._is_forced or attach.is_harmless(pid)):
            self._folder.add_gap(_WHAT, *_UNSAFE_TO_ATTACH, pid)
        elif limits.spare_bytes() < attach.BYTES:
            self._folder.add_gap(_WHAT, *_NO_MEMORY, pid)
        elif time.monotonic() + _LEAST_SECONDS_FOR_GDB > self._deadline:
            self._folder.add_gap(_WHAT, "the time limit was reached", "Pass a larger --timeout.", pid)
        else:
            self._write_text(pid, sample, *attach.backtrace(gdb, pid, self._deadline - time.monotonic()))

    def _write_text(self, pid: int, sample: int, text: str, output: tools.ToolOutput) -> None:
        if text:
            self._folder.write(f"{layout.sample_folder(pid, sample)}/{NATIVE_STACKS}", text.encode())
        if not text or output.status is None or output.status < 0:
            self._folder.add_gap(_WHAT, f"gdb failed: {tools.complaint(output)}", _AGAIN, pid)


def _of_threads(tids: Sequence[int]) -> str:
    return f"The native stack of thread {tids[0]}" + f" and {len(tids) - 1} more" * (len(tids) > 1)
