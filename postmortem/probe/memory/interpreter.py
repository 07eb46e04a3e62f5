"""Finds the Python interpreter in a process, and its modules."""

from __future__ import annotations

import functools
from typing import Iterator

from postmortem.probe.memory import layouts
from postmortem.probe.memory.objects import Objects
from postmortem.probe.memory.siphash import siphash
from postmortem.probe.memory.space import Library, Space, Unreadable, require

_SEARCHED_WORDS = 256
_MOST_THREADS = 4096
_THREAD_NEXT = 8


class Interpreter(Objects):
    def __init__(self, space: Space, library: Library, runtime: int) -> None:
        super().__init__(space, _layout(space, library, runtime))
        self.state = space.word(runtime + self.layout.main_interpreter)
        require(self.state, "Python has not started, or has shut down")
        self.modules = self._find_modules()
        self._learn_hash(library.exported("_Py_HashSecret"))

    def module(self, name: str, *attributes: str) -> int:
        """A module if it is imported, or what stands in it under these names."""
        return self.attribute(self.get(self.modules, name), *attributes)

    def thread_states(self) -> Iterator[int]:
        thread = self.space.word(self.state + self.layout.threads)
        for _ in range(_MOST_THREADS):
            if not thread:
                return
            yield thread
            thread = self.space.word(thread + _THREAD_NEXT)

    def _find_modules(self) -> int:
        """`sys.modules`. It moves a little with the platform's and the patch release's structs."""
        expected = self.state + self.layout.modules
        for distance in sorted(range(-_SEARCHED_WORDS, _SEARCHED_WORDS), key=abs):
            try:
                candidate = self.space.word(max(self.state, expected + 8 * distance))
                if self.get(self.module_dict(self.get(candidate, "sys")), "modules") == candidate != 0:
                    return candidate
            except Unreadable:
                continue
        raise Unreadable("Python has cleared its modules to exit, or is a build that we do not know")

    def _learn_hash(self, secret: int | None) -> None:
        """A build may choose another hash, so ours is used only if it gives what a string has stored."""
        name = self.module("sys", "__name__")
        key = next((key for key, _ in self.items(self.modules) if self.text(key) == self.text(name)), 0)
        for rounds in ((1, 3), (2, 4)):
            if secret and key and siphash(self.space.words(secret, 2), rounds, "sys") == self.space.word(key + 24):
                self.hash = functools.partial(siphash, self.space.words(secret, 2), rounds)


def find_runtime(space: Space) -> tuple[Library, int] | None:
    """None where the process is not Python. A program with Python linked in comes before a libpython beside it."""
    for library in (space.program(), space.library(r"libpython3\.\d")):
        runtime = library.exported("_PyRuntime") if library else None
        if library and runtime:
            return library, runtime
    return None


def find_interpreter(space: Space) -> Interpreter | None:
    found = find_runtime(space)
    return Interpreter(space, *found) if found else None


def _layout(space: Space, library: Library, runtime: int) -> layouts.InterpreterLayout:
    version = library.exported("Py_Version")
    if version:
        minor = space.word(version) >> 16 & 0xFF
    else:
        minor = next((minor for minor, name in layouts.FIRST_EXPORTS if library.exported(name)), 7)
    require(minor in layouts.LAYOUTS, f"we do not know the layout of Python 3.{minor}")
    layout = layouts.LAYOUTS[minor]
    if space.read(runtime, 8) != layouts.DEBUG_COOKIE:
        return layout
    require(not space.word(runtime + layouts.DEBUG_FREE_THREADED), "we do not know the layout of free-threaded Python")
    own = {field: space.word(runtime + at) for field, at in layouts.DEBUG_OFFSETS[minor].items()}
    return layout._replace(main_interpreter=space.word(runtime + layouts.DEBUG_INTERPRETERS) + 8, **own)
