"""The first of our code to run on a host: it imports the rest from memory, so that no disk is needed or touched."""

from __future__ import annotations

import importlib
import importlib.abc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Sources(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def _file_of(self, module: str) -> str | None:
        stem = module.replace(".", "/")
        return next((file for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self._sources), None)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        file = self._file_of(name)
        return ModuleSpec(name, self, origin=file, is_package=file.endswith("/__init__.py")) if file else None

    def exec_module(self, module: ModuleType) -> None:
        file = str(self._file_of(module.__name__))
        exec(compile(self._sources[file], file, "exec", dont_inherit=True), vars(module))

    def get_source(self, module: str) -> str:
        return self._sources[str(self._file_of(module))]


def run(sources: dict[str, str]) -> None:
    """`sources` has the text of each file by its path, such as `postmortem/probe/capture.py`."""
    sys.meta_path.insert(0, _Sources(sources))
    importlib.import_module("postmortem.fleet.remote.agent").main()
