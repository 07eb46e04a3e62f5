"""One call on one host: finds the job, and writes one capture into the dump folder."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Callable

from postmortem.probe import (
    corefile,
    describe,
    devices,
    discovery,
    doctor,
    kernel,
    nccl,
    output,
    ray_status,
    rings,
    secrets,
)
from postmortem.probe.core_dumps import UNREADABLE_REMEDY, CoreReader
from postmortem.probe.folder import CannotWrite, Folder
from postmortem.probe.logs import LogCopier
from postmortem.probe.options import NothingFound, OnProgress, Options, Pace, Result
from postmortem.probe.parallel import Abandoned, within
from postmortem.probe.procfs import LiveProcess
from postmortem.probe.sampling import Sampler
from postmortem.schema.capture import HOST, ProcessRecord

_MOST_NAMED = 5
_LEAST_SECONDS_FOR_A_FILE = 3.0
_SECONDS_FOR_A_SIDE_ERRAND = 25.0


def capture(
    options: Options,
    on_progress: OnProgress | None = None,
    *,
    open_folder: Callable[[str, str], Folder] = Folder,
    pace: Pace | None = None,
) -> Result:
    """Raises `NothingFound`, before any folder is made, or `ProbeError` where the dump cannot be written."""
    deadline = time.monotonic() + options.timeout
    search = discovery.search(options) if options.wants_processes else discovery.Search()
    cores, bad_cores = _read_cores(options.cores)
    if not (search.found or cores or options.after_death or any(map(os.path.exists, options.logs))):
        raise NothingFound(_explain_nothing(options, search, bad_cores), refused=bool(search.refused))
    folder = open_folder(options.output, options.host or os.uname().nodename)
    folder.begin_index()
    folder.manifest.whole_host = options.pid_all and not search.refused
    for pid in search.missing:
        folder.add_gap("The stacks", "there is no such process", "Check the pid with `ps`, or pass --pid-all.", pid)
    if options.wants_processes and not (search.found or search.missing):
        folder.add_gap("The stacks", "no process of the job was found", "If it still runs, choose it with --pid.")
    for path, why in bad_cores.items():
        folder.add_gap(f"The core {path}", why, UNREADABLE_REMEDY)
    run = _Run(folder, options, deadline, on_progress or (lambda stage, done, total: None))
    try:
        run.take_processes(search.found, pace)
        run.take_cores(cores)
        run.take_surroundings()
    except (CannotWrite, KeyboardInterrupt) as error:
        why = "the disk filled, or refused us" if isinstance(error, CannotWrite) else "it was interrupted"
        folder.add_gap("The rest of the capture", why, "Collect again.")
        with contextlib.suppress(CannotWrite):
            folder.close()
        raise
    folder.close()
    seen = sum(status == "seen" for status in folder.manifest.processes.values())
    return Result(folder.path, seen, folder.manifest.samples, run.files, folder.manifest.gaps)


class _Run:
    def __init__(self, folder: Folder, options: Options, deadline: float, on_progress: OnProgress) -> None:
        self.files = 0
        self._folder, self._options, self._deadline, self._on_progress = folder, options, deadline, on_progress
        self._ranks: list[int] = []
        self._records: list[ProcessRecord] = []
        self._secrets = secrets.secret_values(os.environ, ())

    def take_processes(self, processes: list[LiveProcess], pace: Pace | None) -> None:
        if processes:
            sampler = Sampler(self._folder, self._options, self._deadline, self._on_progress)
            sampler.run(processes, pace)
            self._records = list(sampler.records.values())
            self._ranks = [process.pid for process in sampler.ranks]
            self._secrets |= sampler.reader.secrets

    def take_cores(self, cores: dict[str, corefile.CoreFile]) -> None:
        """One at a time, since gdb takes most of a gigabyte for each."""
        reader = CoreReader(self._folder, self._options, self._deadline)
        for done, (path, core) in enumerate(cores.items()):
            self._on_progress("cores", done, len(cores))
            reader.take(path, core)
        reader.write_source()
        self._secrets |= reader.secrets

    def take_surroundings(self) -> None:
        """After the stacks: these come second, and asking RAS can end the job."""
        folder, records, options = self._folder, self._records, self._options
        host = describe.describe_host(folder.manifest.host, records)
        folder.write_record(HOST, host)
        copier = LogCopier(folder, self._secrets, max(self._deadline, time.monotonic() + _LEAST_SECONDS_FOR_A_FILE))
        if options.logs:
            self._on_progress("logs", 0, 1)
            self._try("Some logs", lambda: copier.copy_all(options.logs), options.timeout)
        since = min((record.started or 0 for record in records), default=0)
        died = bool(options.logs or host.oom_kills) or not records
        self._try("The kernel's record", lambda: kernel.copy_record(folder, since, died))
        self._try("The state of the accelerators", lambda: host.facts.update(devices.describe(folder, records)))
        folder.write_record(HOST, host)
        self._try("The TPU driver's logs", lambda: devices.copy_tpu_logs(copier, records))
        if options.output_tail:
            self._try("The last lines of the output", lambda: output.copy_tails(folder, self._ranks, self._secrets))
        if records:
            self._try("The recorder's rings", lambda: rings.copy_rings(folder, records, self._secrets))
            self._try("Ray's status", lambda: ray_status.copy_status(folder, records))
            self._try("NCCL's records", lambda: self._take_nccl(copier), 2 * _SECONDS_FOR_A_SIDE_ERRAND)
        self.files = copier.copied

    def _take_nccl(self, copier: LogCopier) -> None:
        ranks = nccl.torch_ranks(self._records)
        if self._options.dump_pipe:
            nccl.request_dumps(self._folder, ranks, self._deadline)
        nccl.copy_dumps(copier, ranks)
        if self._options.nccl_ras:
            nccl.ask_ras(self._folder, ranks, self._records)

    def _try(self, what: str, work: Callable[[], object], seconds: float = _SECONDS_FOR_A_SIDE_ERRAND) -> None:
        """Any of these may read from a file system or a driver that is the very thing that hangs."""
        answer = within(min(seconds, max(self._deadline - time.monotonic(), _LEAST_SECONDS_FOR_A_FILE)) + 1, work)
        if isinstance(answer, CannotWrite):
            raise answer
        if isinstance(answer, Exception):
            why = "it ran out of time" if isinstance(answer, Abandoned) else f"reading failed: {answer!r}"
            self._folder.add_gap(what, why, "Collect again, with a larger --timeout if it ran out of time.")


def _read_cores(paths: list[str]) -> tuple[dict[str, corefile.CoreFile], dict[str, str]]:
    """Those that can be read, and for each other one, why not."""
    cores, failures = {}, {}
    for path in paths:
        try:
            if not os.path.isfile(path):
                raise ValueError("there is no such file")
            cores[path] = corefile.read(path)
        except (OSError, ValueError) as error:
            failures[path] = getattr(error, "strerror", None) or str(error)
    return cores, failures


def _explain_nothing(options: Options, search: discovery.Search, bad_cores: dict[str, str]) -> str:
    lines = [f"Cannot read {path}: {why}. {UNREADABLE_REMEDY}" for path, why in bad_cores.items()]
    lines += [f"There is no file or folder {path}. Check the path." for path in options.logs]
    if search.missing:
        lines.append(f"There is no process {', '.join(map(str, search.missing))}. Check with `ps`, or pass --pid-all.")
    elif options.match is not None:
        lines.append(f"No process's command line matches {options.match!r}. Check with `ps`, or pass --pid-all.")
    elif options.pid_all:
        lines += _explain_no_job(search)
    return "\n".join(lines)


def _explain_no_job(search: discovery.Search) -> list[str]:
    lines = ["No training job was found on this host."]
    if search.passed_over:
        lines += ["These have loaded a framework, but show no sign of being distributed:", *_list(search.passed_over)]
    if search.refused:
        lines += ["We may not look into these Python programs:", *_list(search.refused), doctor.explain_refusal()[1]]
    return [*lines, "Choose processes with --pid or --match. If the job has died, pass its logs: collect --logs PATH"]


def _list(processes: list[LiveProcess]) -> list[str]:
    commands = ((one.pid, " ".join(secrets.allowed_arguments(one.arguments))) for one in processes[:_MOST_NAMED])
    return [f"  {pid}  {command[:100]}" for pid, command in commands]
