"""Finds the formats that the modules of this package offer, as `DOCUMENT` or `SCANNER`."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

from postmortem import parsers
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.text.scanner import Scanner


@cache
def _modules() -> tuple[ModuleType, ...]:
    names = sorted(module.name for module in pkgutil.walk_packages(parsers.__path__, f"{parsers.__name__}."))
    return tuple(map(importlib.import_module, names))


@cache
def documents() -> tuple[DocumentFormat, ...]:
    return tuple(dict.fromkeys(module.DOCUMENT for module in _modules() if hasattr(module, "DOCUMENT")))


@cache
def scanners() -> tuple[type[Scanner], ...]:
    return tuple(dict.fromkeys(module.SCANNER for module in _modules() if hasattr(module, "SCANNER")))
