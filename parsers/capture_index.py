"""A capture's `index.json`. It gives what the files that it stands for would give, under their names."""

from functools import lru_cache

from msgspec import Raw, Struct

from postmortem.activity.frames import Stack
from postmortem.model.common import ProcessIds, Source
from postmortem.model.stacks import StackDump, Thread
from postmortem.parsers import gdb_frames, py_spy_json
from postmortem.parsers.json_text import decoded
from postmortem.parsers.stack_dumps import MAX_FRAMES, main_thread_in
from postmortem.schema.capture import check_format

MAX_BYTES = 256 << 20


class _PythonThread(Struct):
    line: int
    pid: int
    thread_id: int | None
    os_thread_id: int | None
    thread_name: str | None
    active: bool | None
    owns_gil: bool | None
    stack: int
    locals: Raw


class _NativeThread(Struct):
    line: int
    number: int
    pthread: int | None
    tid: int
    name: str | None
    stack: int


class IndexedFile(Struct):
    size: int
    content: Raw = Raw()
    """Of a file that is no stack dump."""
    python: tuple[_PythonThread, ...] = ()
    native: tuple[_NativeThread, ...] = ()


class _Stored(Struct):
    format: int
    python_stacks: list[Raw]
    native_stacks: list[Raw]
    files: dict[str, IndexedFile]


class CaptureIndex:
    """It raises `ValueError` or `IndexError` where it is damaged."""

    def __init__(self, data: bytes) -> None:
        stored = decoded(data, _Stored)
        check_format(stored.format)
        self.files = stored.files
        self._python_stacks = [_python_stack(bytes(stack)) for stack in stored.python_stacks]
        self._native_stacks = [_native_stack(bytes(stack)) for stack in stored.native_stacks]

    def dump_in(self, file: IndexedFile, name: str) -> StackDump:
        if file.native:
            threads = [self._native_thread(thread, name) for thread in file.native]
            main = main_thread_in(threads) or next((each for each in file.native if each.number == 1), None)
            return StackDump(ProcessIds(pid=main.tid if main else None), threads, threads[0].source, "gdb")
        threads = [self._python_thread(thread, name) for thread in reversed(file.python)]
        return StackDump(ProcessIds(pid=file.python[0].pid or None), threads, threads[-1].source, "py-spy")

    def _native_thread(self, thread: _NativeThread, name: str) -> Thread:
        frames = self._native_stacks[thread.stack]
        return Thread("native", frames, Source(name, thread.line), thread.tid, thread.pthread, thread.name)

    def _python_thread(self, thread: _PythonThread, name: str) -> Thread:
        return Thread(
            "python",
            self._python_stacks[thread.stack],
            Source(name, thread.line),
            tid=thread.os_thread_id,
            pthread=thread.thread_id,
            name=thread.thread_name,
            active=thread.active,
            owns_gil=thread.owns_gil,
            locals=_locals(bytes(thread.locals)),
        )


@lru_cache(maxsize=4096)
def _python_stack(data: bytes) -> Stack:
    return py_spy_json.stack_of(decoded(data, tuple[tuple[str, str, int | None, str | None], ...])[:MAX_FRAMES])


@lru_cache(maxsize=4096)
def _native_stack(data: bytes) -> Stack:
    return gdb_frames.parse_block(decoded(data, str).encode())


@lru_cache(maxsize=256)
def _locals(data: bytes) -> dict[int, dict[str, str]]:
    return decoded(data, dict[int, dict[str, str]])
