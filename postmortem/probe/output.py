"""The last lines of the files that the job's output goes to, less their secrets."""

from __future__ import annotations

import os
import stat
from typing import AbstractSet, Iterator, Sequence

from postmortem.probe import pipes, procfs, secrets
from postmortem.probe.folder import Folder
from postmortem.schema.capture import OUTPUT, OutputRecord

_TAIL_BYTES = 64 << 10
_MOST_LINES = 300
_LONGEST_LINE = 400
_MOST_FILES = 64
_STREAMS = (1, 2)


def copy_tails(folder: Folder, pids: Sequence[int], known_secrets: AbstractSet[str]) -> None:
    """A terminal keeps nothing. A pipe is never read, as that would take the job's data: we look where it leads."""
    records: dict[tuple[int, int], OutputRecord] = {}
    beyond: dict[str, list[str]] = {}
    for pid in pids:
        for link in _files_written_by(pid, beyond):
            try:
                status = os.stat(link)
                key = status.st_dev, status.st_ino
                if stat.S_ISREG(status.st_mode) and key not in records and len(records) < _MOST_FILES:
                    name = secrets.scrub(os.path.basename(procfs.read_link(link)), known_secrets)
                    records[key] = OutputRecord(folder.manifest.host, name, [], _tail(link, known_secrets))
            except OSError:
                continue
            if key in records and pid not in records[key].writers:
                records[key].writers.append(pid)
    for number, record in enumerate(record for record in records.values() if record.lines):
        folder.write_record(OUTPUT.format(number), record)


def _files_written_by(pid: int, beyond: dict[str, list[str]]) -> Iterator[str]:
    """As links in `/proc`. `beyond` remembers where each pipe leads."""
    for link in (f"/proc/{pid}/fd/{stream}" for stream in _STREAMS):
        target = procfs.read_link(link)
        if target.startswith("pipe:"):
            if target not in beyond:
                beyond[target] = [each for reader in pipes.readers(target) for each in _copies_made_by(reader)]
            yield from beyond[target]
        else:
            yield link


def _copies_made_by(reader: procfs.LiveProcess) -> list[str]:
    """What `tee` writes to. Any other reader may write anything at all, so only its own output counts."""
    numbers = procfs.open_files(reader.pid) if reader.name == "tee" else _STREAMS
    written = [number for number in numbers if pipes.access_of(reader.pid, number) != os.O_RDONLY]
    return [f"/proc/{reader.pid}/fd/{number}" for number in written]


def _tail(link: str, known_secrets: AbstractSet[str]) -> list[str]:
    """The file is opened anew, so the job's own position in it does not move."""
    with open(link, "rb") as file:
        start = file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        data = file.read(_TAIL_BYTES).strip(b"\0")
    if b"\0" in data:
        return []
    text = secrets.scrub(data.decode(errors="replace"), known_secrets)
    lines = [line for line in text.splitlines()[1 if start else 0 :] if line.strip()]
    return [
        line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE].rpartition(" ")[0] for line in lines[-_MOST_LINES:]
    ]
