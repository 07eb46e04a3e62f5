"""The capture that is kept up to date while the job runs, so that something is left however the job ends."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import time
from dataclasses import replace
from typing import Sequence

from postmortem.probe import describe, devices, kernel, limits, nccl, procfs, pyspy, secrets
from postmortem.probe.folder import Folder
from postmortem.probe.logs import LogCopier
from postmortem.probe.process_sample import ProcessReader
from postmortem.probe.source import Excerpts
from postmortem.schema import capture, layout, ring
from postmortem.schema.run import FATAL_STACK, HISTORY, LOG, RUN, HistoryRecord, RunRecord
from postmortem.watch.log import CUT, JobOutput
from postmortem.watch.process_tree import ProcessTree, TrackedProcess

_FATAL_FRAME = re.compile(r'^  File "(.+)", line (\d+) in (.*)', re.MULTILINE)
_RECORDED_FRAME = re.compile(r'\["([^"]+\.py)",(\d+),"([^"]*)')
_LOG_WAS_CUT = (
    "The middle of the job's output",
    "only its start, its end and the lines around errors are kept",
    "If you have the whole log, pass that to `postmortem report` too.",
)
_SECONDS_FOR_LOGS = 20.0
_SECONDS_OF_A_ROUND = 2.0


class RollingCapture:
    def __init__(self, output: str, tree: ProcessTree, reader: ProcessReader, log: JobOutput) -> None:
        self.run = RunRecord(os.urandom(6).hex(), os.uname().nodename, round(time.time(), 3))
        self.secrets = reader.secrets
        self.folder: Folder | None = None
        self.output, self._tree, self._reader, self._log = output, tree, reader, log
        self._cgroup_of = min(tree.roots, default=os.getpid())
        self._cgroups = list(limits.cgroup_folders(self._cgroup_of))
        self._limit = limits.cgroup_memory(self._cgroup_of).get("limit_bytes") or procfs.amount(
            procfs.read_table("/proc/meminfo"), "MemTotal"
        )
        self._oom_kills_before = self._oom_kills()
        self._written: dict[str, int] = {}
        self._rings: dict[int, dict[str, int]] = {}
        self._superseded: Folder | None = None

    def _oom_kills(self) -> int:
        return limits.read_cgroup(self._cgroups[0]).get("oom_kills", 0) if self._cgroups else 0

    def start_new_capture(self) -> None:
        """The next writing begins a new capture, which is then later than any that was taken meanwhile."""
        self._superseded, self.folder, self._written = self._superseded or self.folder, None, {}

    def folders(self) -> list[str]:
        folder = self.folder or self._superseded
        return [folder.path] if folder else []

    def stamp(self, folder: str) -> None:
        """Marks another capture as this run's."""
        with open(os.open(os.path.join(folder, RUN), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(capture.encode(replace(self.run, written=round(time.time(), 3))))

    def write_run(self) -> None:
        """The run's own record alone, so that the rest stays as it was when the job hung."""
        for folder in self.folders():
            self.stamp(folder)

    def write(self, *, only_memory: bool = False) -> None:
        """Of a job that had hung, the last looks matter more than that its processes have died since."""
        if self.folder is None or not os.path.isdir(self.folder.path):
            self.folder, self._written, only_memory = Folder(self.output, self.run.host), {}, False
        folder, members = self.folder, [member for member in self._tree.notable() if member.record.command]
        self.run.written, self.run.oom_kills = round(time.time(), 3), max(0, self._oom_kills() - self._oom_kills_before)
        folder.write_record(RUN, self.run)
        for member in members:
            self._put(member, capture.PROCESS, capture.encode(member.record))
            self._put(member, HISTORY, capture.encode(self._history(member)))
        if only_memory:
            return
        excerpts = Excerpts()
        for member in members:
            self._write_evidence(member, excerpts)
        self._drop_all_but(members)
        for number, text in enumerate(self._log.texts()):
            self._put(None, LOG.replace(".", f"-{number}.") if number else LOG, self._scrub(text).encode())
            if CUT in text:
                folder.add_gap(*_LOG_WAS_CUT)
        source = excerpts.read(self.secrets.copy(), self._reader.local_strings.copy())
        if source.files:
            self._put(None, capture.SOURCE, capture.encode(source))
        host = describe.describe_host(self.run.host, [member.record for member in members])
        folder.write_record(capture.HOST, replace(host, oom_kills=None))
        seen = {
            member.pid
            for member in members
            if member.ended is None or (self.run.stalled and not _died_first(member, members))
        }
        folder.manifest.processes = {str(member.pid): "seen" if member.pid in seen else "gone" for member in members}
        folder.manifest.samples = max((len(member.looks) for member in members), default=0)
        folder.close()
        if self._superseded:
            shutil.rmtree(self._superseded.path, ignore_errors=True)
            self._superseded = None

    def add_host_records(self, logs: Sequence[str]) -> None:
        """What the kernel, the drivers and NCCL have recorded of a death."""
        if self.folder:
            records = [member.record for member in self._tree.members()]
            copier = LogCopier(self.folder, self.secrets.copy(), time.monotonic() + _SECONDS_FOR_LOGS)
            kernel.copy_record(self.folder, self.run.started, with_deaths=True)
            copier.copy_all(logs)
            devices.copy_tpu_logs(copier, records)
            nccl.copy_dumps(copier, nccl.torch_ranks(records))
            self.folder.close()

    def recorded_cores(self) -> list[int]:
        """The world size that each core with a ring has noted."""
        files = (file for member in self._tree.living() for file in self._open_rings(member).values())
        return [row.get("world_size", 0) for file in files for _, row in ring.rows(os.pread(file, ring.WIDTH, 0))]

    def _history(self, member: TrackedProcess) -> HistoryRecord:
        noted = member.notes.facts
        rank, size = noted.get("rank"), noted.get("world_size")
        return HistoryRecord(member.pid, member.memory, self._limit, rank, size, member.ended, member.exit_status)

    def _write_evidence(self, member: TrackedProcess, excerpts: Excerpts) -> None:
        reader = f"/proc/{member.pid}" if member.ended is None else "/proc/self"
        looks = member.looks
        for sample, look in enumerate(looks):
            files = dict(look.readings)
            if look.state:
                files[capture.STATE] = capture.encode(look.state)
            if look.threads:
                files[capture.PYTHON_STACKS] = pyspy.encode(look.threads)
                excerpts.note(look.threads, reader)
            for name, data in files.items():
                self._put(member, f"sample-{sample}/{name}", data)
        for name in [name for name in self._written if name.startswith(f"{layout.process_folder(member.pid)}/sample-")]:
            if int(name.split("/")[1].partition("-")[2]) >= len(looks):
                self._remove(os.path.dirname(name))
        places = _FATAL_FRAME.findall(member.notes.fatal_stack)
        if member.notes.fatal_stack:
            self._put(member, FATAL_STACK, self._scrub(member.notes.fatal_stack).encode())
        for name, file in self._open_rings(member).items():
            copy = ring.rewrite(os.pread(file, ring.SIZE, 0), self._scrub)
            places += set(_RECORDED_FRAME.findall(copy.decode()))
            self._put(member, name, copy)
        for file, line, function in places:
            excerpts.want(file, function, int(line), reader)

    def _open_rings(self, member: TrackedProcess) -> dict[str, int]:
        """They stay open, so that they can be read once their process has gone."""
        known = self._rings.setdefault(member.pid, {})
        for path in self._tree.scratch.rings(member.pid):
            if os.path.basename(path) not in known:
                with contextlib.suppress(OSError):
                    known[os.path.basename(path)] = os.open(path, os.O_RDONLY)
        return {name: file for name, file in known.items() if ring.is_ring(os.pread(file, ring.WIDTH, 0))}

    def _drop_all_but(self, members: Sequence[TrackedProcess]) -> None:
        kept = {layout.process_folder(member.pid) for member in members}
        for folder in {name.partition("/")[0] for name in self._written if "/" in name} - kept:
            self._remove(folder)
        for pid in self._rings.keys() - {member.pid for member in self._tree.members()}:
            for file in self._rings.pop(pid).values():
                os.close(file)

    def _remove(self, folder: str) -> None:
        if self.folder:
            shutil.rmtree(os.path.join(self.folder.path, folder), ignore_errors=True)
        self._written = {name: digest for name, digest in self._written.items() if not name.startswith(f"{folder}/")}

    def _put(self, member: TrackedProcess | None, name: str, data: bytes) -> None:
        """Writes a file, unless it is as it was."""
        name = f"{layout.process_folder(member.pid)}/{name}" if member else name
        if self.folder and self._written.get(name) != hash(data):
            self.folder.write(name, data)
            self._written[name] = hash(data)

    def _scrub(self, text: str) -> str:
        return secrets.scrub(text, self.secrets.copy())


def _died_first(member: TrackedProcess, members: Sequence[TrackedProcess]) -> bool:
    """Whether it had ended by the time of the last looks."""
    last_look = max((look.state.time for each in members for look in each.looks if look.state), default=0.0)
    return member.ended is not None and member.ended < last_look - _SECONDS_OF_A_ROUND
