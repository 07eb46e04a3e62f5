"""Reads one of many captures: from its index where that is true to its files, and otherwise from the files."""

from collections.abc import Iterator

from postmortem.evidence.reading.parsing import parse_content, parse_entry
from postmortem.evidence.reading.walk import InputFile, files_of_capture
from postmortem.model.findings import ParsedFile
from postmortem.parsers.capture_index import MAX_BYTES, CaptureIndex
from postmortem.schema import index


def parse_capture(capture: InputFile) -> Iterator[ParsedFile]:
    entries = {entry.name.removeprefix(f"{capture.name}/"): entry for entry in files_of_capture(capture)}
    indexed = _by_index(entries.pop(index.FILE), entries) if index.FILE in entries else {}
    for name, entry in entries.items():
        yield from [indexed[name]] if name in indexed else parse_entry(entry, verbatim=False)


def _by_index(file: InputFile, entries: dict[str, InputFile]) -> dict[str, ParsedFile]:
    """Nothing if the index is damaged, or if a file that it stands for has gone or has another size."""
    if not file.size or file.size > MAX_BYTES:
        return {}
    try:
        with open(file.path, "rb") as stream:
            stored = CaptureIndex(stream.read())
        parsed = {}
        for name, held in stored.files.items():
            entry = entries[name]
            if entry.size != held.size:
                return {}
            if held.python or held.native:
                parsed[name] = ParsedFile(entry.name, [stored.dump_in(held, entry.name)])
            elif held.content:
                parsed[name] = parse_content(bytes(held.content), entry.name)
    except (OSError, ValueError, LookupError, RecursionError):
        return {}
    return parsed
