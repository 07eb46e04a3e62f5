"""Opens a file, and whatever is packed in it, down to the leaves. Nothing is unpacked onto the disk by name."""

import bz2
import gzip
import io
import lzma
import re
import sys
import tarfile
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import IO, Any

import pyzstd
from msgspec import Struct

from postmortem.evidence.reading.streams import Peeked, as_io, encoding_of, guarded, in_utf8
from postmortem.evidence.reading.walk import STDIN, InputFile, is_clutter, printable, refusal
from postmortem.evidence.reading.zip_salvage import salvaged_members
from postmortem.model.common import Gap
from postmortem.model.diagnosis import is_report
from postmortem.parsers.document import HEAD_BYTES
from postmortem.schema import index
from postmortem.schema.capture import kind_of

MAX_NESTING = 8
"""Layers of packing. A `.tar.gz` is two."""
FREE_BYTES = 256 << 20
MAX_EXPANSION = 500
"""A file may unpack to `FREE_BYTES`, and this many times what has been read of it."""
MAX_UNPACKED_BYTES = 64 << 30
MAX_INNER_ZIP_BYTES = 2 << 30
"""A zip is read from its end, so one that comes from a pipe or another archive is first copied to a nameless file."""

_MEMBER_BYTES = 8 << 10
"""What a member counts for, however small it is."""
_UNPACK_BY_HAND = "Unpack it yourself, and give the files that matter."
_COMPRESSED: tuple[tuple[re.Pattern[bytes], Callable[..., Any]], ...] = (
    (re.compile(rb"\x1f\x8b\x08"), gzip.open),
    (re.compile(rb"BZh[1-9]1AY&SY"), bz2.open),
    (re.compile(rb"\xfd7zXZ\0"), lzma.open),
    (re.compile(rb"\x28\xb5\x2f\xfd"), pyzstd.open),
)
_ZIP = (b"PK\3\4", b"PK\5\6")
_PACKED = re.compile(b"|".join((*(sign.pattern for sign, _ in _COMPRESSED), *_ZIP)))
_SMALL_BYTES = 4 << 20


class Leaf(Struct, frozen=True):
    name: str
    head: bytes
    """Empty where there is nothing to read."""
    stream: IO[bytes]
    gaps: list[Gap]
    """Complete once the stream has been read."""


class _Refused(Exception):
    """A limit was passed."""


def leaves(entry: InputFile) -> Iterator[Leaf]:
    """The file itself, or each of its members. Our own reports and indexes are left out."""
    if entry.gap:
        yield _nothing(entry.gap)
        return
    if data := _small_and_plain(entry):
        yield Leaf(entry.name, data[:HEAD_BYTES], io.BytesIO(data), [])
        return
    with ExitStack() as files:
        try:
            file = _standard_input() if entry.path == STDIN else files.enter_context(open(entry.path, "rb"))
        except OSError as error:
            yield _nothing(refusal(entry.name, error))
            return
        yield from _Unpacker(entry, file).leaves()


def _small_and_plain(entry: InputFile) -> bytes | None:
    """A short cut for the thousands of files of a large job. None for one that needs any more than to be read."""
    if not entry.size or entry.size > _SMALL_BYTES:
        return None
    try:
        with open(entry.path, "rb", buffering=0) as file:
            data = file.read(entry.size + 1)
    except OSError:
        return None
    head = data[:HEAD_BYTES]
    is_plain = not (_PACKED.match(head) or _is_tar(head) or encoding_of(head) or _is_ours(head))
    return data if is_plain and len(data) == entry.size else None


def _is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:157]


def _is_ours(head: bytes) -> bool:
    return is_report(head) or kind_of(head) == index.KIND


def _standard_input() -> IO[bytes]:
    if not hasattr(sys.stdin, "buffer"):
        raise OSError("standard input is closed")
    return sys.stdin.buffer


def _nothing(gap: Gap) -> Leaf:
    return Leaf(gap.what, b"", as_io(Peeked(bytes)), [gap])


