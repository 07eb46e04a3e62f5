"""Calls back once a module has been imported, without importing it."""

from __future__ import annotations

import sys
from types import ModuleType

TYPE_CHECKING = False  # `typing` would add a tenth to the start of every Python in the job
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from typing import Any, Callable

    Callback = Callable[[ModuleType], None]


def when_imported(name: str, callback: Callback) -> None:
    """What the callback raises is dropped: the job's import must not fail for our sake."""
    if name in sys.modules:
        _call(callback, sys.modules[name])
        return
    _finder.callbacks.setdefault(name, []).append(callback)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def _call(callback: Callback, module: ModuleType) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        callback(module)
    except Exception:
        pass


class _Finder:
    """Leaves the finding and the loading to the others."""

    def __init__(self) -> None:
        self.callbacks: dict[str, list[Callback]] = {}

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self.callbacks:
            return None
        later = [finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and getattr(spec.loader, "name", None) == name:  # a loader that serves this module alone
            self._follow(spec.loader, name)
        return spec

    def _follow(self, loader: Any, name: str) -> None:
        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            loader.exec_module(module)
            for callback in self.callbacks.pop(name, ()):
                _call(callback, module)

        loader.exec_module = exec_module


_finder = _Finder()
