"""How the runs on several hosts hear of each other, through the dump folder that they share.

Each keeps one file, named for its job, itself and its state, which lists its captures. So one listing shows every
state, and only the file system's clock is ever compared.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from typing import Collection, Iterator, Sequence

from postmortem.probe import procfs
from postmortem.schema.run import PEERS

CAPTURING, CAPTURED, ENDED = "capturing", "captured", "ended"
"""Besides these, a state is a `Pace`'s value."""

_JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "TPU_NAME")
_ALONE = "alone"
_HEARTBEAT_SECONDS = 20.0
_SECONDS_UNTIL_DEAD = 120.0
_SECONDS_UNTIL_FORGOTTEN = 24 * 3600


class Peers:
    """A file that cannot be written or read only means that we hear less."""

    def __init__(self, output: str, run_id: str) -> None:
        self._output, self._folder, self._id = output, os.path.join(output, PEERS), run_id
        job = next((os.environ[name] for name in _JOB_VARIABLES if os.environ.get(name)), "job")
        self._job = re.sub(r"\W", "_", job, flags=re.ASCII)[:64]
        self._path, self._captures = "", ""
        self._beaten = self._since = self._now = 0.0

    def stand_alone(self) -> None:
        """The whole job is on this host, so any other run is another job's."""
        self._job = _ALONE

    def announce(self, state: str, captures: Sequence[str]) -> None:
        path = os.path.join(self._folder, f"{self._job}.{self._id}.{state}")
        listed = "\n".join(map(os.path.basename, captures))
        if (path, listed) == (self._path, self._captures) and time.monotonic() < self._beaten + _HEARTBEAT_SECONDS:
            return
        with contextlib.suppress(OSError):
            os.makedirs(self._folder, exist_ok=True)
            with open(f"{path}.part", "w") as file:
                file.write(listed)
            os.replace(f"{path}.part", path)
            earlier, self._path, self._captures, self._beaten = self._path, path, listed, time.monotonic()
            self._now = os.stat(path).st_mtime
            self._since = self._since or self._now
            if earlier not in ("", path):
                os.unlink(earlier)

    def any_in(self, *states: str) -> bool:
        alive = self._now - _SECONDS_UNTIL_DEAD
        return any(state in states and procfs.is_written_since(path, alive) for path, state in self._others())

    def await_none_in(self, states: Collection[str], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.any_in(*states) and time.monotonic() < deadline:
            time.sleep(0.5)

    def captures(self, but: str) -> list[str]:
        """Those of the runs of this job that have lived while we did, unless their state is `but`."""
        names: set[str] = set()
        for path, state in self._others():
            since = self._since if state == ENDED else self._since - _HEARTBEAT_SECONDS
            if state != but and procfs.is_written_since(path, since):
                names.update(map(os.path.basename, procfs.read_text(path).split()))
        paths = (os.path.join(self._output, name) for name in sorted(names))
        return [path for path in paths if os.path.isdir(path)]

    def tidy(self) -> set[str]:
        """Removes the files of runs long gone. Returns the names of the captures of all that still live."""
        live: set[str] = set()
        for path in (os.path.join(self._folder, name) for name in procfs.list_folder(self._folder)):
            if not procfs.is_written_since(path, self._now - _SECONDS_UNTIL_FORGOTTEN):
                with contextlib.suppress(OSError):
                    os.unlink(path)
            elif not path.endswith(ENDED) and procfs.is_written_since(path, self._now - _SECONDS_UNTIL_DEAD):
                live.update(procfs.read_text(path).split())
        return live

    def _others(self) -> Iterator[tuple[str, str]]:
        """The file and the state of each other run of this job."""
        for name in procfs.list_folder(self._folder) if self._job != _ALONE else ():
            parts = name.split(".")
            if len(parts) == 3 and parts[0] == self._job and parts[1] != self._id:
                yield os.path.join(self._folder, name), parts[2]
