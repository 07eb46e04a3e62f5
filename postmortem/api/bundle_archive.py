"""Writes the chosen pieces as a zip file."""

import importlib.util
import io
import tarfile
import time
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping

from postmortem.api.bundle_pieces import File, Piece

SOLID_MEMBER = "evidence.tar.xz"
CAN_BE_SOLID = importlib.util.find_spec("_lzma") is not None
"""A Python that was built from source may lack xz."""


def joined(file: File, chosen: set[Piece]) -> bytes:
    """The file's chosen pieces. Empty lines stand for the rest, so that each line keeps its number."""
    parts, line = [], 1
    for piece in file.pieces:
        if piece in chosen and piece.packed is not None:
            parts += [b"\n" * (piece.first_line - line), zlib.decompress(piece.packed)]
            line = piece.first_line + piece.line_breaks
    return b"".join(parts)


def archive(pages: Mapping[str, str], evidence: Iterable[tuple[str, bytes]], *, solid: bool) -> bytes:
    """`solid` compresses the evidence as one stream, which makes little of thousands of files that are alike."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as zipped:
        for name, data in _members(pages, evidence, solid):
            member = zipfile.ZipInfo(name, time.localtime()[:6])
            member.external_attr = 0o100644 << 16
            zipped.writestr(member, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _members(
    pages: Mapping[str, str], evidence: Iterable[tuple[str, bytes]], solid: bool
) -> Iterator[tuple[str, bytes]]:
    yield from ((name, text.encode()) for name, text in pages.items())
    yield from [(SOLID_MEMBER, _tar(evidence))] if solid else evidence


def _tar(evidence: Iterable[tuple[str, bytes]]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz", preset=2) as tar:
        for name, data in evidence:
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), int(time.time())
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()
