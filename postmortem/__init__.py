"""A hang and crash analyzer for distributed training.

These names are the whole public interface. They load on first use, so that `import postmortem.xla` inside a job, and
the probe on a bare host, load nothing else.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from postmortem.api.bundle import bundle
    from postmortem.api.collect import collect
    from postmortem.api.diagnose import diagnose
    from postmortem.api.render import render
    from postmortem.model.errors import PostmortemError

__all__ = ["PostmortemError", "bundle", "collect", "diagnose", "render"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'postmortem' has no attribute {name!r}")
    module = "model.errors" if name == "PostmortemError" else f"api.{name}"
    return getattr(importlib.import_module(f"postmortem.{module}"), name)
