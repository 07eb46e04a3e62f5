"""A gdb with no process, which reads libraries while we get ready what it is to unwind."""

from __future__ import annotations

import contextlib
from typing import BinaryIO, Iterable, Sequence

from postmortem.probe import tools
from postmortem.probe.native import gdb
from postmortem.probe.native.merged import MappedLibrary, private_file


class WaitingGdb:
    def __init__(self, path: str, debug_folders: Sequence[str], libraries: Sequence[MappedLibrary], files: int) -> None:
        """It reads `libraries` at once, from their paths. All else must reach it in one of its `files`."""
        self.debug_folders = list(debug_folders)
        self._loaded = set(libraries)
        self._steps: list[str] = []
        settings = ("prompt", "editing off", "osabi GNU/Linux", f"debug-file-directory {':'.join(debug_folders)}")
        loads = [word for library in libraries for word in ("-ex", _load(library, library.path))]
        with contextlib.ExitStack() as stack:
            self._files: list[BinaryIO] = [stack.enter_context(private_file([])) for _ in range(files)]
            command = [*gdb.command(path, *settings, batch=False), *loads]
            self._child = tools.start(command, descriptors=[file.fileno() for file in self._files])
            stack.callback(tools.end, self._child)
            self.close = stack.pop_all().close

    def can_take(self, files: int) -> bool:
        return self._child.poll() is None and files <= len(self._files)

    def load(self, library: MappedLibrary, stand_in: Iterable[bytes] | None = None) -> None:
        if library not in self._loaded:
            self._steps.append(_load(library, library.path if stand_in is None else self._file_with(stand_in)))

    def backtrace(self, core: Iterable[bytes], seconds: float) -> tools.ToolOutput:
        """That is the end of it."""
        steps = [*self._steps, f"core-file {self._file_with(core)}", gdb.BACKTRACE, "quit\n"]
        return tools.finish(self._child, seconds, "\n".join(steps).encode())

    def _file_with(self, content: Iterable[bytes]) -> str:
        file = self._files.pop()
        file.writelines(content)
        file.flush()
        return f"/proc/self/fd/{file.fileno()}"


def _load(library: MappedLibrary, path: str) -> str:
    return f"add-symbol-file {path} -o {library.base:#x}"
