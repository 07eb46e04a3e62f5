"""The torch_xla recorder. Importing this package turns it on, before or after torch_xla is imported.

`run` loads it under another name, into a Python that has neither `postmortem` nor its dependencies. So its imports are
relative, and it loads next to nothing until the job imports torch_xla.
"""

from __future__ import annotations

from types import ModuleType

from .imports import when_imported


def _start(torch_xla: ModuleType) -> None:
    from .hooks import install

    install(torch_xla)


when_imported("torch_xla", _start)
