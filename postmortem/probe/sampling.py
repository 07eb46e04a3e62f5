"""Takes the samples of a job's processes, and writes them."""

from __future__ import annotations

import contextlib
import time
from functools import partial
from typing import Sequence

from postmortem.activity.roles import role_in
from postmortem.probe import describe, doctor, limits, memory, pyspy, python_gaps, runtimes
from postmortem.probe.folder import CannotWrite, Folder
from postmortem.probe.native.stacks import NativeStacks
from postmortem.probe.options import OnProgress, Options, Pace
from postmortem.probe.parallel import Abandoned, meanwhile, side_by_side, within
from postmortem.probe.process_sample import ProcessReader, ProcessSample
from postmortem.probe.procfs import LiveProcess
from postmortem.probe.pyspy import encode
from postmortem.probe.sampling_plan import SamplingPlan, compare
from postmortem.probe.source import Excerpts, names_in
from postmortem.probe.state import read_bare_state
from postmortem.schema import capture as files
from postmortem.schema import layout, variables
from postmortem.schema.capture import ProcessRecord
from postmortem.schema.memory import FILE as MEMORY_FILE

_SECONDS_FOR_A_LOOK = 15.0
_BYTES_FOR_A_LOOK = 64 << 20
_SHARE_OF_TIME_FOR_SAMPLES = 0.75
_EARLY_NATIVE_SAMPLES = 5


