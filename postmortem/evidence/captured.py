"""Builds processes from the captures of a dump folder."""

from collections.abc import Iterable
from typing import get_args

from msgspec import Struct, field
from msgspec.structs import replace

from postmortem.evidence.filing import AboutProcess, AboutSample, add_to_process, add_to_sample
from postmortem.model.common import ProcessIds, Source, merged
from postmortem.model.events import Event
from postmortem.model.findings import Finding, ParsedFile
from postmortem.model.job import Process, Sample
from postmortem.model.recorded import CoreLog, MemoryCurve
from postmortem.model.stacks import StackDump
from postmortem.model.system import Capture
from postmortem.schema.layout import Place, locate, process_folder

# A start time is worked out from the boot time, which drifts as the clock is adjusted.
_SAME_START_SECONDS = 2.0
_AFTER_ALL_SAMPLES = 1 << 30
_OF_A_SAMPLE = frozenset(get_args(AboutSample))
_OF_A_PROCESS = _OF_A_SAMPLE.union(get_args(AboutProcess))


class CaptureFindings(Struct, eq=False):
    """What one capture's folder holds."""

    place: Place
    manifest: Capture | None = None
    processes: dict[int, Process] = field(default_factory=dict)
    samples: dict[int, dict[int, Sample]] = field(default_factory=dict)
    rest: list[Finding] = field(default_factory=list)
    """What is about the host, or about no one process of the capture."""
    other_files: list[str] = field(default_factory=list)
    """The names of those that are of no sample."""

    @property
    def host(self) -> str:
        return self.manifest.host if self.manifest else self.place.host

    @property
    def order(self) -> tuple[str, float]:
        return self.place.stamp, self.manifest.started if self.manifest else 0.0

    def process(self, pid: int) -> Process:
        if pid not in self.processes:
            self.processes[pid] = Process(ProcessIds(pid=pid), Source(f"{self.place.capture}/{process_folder(pid)}"))
        return self.processes[pid]

    def add(self, file: ParsedFile, place: Place) -> None:
        if file.readable and place.sample is None:
            self.other_files.append(file.name)
        for finding in file.findings:
            if place.pid is None or type(finding) not in _OF_A_PROCESS:
                self._add_other(finding, place.pid)
            elif type(finding) in _OF_A_SAMPLE:
                add_to_sample(self.process(place.pid), self._sample(place.pid, place.sample, finding), finding)
            else:
                add_to_process(self.process(place.pid), finding)

    def _sample(self, pid: int, number: int | None, finding: Finding) -> Sample:
        if number is None:
            number = _AFTER_ALL_SAMPLES if isinstance(finding, StackDump) and finding.fatal_signal else 0
        samples = self.samples.get(pid) or self.samples.setdefault(pid, {})
        return samples.get(number) or samples.setdefault(number, Sample())

    def _add_other(self, finding: Finding, pid: int | None) -> None:
        if isinstance(finding, Capture):
            self.manifest = finding
        elif pid is not None and isinstance(finding, Event | CoreLog | MemoryCurve):
            self.rest.append(replace(finding, who=merged(finding.who, ProcessIds(pid=pid))))
        else:
            self.rest.append(finding)


def sort_into_captures(files: Iterable[ParsedFile]) -> tuple[list[CaptureFindings], list[ParsedFile]]:
    """Each capture's findings, oldest capture first, and the files that belong to none."""
    folders: dict[str, CaptureFindings] = {}
    loose = []
    for file in files:
        if place := locate(file.name):
            folder = folders.get(place.capture) or folders.setdefault(place.capture, CaptureFindings(place))
            folder.add(file, place)
        else:
            loose.append(file)
    return sorted(folders.values(), key=lambda folder: folder.order), loose


def close_folders(folders: list[CaptureFindings]) -> list[Process]:
    """Every process of `folders`, oldest first. One that several captures saw becomes one, with all its samples."""
    known: dict[tuple[str, int], list[Process]] = {}
    for index, folder in enumerate(folders):
        for pid, status in folder.manifest.processes.items() if folder.manifest else ():
            folder.process(pid).status = status
        for pid, process in folder.processes.items():
            process.who = replace(process.who, host=folder.host, pid=pid)
            process.samples = [sample for _, sample in sorted(folder.samples.get(pid, {}).items())]
            for sample in process.samples:
                sample.capture = index
            folder.processes[pid] = _fold_into_earlier(process, known.setdefault((folder.host, pid), []))
        _link_children(folder.processes)
    return [process for namesakes in known.values() for process in namesakes]


def _fold_into_earlier(process: Process, namesakes: list[Process]) -> Process:
    for earlier in namesakes:
        if not (earlier.started and process.started) or abs(earlier.started - process.started) < _SAME_START_SECONDS:
            earlier.samples += process.samples
            earlier.status = process.status
            earlier.environment.update(process.environment)
            earlier.versions.update(process.versions)
            earlier.fatal_signal = earlier.fatal_signal or process.fatal_signal
            if process.who.rank is not None and earlier.coordinator_id is None:
                earlier.coordinator_id = process.coordinator_id
                earlier.who, earlier.origin, earlier.world_size = process.who, process.origin, process.world_size
            return earlier
    namesakes.append(process)
    return process


def _link_children(processes: dict[int, Process]) -> None:
    for process in processes.values():
        parent = processes.get(process.parent or 0)
        if parent:
            adopt(parent, process)


def adopt(parent: Process, child: Process) -> None:
    """Make `child` a child of `parent`, unless it is one already, or garbled input would close a loop."""
    if child not in parent.children and parent not in with_descendants(child):
        parent.children.append(child)


def with_descendants(process: Process) -> list[Process]:
    """A process and its descendants, each parent before its children."""
    members = [process]
    for member in members:
        members += member.children
    return members
