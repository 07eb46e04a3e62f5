"""One call on one host: finds the job, and writes one capture into the dump folder."""

from __future__ import annotations

import contextlib
import os
import time

from postmortem.probe import discovery, doctor, facts, secrets
from postmortem.probe.folder import CannotWrite, Folder
from postmortem.probe.options import NothingFound, OnProgress, Options, Result
from postmortem.probe.procfs import Process
from postmortem.probe.sampling import Sampler
from postmortem.schema.capture import HOST

_MOST_NAMED = 5


def capture(options: Options, on_progress: OnProgress | None = None) -> Result:
    """Raises `NothingFound`, before any folder is made, or `ProbeError` where the dump cannot be written."""
    deadline = time.monotonic() + options.timeout
    live = options.pid_all or bool(options.pids) or options.match is not None
    search = discovery.search(options) if live else discovery.Search()
    if not search.found:
        raise NothingFound(_explain_no_process(options, search))
    folder = Folder(options.output, options.host or os.uname().nodename)
    folder.manifest.whole_host = options.pid_all and not search.refused
    try:
        _note_search(folder, search)
        sampler = Sampler(folder, options, deadline, on_progress or (lambda stage, done, total: None))
        sampler.run(search.found)
        folder.write_record(HOST, facts.describe_host(folder.manifest.host, list(sampler.records.values())))
    except (CannotWrite, KeyboardInterrupt) as error:
        why = "the disk filled, or refused us" if isinstance(error, CannotWrite) else "it was interrupted"
        folder.add_gap("The rest of the capture", why, "Collect again.")
        with contextlib.suppress(CannotWrite):
            folder.close()
        raise
    folder.close()
    manifest = folder.manifest
    seen = sum(status == "seen" for status in manifest.processes.values())
    return Result(folder.path, seen, manifest.samples, 0, manifest.gaps)


def _note_search(folder: Folder, search: discovery.Search) -> None:
    for pid in search.missing:
        folder.add_gap("The stacks", "there is no such process", "Check the pid with `ps`, or pass --pid-all.", pid)


def _explain_no_process(options: Options, search: discovery.Search) -> str:
    if search.missing:
        return f"There is no process {', '.join(map(str, search.missing))}. Check with `ps`, or pass --pid-all."
    if not options.pid_all:
        return f"No process's command line matches {options.match!r}. Check with `ps`, or pass --pid-all."
    lines = ["No training job was found on this host."]
    if search.passed_over:
        lines += ["These have loaded a framework, but show no sign of being distributed:", *_list(search.passed_over)]
    if search.refused:
        lines += ["We may not look into these Python programs:", *_list(search.refused), doctor.explain_refusal()[1]]
    lines.append("Choose processes with --pid or --match. If the job has died, pass its logs: collect --logs PATH")
    return "\n".join(lines)


def _list(processes: list[Process]) -> list[str]:
    return [
        f"  {one.pid}  {' '.join(secrets.allowed_arguments(one.arguments))[:100]}" for one in processes[:_MOST_NAMED]
    ]