class Sampler:
    def __init__(self, folder: Folder, options: Options, deadline: float, on_progress: OnProgress) -> None:
        self.reader = ProcessReader(options.py_spy, with_readings=True)
        self.records: dict[LiveProcess, ProcessRecord] = {}
        self.ranks: list[LiveProcess] = []
        """Those of the last sample that are neither launchers nor helpers."""
        self._folder, self._options, self._deadline, self._on_progress = folder, options, deadline, on_progress
        self._native = NativeStacks(folder, deadline, options.native)
        self._excerpts = Excerpts()
        self._latest: dict[LiveProcess, ProcessSample] = {}
        self._early_natives = 0
        self._patience = SamplingPlan()
        self._at_once = limits.workers(_BYTES_FOR_A_LOOK, per_cpu=2)

    def run(self, processes: Sequence[LiveProcess], pace: Pace | None) -> None:
        for process in processes:
            self._folder.set_status(process.pid, "not-tried")
            self._write_record(process, describe.describe_briefly(process))
        self._folder.save_manifest()
        with contextlib.closing(self._native):
            self._native.prepare(processes[-1].pid)
            looks = self._take_samples(processes, pace)
            self.ranks = [look.process for look in looks if look.status == "seen" and not _is_helper(look)]
            seconds = max(self._deadline - time.monotonic(), 0) + _SECONDS_FOR_A_LOOK
            source_written = meanwhile(seconds, self._write_source_and_variables)
            self._native.take(looks, self._folder.manifest.samples - 1, last=True)
            self._note_python_gaps()
            self._native.write(self._on_progress)
        failure = source_written()
        if isinstance(failure, CannotWrite):
            raise failure
        if failure:
            self._folder.add_gap("The job's source and variables", f"reading failed: {failure!r}", "Collect again.")

    def _take_samples(self, processes: Sequence[LiveProcess], pace: Pace | None) -> list[ProcessSample]:
        """Returns the last looks at the processes that are still there."""
        if pace:
            pace(0.0)
        began = time.monotonic()
        latest_start = began + (self._deadline - began) * _SHARE_OF_TIME_FOR_SAMPLES
        while True:
            sample, sample_began, before = self._folder.manifest.samples, time.monotonic(), dict(self._latest)
            looks = self._take_sample(processes, sample)
            # The ranks come first, so that they are seen at nearly the same instant.
            processes = [look.process for look in sorted(looks, key=_is_helper)]
            interval = self._next_interval(looks, sample_began - began)
            due = sample_began + (interval or 0)
            if not processes or (interval is None and not pace):
                return looks
            if max(time.monotonic(), due) > latest_start:
                if interval is not None:
                    self._folder.add_gap("Further samples", "the time limit was reached", "Pass a larger --timeout.")
                return looks
            if interval is not None:
                self._take_early_native(looks, before, sample)
            if pace is None:
                time.sleep(max(0.0, due - time.monotonic()))
            elif not pace(interval):
                return looks

    def _next_interval(self, looks: list[ProcessSample], elapsed: float) -> float | None:
        """None where we have enough samples."""
        if self._options.samples is None:
            more = self._patience.wants_more(looks, elapsed) and any(look.status == "seen" for look in looks)
        else:
            more = self._folder.manifest.samples < self._options.samples
        if not more:
            return None
        return self._patience.interval() if self._options.interval is None else self._options.interval

    def _take_early_native(
        self, looks: list[ProcessSample], before: dict[LiveProcess, ProcessSample], sample: int
    ) -> None:
        """Only a native stack tells a compile from a wait, and by the last sample the compile may be over."""
        stirs = any(compare(before[look.process], look) for look in looks if look.process in before)
        if stirs and self._early_natives < _EARLY_NATIVE_SAMPLES:
            self._early_natives += 1
            workers = [look for look in looks if not _is_helper(look)]
            self._native.take(workers, sample, last=False)

    def _take_sample(self, processes: Sequence[LiveProcess], sample: int) -> list[ProcessSample]:
        looks = []
        answers = side_by_side(self._look, processes, self._at_once, _SECONDS_FOR_A_LOOK, self._deadline)
        for done, (process, answer) in enumerate(answers, 1):
            if isinstance(answer, CannotWrite):
                raise answer
            if isinstance(answer, Exception):
                self._note_failure(process, answer, sample)
            else:
                self._write_look(answer, sample)
                looks += [answer] if answer.status != "gone" else []
            self._on_progress(f"sample {sample + 1}", done, len(processes))
        self._folder.manifest.samples = sample + 1
        self._folder.save_manifest()
        return looks

    def _look(self, process: LiveProcess) -> ProcessSample:
        if process not in self._latest:
            self._write_record(process, describe.describe_process(process))
        return self.reader.look(process)

    def _write_record(self, process: LiveProcess, record: ProcessRecord) -> None:
        self.records[process] = record
        self._folder.write_record(f"{layout.process_folder(process.pid)}/{files.PROCESS}", record)

    def _write_look(self, look: ProcessSample, sample: int) -> None:
        pid = look.process.pid
        place = layout.sample_folder(pid, sample)
        if look.state:
            self._folder.write_record(f"{place}/{files.STATE}", look.state)
        if look.threads is not None:
            self._folder.write(f"{place}/{files.PYTHON_STACKS}", encode(look.threads))
        for name, data in look.readings.items():
            self._folder.write(f"{place}/{name}", data)
        self._folder.set_status(pid, look.status)
        if look.status == "refused":
            self._folder.add_gap("The stacks", *doctor.explain_refusal(), pid)
        if look.status == "gone":
            self._note_exit(look)
        self._excerpts.note(look.threads or (), f"/proc/{pid}")
        self._excerpts.note_tracebacks(look.readings.get(MEMORY_FILE, b"{}"), f"/proc/{pid}")
        self._latest[look.process] = look

    def _note_exit(self, look: ProcessSample) -> None:
        earlier = self._latest.get(look.process)
        if not runtimes.is_named_python(look.process) and not (earlier and earlier.is_python):
            return
        why = "it exited while we collected" if earlier else "it had exited"
        self._folder.add_gap(
            "The last stacks", why, "Pass the job's logs to `postmortem report` too.", look.process.pid
        )

    def _note_failure(self, process: LiveProcess, error: Exception, sample: int) -> None:
        if not isinstance(error, Abandoned):
            why, remedy = f"reading it failed: {error!r}", "Collect again; if it fails again, report this as a bug."
        elif time.monotonic() >= self._deadline:
            why, remedy = "the time limit was reached", "Pass a larger --timeout."
        else:
            why = "reading it blocked in the kernel, as it does when a process is stuck on a disk or in a driver"
            remedy = "Look at `dmesg` and /proc/PID/stack."
        self._folder.add_gap("The stacks", why, remedy, process.pid)
        state = within(1, lambda: read_bare_state(process))
        if isinstance(state, files.StateRecord):
            self._folder.write_record(f"{layout.sample_folder(process.pid, sample)}/{files.STATE}", state)

    def _note_python_gaps(self) -> None:
        for look in self._latest.values():
            gap = python_gaps.gap_in(look, has_py_spy=self.reader.py_spy is not None)
            if gap:
                self._folder.add_gap(*gap, look.process.pid)

    def _write_source_and_variables(self) -> None:
        """The source tells which variables matter. The variables may hold an exception, whose lines are wanted too."""
        for process in self.ranks[:1]:
            imported = within(2, partial(memory.read_imported_files, process.pid))
            self._excerpts.note_imported(imported if isinstance(imported, list) else [], f"/proc/{process.pid}")
        record = self._write_source()
        names, sample = names_in(record), self._folder.manifest.samples - 1

        def read(process: LiveProcess) -> bytes | None:
            return memory.read_variables(process.pid, names, self.reader.secrets)

        for process, data in side_by_side(read, self.ranks, self._at_once, _SECONDS_FOR_A_LOOK, self._deadline):
            if isinstance(data, bytes):
                self._folder.write(f"{layout.sample_folder(process.pid, sample)}/{variables.FILE}", data)
                self._excerpts.note_tracebacks(data, f"/proc/{process.pid}")
        if self._excerpts.has_grown:
            self._write_source()

    def _write_source(self) -> files.SourceRecord:
        record = within(5, lambda: self._excerpts.read(self.reader.secrets, self.reader.local_strings))
        if isinstance(record, Exception):
            return files.SourceRecord({})
        if record.files:
            self._folder.write_record(files.SOURCE, record)
        return record


def _is_helper(look: ProcessSample) -> bool:
    if not look.is_python or runtimes.is_launcher(look.process):
        return True
    return any(role_in(pyspy.stack_of(thread)) in ("loader", "helper") for thread in look.threads or ())