class _Unpacker:
    """Unpacks one file of the input, within that file's limits."""

    def __init__(self, entry: InputFile, file: IO[bytes]) -> None:
        self._entry = entry
        self._file = file
        self._packed = 0
        self._unpacked = 0
        self._refused = False
        self._gaps: list[Gap] = []
        """Those not yet handed over."""
        self._names: Counter[str] = Counter()

    def leaves(self) -> Iterator[Leaf]:
        name = self._entry.name
        yield from self._open(name, self._guard(name, self._file, self._count_packed), 0)
        yield from map(_nothing, self._gaps)

    def _count_packed(self, size: int) -> None:
        self._packed += size

    def _count_unpacked(self, size: int) -> None:
        self._unpacked += size
        if self._unpacked > MAX_UNPACKED_BYTES:
            raise _Refused(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB")
        if self._unpacked > FREE_BYTES + MAX_EXPANSION * self._packed:
            raise _Refused(f"it unpacks to more than the limit of {MAX_EXPANSION} times its size")

    def _guard(self, name: str, source: Any, meter: Callable[[int], None] = lambda size: None) -> Peeked:
        return guarded(source, lambda error: self._note(name, error), meter)

    def _note(self, name: str, error: Exception) -> None:
        if self._refused:
            return
        if isinstance(error, _Refused):
            self._refused = True
            self._gaps.append(Gap(f"The rest of {name}", str(error), _UNPACK_BY_HAND))
        elif isinstance(error, OSError) and error.errno:
            self._gaps.append(refusal(name, error))
        elif not self._gaps:
            self._gaps.append(Gap(f"The rest of {name}", "it is cut off or damaged", "Copy or download it again."))

    def _open(self, name: str, stream: Peeked, depth: int) -> Iterator[Leaf]:
        head = stream.head
        decompress = next((opener for sign, opener in _COMPRESSED if sign.match(head)), None)
        is_zip, is_tar = head.startswith(_ZIP), _is_tar(head)
        if not (decompress or is_zip or is_tar):
            yield from self._leaf(name, in_utf8(stream))
        elif depth >= MAX_NESTING:
            yield _nothing(Gap(name, f"it is packed deeper than the limit of {MAX_NESTING} layers", _UNPACK_BY_HAND))
        elif decompress:
            yield from self._open(name, self._guard(name, decompress(as_io(stream)), self._count_unpacked), depth + 1)
        else:
            yield from self._members(name, self._zip(name, stream, depth) if is_zip else self._tar(name, stream), depth)

    def _leaf(self, name: str, stream: Peeked) -> Iterator[Leaf]:
        if _is_ours(stream.head):
            return
        if not stream.head and not self._gaps:
            self._gaps.append(
                Gap(name, "it is empty", "Check that it was copied whole, and that its disk is not full.")
            )
        yield Leaf(name, stream.head, as_io(stream), self._gaps)
        self._gaps = []

    def _members(self, name: str, members: Iterator[tuple[str, Any]], depth: int) -> Iterator[Leaf]:
        count = 0
        try:
            for inner_name, source in members:
                count += 1
                self._count_unpacked(_MEMBER_BYTES)
                if not is_clutter(inner_name):
                    member = self._member_name(name, inner_name)
                    if isinstance(source, str):
                        yield _nothing(Gap(member, source, _UNPACK_BY_HAND))
                    else:
                        yield from self._open(member, source(member), depth + 1)
                if self._refused:
                    return
        except Exception as error:  # tarfile and zipfile raise nearly anything on a damaged archive.
            self._note(name, error)
        if not count and not self._gaps:
            yield _nothing(Gap(name, "the archive holds no files", "Check how it was made."))

    def _member_name(self, archive: str, member: str) -> str:
        parts = [part for part in re.split(r"[/\\]", printable(member[-1000:])) if part not in ("", ".", "..")]
        name = "/".join([archive, *(parts or ["unnamed"])])
        self._names[name] += 1
        return name if self._names[name] == 1 else f"{name} ({self._names[name]})"

    def _tar(self, name: str, stream: Peeked) -> Iterator[tuple[str, Any]]:
        """Each member's name, with a function that opens it or the reason why none can."""
        with tarfile.open(fileobj=as_io(stream), mode="r|", bufsize=64 << 10) as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if member.issparse():
                    yield member.name, "it is a sparse file"
                elif member.isfile():
                    content = _TarMember(archive, member)
                    yield member.name, lambda name, content=content: self._guard(name, content)

    def _zip(self, name: str, stream: Peeked, depth: int) -> Iterator[tuple[str, Any]]:
        with ExitStack() as files:
            file = self._file
            if depth or self._entry.size is None:
                file = files.enter_context(tempfile.TemporaryFile())
                while block := stream.read1():
                    if file.write(block) and file.tell() > MAX_INNER_ZIP_BYTES:
                        raise _Refused(
                            f"it is a zip within a stream, and over the limit of {MAX_INNER_ZIP_BYTES >> 30} GB"
                        )
            else:
                self._packed = self._entry.size
            try:
                archive = files.enter_context(zipfile.ZipFile(file))
            except zipfile.BadZipFile as error:
                for member, content in salvaged_members(file):
                    yield member, lambda name, content=content: self._guard(name, content, self._count_unpacked)
                self._note(name, error)
            else:
                yield from self._zip_members(archive)

    def _zip_members(self, archive: zipfile.ZipFile) -> Iterator[tuple[str, Any]]:
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        if members and members[0].filename.endswith("/data.pkl"):
            yield members[0].filename, "it is a checkpoint of torch's"
            return
        for member in members:
            if member.file_size > min(FREE_BYTES + MAX_EXPANSION * member.compress_size, MAX_UNPACKED_BYTES):
                yield member.filename, f"it unpacks to more than the limit of {MAX_EXPANSION} times its size"
                continue
            try:
                content = archive.open(member)
            except (RuntimeError, zipfile.BadZipFile):
                yield member.filename, "it is encrypted, damaged, or packed by an unknown method"
            else:
                with content:
                    yield (
                        member.filename,
                        lambda name, content=content: self._guard(name, content, self._count_unpacked),
                    )


class _TarMember:
    """A member's bytes. Unlike tarfile's own reader, it gives what there is of one that is cut off."""

    def __init__(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        self._source: Any = archive.fileobj
        self._source.seek(member.offset_data)
        self._left = member.size

    def read1(self, size: int) -> bytes:
        block: bytes = self._source.read(min(size, self._left))
        if self._left and not block:
            raise EOFError
        self._left -= len(block)
        return block
