"""From files to a diagnosis."""

import gc
import os
from collections.abc import Sequence

from postmortem.api.jobs import diagnose_worst
from postmortem.evidence.reading import read
from postmortem.model.diagnosis import Diagnosis

Path = str | os.PathLike[str]


def diagnose(paths: Path | Sequence[Path], job: str | None = None) -> Diagnosis:
    """Diagnose the newest job in `paths` (folders, files, archives, `-`), or the one whose id is `job`.

    Of several jobs that were alive together, it takes the worst.

    Raises `PostmortemError` if nothing in them can be read.
    """
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    # The evidence only grows, so the collector's passes over it free nothing, and on a large job take half the time.
    collecting = gc.isenabled()
    gc.disable()
    try:
        return diagnose_worst(list(read(names)), job)
    finally:
        if collecting:
            gc.enable()
