"""Tells each leaf's format by its content, and hands it to the parser of that."""

import io
from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.evidence.other_files import is_source
from postmortem.evidence.reading.streams import is_binary, put_back
from postmortem.evidence.reading.unpacking import Leaf, leaves
from postmortem.evidence.reading.walk import InputFile
from postmortem.model.common import Gap
from postmortem.model.findings import Finding, ParsedFile
from postmortem.parsers import gdb_batch, newest_first, registry
from postmortem.parsers.document import HEAD_BYTES, DocumentFormat
from postmortem.parsers.text.chunks import CHUNK_BYTES
from postmortem.parsers.text.pipeline import scan

_LARGEST_BACKTRACE = 4 << 20
# By how they start: what they are, and what to do.
_NOT_READ = (
    (b"\x7fELF", "a core file or a program", "For a core, run `postmortem collect --core FILE` on its host."),
    (b"7z\xbc\xaf\x27\x1c", "packed with 7-Zip", "Unpack it with `7z x`."),
    (b"Rar!\x1a\x07", "packed with RAR", "Unpack it with `unrar x`."),
    (b"LPKSHHRH", "a journal in its binary form", "Export it with `journalctl --file FILE`."),
    ((b"\x89PNG", b"\xff\xd8\xff", b"%PDF-"), "a picture or a PDF", "Give the text itself."),
)


def parse_entry(entry: InputFile, verbatim: bool) -> Iterator[ParsedFile]:
    for leaf in leaves(entry):
        parsed = _parse(leaf, verbatim) if leaf.head else ParsedFile(leaf.name, [], readable=False)
        parsed.findings += leaf.gaps
        yield parsed


def parse_content(data: bytes, name: str) -> ParsedFile:
    """For a document that another file holds."""
    head = data[:HEAD_BYTES]
    return _parse(Leaf(name, head, io.BytesIO(data), []), verbatim=False)


def _parse(leaf: Leaf, verbatim: bool) -> ParsedFile:
    if is_source(leaf.name):
        return ParsedFile(leaf.name, [])
    for document in registry.documents():
        if document.recognises(leaf.head):
            return _parse_document(leaf, document)
    for start, kind, remedy in _NOT_READ:
        if leaf.head.startswith(start):
            return _refuse(leaf, f"it is {kind}", remedy)
    if is_binary(leaf.head):
        return _refuse(leaf, "it is neither text nor a format that we know", "If it holds a log, export that as text.")
    return _parse_text(leaf, verbatim)


def _parse_text(leaf: Leaf, verbatim: bool) -> ParsedFile:
    if gdb_batch.may_be_one(leaf.head) and not verbatim:
        start = leaf.stream.read(_LARGEST_BACKTRACE)
        if len(start) < _LARGEST_BACKTRACE and (dump := gdb_batch.dump_in(start, leaf.name)):
            return ParsedFile(leaf.name, [dump])
        leaf = replace(leaf, stream=put_back(start, leaf.stream))
    elif newest_first.may_be_stamped(leaf.head):
        start = leaf.stream.read(CHUNK_BYTES)
        leaf = replace(leaf, stream=put_back(start, leaf.stream))
        if newest_first.is_newest_first(start):
            return _parse_document(leaf, newest_first.FORMAT)
    return ParsedFile(leaf.name, scan(leaf.stream, leaf.name, registry.scanners(), verbatim))


def _parse_document(leaf: Leaf, document: DocumentFormat) -> ParsedFile:
    data = leaf.stream.read(document.max_bytes + 1)
    if len(data) > document.max_bytes:
        why = f"it looks like {document.name}, but is over the limit of {document.max_bytes >> 20} MB for that"
        return _refuse(leaf, why, "Record less, or give it in parts.")
    findings: list[Finding] = []
    try:
        findings.extend(document.parse(data, leaf.name))
    except Exception as error:  # Whatever a damaged file makes its parser raise, the other files are still read.
        why = f"it looks like {document.name}, but is cut off or damaged ({error!s:.120})"
        findings.append(Gap(leaf.name, why, "Copy it or collect it again."))
        return ParsedFile(leaf.name, findings, readable=len(findings) > 1)
    return ParsedFile(leaf.name, findings)


def _refuse(leaf: Leaf, why: str, remedy: str) -> ParsedFile:
    return ParsedFile(leaf.name, [Gap(leaf.name, why, remedy)], readable=False)
