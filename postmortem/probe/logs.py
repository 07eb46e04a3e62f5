"""Copies logs into a capture, less their secrets."""

from __future__ import annotations

import bz2
import codecs
import gzip
import lzma
import os
import re
import time
import zlib
from typing import IO, AbstractSet, Iterator, Sequence

from postmortem.probe import secrets
from postmortem.probe.folder import Folder
from postmortem.schema import layout

MOST_BYTES = 64 << 20
_SHARE_FROM_THE_START = 8
_BLOCK = 1 << 20
_MOST_FILES = 2000
_DECOMPRESSORS = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
_COMPRESSED_NAME = re.compile(r"\.(?:gz|bz2|xz)$")
_RECORDER_DUMP = re.compile(rb"\x80[\2-\5].*(?:pg_config|pg_status|entries|nccl_comm_state)", re.DOTALL)
_CONTEXT = 8 << 10
_PASS_IT_ON = "Pass the file itself to `postmortem report`."


class NotALog(Exception):
    """Its message says why."""


class LogCopier:
    def __init__(self, folder: Folder, known_secrets: AbstractSet[str], deadline: float) -> None:
        self.copied = 0
        self._folder, self._known, self._deadline = folder, known_secrets, deadline
        self._names: set[str] = set()

    def copy_all(self, paths: Sequence[str]) -> None:
        """The names keep what tells the files apart, since a folder's name may hold a rank or a host."""
        files = [file for path in paths for file in _files_under(path)]
        if len(files) > _MOST_FILES:
            self._folder.add_gap("Some logs", f"there are over {_MOST_FILES} files", "Pass the folder to `report`.")
        for path in paths:
            if not os.path.exists(path):
                self._folder.add_gap(f"The log {path}", "there is no such file", "Check the path.")
        root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths] or ["/"])
        for file in files[:_MOST_FILES]:
            self.copy(file, f"logs/{os.path.relpath(file, root)}")

    def copy(self, path: str, name: str, most_bytes: int = MOST_BYTES) -> None:
        name = _COMPRESSED_NAME.sub("", name) if _COMPRESSED_NAME.sub("", name) not in self._names else name
        if name in self._names:
            return
        self._names.add(name)
        try:
            if time.monotonic() > self._deadline:
                self._folder.add_gap("Some logs", "the time limit was reached", "Pass a larger --timeout.")
            elif os.path.getsize(path):
                with _open(path) as file:
                    self._write(file, path, name, most_bytes)
                self.copied += 1
        except (NotALog, OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            why = getattr(error, "strerror", None) or str(error)
            self._folder.add_gap(f"The log {path}", why, _PASS_IT_ON)

    def _write(self, file: IO[bytes], path: str, name: str, most_bytes: int) -> None:
        head = file.read(4096)
        file.seek(0)
        if _RECORDER_DUMP.match(head):
            self._folder.write(name, file.read(2 * MOST_BYTES))
            return
        encoding = _encoding(head)
        if encoding == "utf-8" and (b"\0" in head.strip(b"\0")[:512] or head.startswith(b"PK\3\4")):
            raise NotALog("it is not text, so its secrets cannot be removed")
        self._folder.write_stream(name, self._scrubbed(self._blocks(file, path, most_bytes), encoding))

    def _blocks(self, file: IO[bytes], path: str, most_bytes: int) -> Iterator[bytes | None]:
        """Of a long file, its start and its end, with None between them."""
        size = os.path.getsize(path)
        seekable = not isinstance(file, (gzip.GzipFile, bz2.BZ2File, lzma.LZMAFile))
        start = most_bytes // _SHARE_FROM_THE_START
        spans = (
            [(0, start), ((size - most_bytes + start) & ~3, size)]
            if seekable and size > most_bytes
            else [(0, most_bytes)]
        )
        try:
            for begin, end in spans:
                file.seek(begin)
                yield from [None] if begin else []
                while file.tell() < end and time.monotonic() < self._deadline:
                    block = file.read(min(_BLOCK, end - file.tell()))
                    if not block:
                        return
                    yield block
            if len(spans) > 1 or file.read(1):
                self._folder.add_gap(f"A part of the log {path}", "it is too long to copy whole", _PASS_IT_ON)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            self._folder.add_gap(f"The end of the log {path}", f"it could not be read: {error}", _PASS_IT_ON)

    def _scrubbed(self, blocks: Iterator[bytes | None], encoding: str) -> Iterator[bytes]:
        """Whole lines at a time, so that no secret is cut in two and missed."""
        decoder, unfinished, skipping = codecs.getincrementaldecoder(encoding)("replace"), "", False
        above = ""
        for block in blocks:
            if block is None:
                unfinished, above, skipping = "", "", True
                continue
            text = unfinished + decoder.decode(block)
            if skipping:
                text, skipping = text.partition("\n")[2], False
            end = max(text.rfind("\n"), text.rfind("\r")) + 1 or text.rfind(" ") + 1 or len(text)
            unfinished = text[end:]
            yield self._scrub_after(above, text[:end])
            above = text[max(0, end - _CONTEXT) : end].partition("\n")[2]
        yield self._scrub_after(above, unfinished)

    def _scrub_after(self, above: str, text: str) -> bytes:
        """A secret's name may stand in the lines above it, which have been written already."""
        above = above if above.endswith("\n") else ""
        return secrets.scrub(above + text, self._known).split("\n", above.count("\n"))[-1].encode()


def _files_under(path: str) -> Iterator[str]:
    """Regular files only: opening a pipe or a device could block, or take the job's data. Nor our own captures."""
    if os.path.isfile(path):
        yield os.path.abspath(path)
    for folder, folders, names in os.walk(os.path.abspath(path)):
        folders[:] = sorted(name for name in folders if name[0] != "." and not layout.locate(f"{name}/"))
        yield from filter(os.path.isfile, (os.path.join(folder, name) for name in sorted(names) if name[0] != "."))


def _open(path: str) -> IO[bytes]:
    with open(path, "rb") as file:
        head = file.read(8)
    opener = next((opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic)), open)
    return opener(path, "rb")  # type: ignore[operator,no-any-return]


def _encoding(head: bytes) -> str:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8"
