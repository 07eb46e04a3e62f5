"""The dump folder: whether we may write to it, and that it stays small."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from typing import Collection

from postmortem.probe import procfs
from postmortem.schema import layout
from postmortem.schema.run import PEERS, RUN
from postmortem.watch.settings import CannotStart

KEPT_OF_EARLIER_RUNS = 20
"""Captures, on each host."""
_SECONDS_UNTIL_OLD = 14 * 24 * 3600
_PROBE_BYTES = 64 << 10


def check_output(output: str) -> None:
    trial = os.path.join(output, PEERS, f"trial-{os.urandom(4).hex()}")
    try:
        os.makedirs(output, 0o700, exist_ok=True)
        os.makedirs(os.path.dirname(trial), exist_ok=True)
        with open(trial, "wb") as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        why = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise CannotStart(
            f"Cannot write to {output}: {why}. Pass -o with a folder that has room, and is yours."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(trial)


def prune(output: str, host: str, live: Collection[str]) -> None:
    """Removes the oldest captures of earlier runs. What `collect` made is never touched, nor what is `live`.

    Each host looks after its own. A container's host name is not seen again, so the others' count once they are old.
    """
    own, now = layout.locate(layout.capture_name(host, 0) + "/"), time.time()
    made_by_runs = []
    for name in procfs.list_folder(output):
        place, record = layout.locate(f"{name}/"), os.path.join(output, name, RUN)
        if not (place and own) or name in live or not os.path.exists(record):
            continue
        if place.host == own.host or not procfs.is_written_since(record, now - _SECONDS_UNTIL_OLD):
            made_by_runs.append((place.stamp, name))
    for _, name in sorted(made_by_runs)[:-KEPT_OF_EARLIER_RUNS]:
        shutil.rmtree(os.path.join(output, name), ignore_errors=True)
