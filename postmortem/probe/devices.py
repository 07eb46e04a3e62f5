"""The host's accelerators: who holds them, and what their drivers say."""

from __future__ import annotations

import glob
import os
import re
import shutil
import time
from collections import Counter
from typing import Sequence

from postmortem.probe import procfs, runtimes, secrets, tools
from postmortem.probe.folder import Folder
from postmortem.probe.logs import LogCopier
from postmortem.schema.capture import ProcessRecord

_SECONDS_FOR_NVIDIA_SMI = 8.0
_DEVICES = ("/dev/nvidia[0-9]*", "/dev/accel*", "/dev/vfio/[0-9]*", "/dev/kfd", "/dev/neuron[0-9]*")
_GPU_MODEL = re.compile(r"^GPU \d+: (.+?) \(UUID", re.MULTILINE)
_TPU_LOGS = "/tmp/tpu_logs"
_TPU_LOG = re.compile(r"tpu_driver\..*\.log\.INFO\.(?P<stamp>[\d-]+)\.(?P<pid>\d+)")
_TPU_LOG_BYTES = 2 << 20
_MOST_TPU_LOGS = 16
_RECENT_SECONDS = 86400


def describe(folder: Folder, processes: Sequence[ProcessRecord]) -> dict[str, str]:
    """Facts for the host's record. `nvidia-smi`'s table gets a file of its own."""
    facts = {"accelerator holders": _holders(processes), "accelerator": _ask_nvidia_smi(folder)}
    return {label: text for label, text in facts.items() if text}


def _holders(processes: Sequence[ProcessRecord]) -> str:
    """A leftover of an earlier run that still holds a device keeps a job from starting."""
    ours = {process.pid: process.accelerators for process in processes}
    strangers = procfs.list_numbers("/proc") if any(map(glob.glob, _DEVICES)) else []
    holders: dict[str, list[str]] = {}
    for pid in sorted({*ours, *strangers}):
        for device in ours[pid] if pid in ours else runtimes.accelerators(pid):
            holders.setdefault(device, []).append(f"pid {pid}" if pid in ours else f"pid {pid} (not of the job)")
    return "; ".join(f"{device}: {', '.join(pids)}" for device, pids in sorted(holders.items()))


def _ask_nvidia_smi(folder: Folder) -> str:
    program = shutil.which("nvidia-smi")
    if program is None:
        return ""
    environment = {**os.environ, "LC_ALL": "C"}
    table = tools.run([program], _SECONDS_FOR_NVIDIA_SMI, environment)
    if table.stdout.strip():
        folder.write("nvidia-smi.txt", secrets.scrub(table.stdout.decode("utf-8", "replace")).encode())
    if table.status != 0:
        why = f"nvidia-smi failed: {tools.complaint(table)}"
        folder.add_gap("The state of the GPUs", why, "A GPU or its driver may be at fault: look for Xid in `dmesg`.")
        return ""
    listing = tools.run([program, "-L"], _SECONDS_FOR_NVIDIA_SMI, environment).stdout.decode("utf-8", "replace")
    return ", ".join(f"{count} x {model}" for model, count in Counter(_GPU_MODEL.findall(listing)).items())


def copy_tpu_logs(copier: LogCopier, processes: Sequence[ProcessRecord]) -> None:
    """Each process's own; or where the job has died, the last day's."""
    for process in processes:
        place = f"/proc/{process.pid}/root{process.environment.get('TPU_LOG_DIR', _TPU_LOGS)}"
        _copy_tpu_logs(copier, place, process.started or 0, process.inner_pid or process.pid)
    if not processes:
        _copy_tpu_logs(copier, os.environ.get("TPU_LOG_DIR", _TPU_LOGS), time.time() - _RECENT_SECONDS, None)


def _copy_tpu_logs(copier: LogCopier, place: str, since: float, pid: int | None) -> None:
    logs = (_TPU_LOG.fullmatch(name) for name in procfs.list_folder(place))
    chosen = sorted((log for log in logs if log and pid in (None, int(log["pid"]))), key=lambda log: log["stamp"])
    for log in chosen[-_MOST_TPU_LOGS:]:
        if procfs.is_written_since(f"{place}/{log[0]}", since):
            # The driver's own name for it holds the user's.
            copier.copy(f"{place}/{log[0]}", f"tpu/tpu_driver.INFO.{log['stamp']}.{log['pid']}", _TPU_LOG_BYTES)
