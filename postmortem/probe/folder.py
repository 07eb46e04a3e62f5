"""One capture's folder: its owner's alone, with no file half written, and a manifest that is always whole."""

from __future__ import annotations

import contextlib
import errno
import os
import threading
import time
from typing import Iterable

from postmortem.probe import procfs
from postmortem.probe.options import ProbeError
from postmortem.schema import index, layout
from postmortem.schema.capture import Manifest, Record, encode

_RESERVE = ".reserve"
_RESERVE_BYTES = 16 << 10
_MOST_PIDS_NAMED = 12


class CannotWrite(ProbeError):
    """The disk is full, or refuses us."""


class Folder:
    """Threads may share it."""

    def __init__(self, output: str, host: str) -> None:
        started = time.time()
        self.manifest = Manifest(
            host=host,
            started=round(started, 3),
            boot_id=procfs.read_text("/proc/sys/kernel/random/boot_id").strip() or None,
            boot_time=round(started - time.clock_gettime(time.CLOCK_BOOTTIME), 3),
            utc_offset=time.localtime().tm_gmtoff,
        )
        self.path = os.path.join(output, layout.capture_name(host, started))
        self._gaps: dict[tuple[str, str, str], set[int]] = {}
        self._lock = threading.RLock()
        self._begun = False
        self._index: index.Index | None = None
        self.save_manifest()
        self._begun = True
        # Room for the last manifest, which tells what is missing, should the disk fill.
        with contextlib.suppress(CannotWrite):
            self.write(_RESERVE, bytes(_RESERVE_BYTES))

    def write_record(self, name: str, record: Record) -> None:
        self.write(name, encode(record))

    def write(self, name: str, data: bytes) -> None:
        self.write_stream(name, [data])
        if self._index is not None:
            with self._lock:
                self._index.add(name, data)

    def begin_index(self) -> None:
        """What is written from now on goes into an index as well, which is saved as the folder closes."""
        self._index = index.Index()

    def write_stream(self, name: str, chunks: Iterable[bytes]) -> None:
        path = os.path.join(self.path, name)
        partial = path + ".partial"
        try:
            _make_folder(os.path.dirname(path))
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb") as file:
                file.writelines(chunks)
            _give_to_caller(partial)
            os.replace(partial, path)
        except OSError as error:
            raise CannotWrite(self._explain(error)) from error
        finally:
            with contextlib.suppress(OSError):
                os.unlink(partial)

    def _explain(self, error: OSError) -> str:
        remedy = "Pass -o with a folder that you may write to."
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            remedy = "Free some space, or pass -o with a folder on another disk."
        if self._begun:
            remedy += " What was written until then can still be reported."
        return f"Cannot write to {os.path.dirname(self.path)}: {error.strerror}. {remedy}"

    def set_status(self, pid: int, status: str) -> None:
        with self._lock:
            self.manifest.processes[str(pid)] = status

    def add_gap(self, what: str, why: str, remedy: str, pid: int | None = None) -> None:
        """The same gap in many processes is told once."""
        with self._lock:
            self._gaps.setdefault((what, why, remedy), set()).update([] if pid is None else [pid])

    def save_manifest(self) -> None:
        with self._lock:
            self.manifest.gaps = [
                {"what": f"{what}{_name_pids(pids)} on {self.manifest.host}", "why": why, "remedy": remedy}
                for (what, why, remedy), pids in self._gaps.items()
            ]
            self.write_record(layout.MANIFEST, self.manifest)

    def close(self) -> None:
        with contextlib.suppress(CannotWrite), self._lock:
            if self._index:
                self.write_stream(index.FILE, [self._index.encode()])
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(self.path, _RESERVE))
        self.manifest.finished = round(time.time(), 3)
        self.save_manifest()


def _name_pids(pids: set[int]) -> str:
    named = ", ".join(map(str, sorted(pids)[:_MOST_PIDS_NAMED]))
    more = f" and {len(pids) - _MOST_PIDS_NAMED} more" if len(pids) > _MOST_PIDS_NAMED else ""
    return f" of pid{'s' * (len(pids) > 1)} {named}{more}" if pids else ""


def _make_folder(path: str) -> None:
    if path and not os.path.isdir(path):
        _make_folder(os.path.dirname(path))
        with contextlib.suppress(FileExistsError):
            os.mkdir(path, 0o700)
            _give_to_caller(path)


def _give_to_caller(path: str) -> None:
    """Under sudo, the dump is for the user who called it, so that `report` needs no sudo."""
    user, group = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    if os.geteuid() == 0 and user.isdigit() and group.isdigit():
        with contextlib.suppress(OSError):
            os.chown(path, int(user), int(group), follow_symlinks=False)
