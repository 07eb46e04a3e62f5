"""The lines of the user's own code around the places where the stacks stand."""

from __future__ import annotations

import json
import os
import re
import time
from typing import AbstractSet, Any, Collection, Iterable, Iterator

from postmortem.activity.blocks import headers_above
from postmortem.activity.ownership import is_users_file
from postmortem.probe import procfs, secrets
from postmortem.probe.pyspy import Thread
from postmortem.probe.statements import DOTTED_NAME, statements_of
from postmortem.schema.capture import SourceRecord
from postmortem.schema.statements import StoredStatement

_LINES_AROUND = 5
_LINES_OF_A_JUMP = 4
_MOST_IMPORTED = 64
_SECONDS_FOR_IMPORTED = 1.5
_LARGEST_FILE = 4 << 20
_LONGEST_LINE = 300
_LOOKS_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=!@#$%^&*-]{10,}")
_SHORT_WORD = re.compile(r"[A-Za-z][a-z]{0,11}")
_PART = r"(?:[A-Za-z][a-z]{0,14}\d{0,4}|\d{1,8}[A-Za-z]?|[A-Z]{1,8})"
_NAME_IN_PARTS = re.compile(rf"[./~]{{0,3}}{_PART}(?:[-_./]{{1,2}}{_PART}){{1,16}}/?")
_STRING = re.compile(r"""(["'])((?:\\.|(?!\1)[^\\])*)\1""")


class Excerpts:
    def __init__(self) -> None:
        self.has_grown = False
        """Whether more lines are wanted than were when it was last read."""
        self._wanted: dict[str, set[int]] = {}
        self._functions: dict[str, set[str]] = {}
        self._readers: dict[str, set[str]] = {}

    def note(self, threads: Iterable[Thread], process_folder: str) -> None:
        """The files are those that the process of this folder in `/proc` sees."""
        for frame in (frame for thread in threads for frame in thread["frames"]):
            self.want(frame["filename"], frame["name"], frame["line"], process_folder)

    def note_tracebacks(self, reading: bytes, process_folder: str) -> None:
        """Of the exceptions in a reading of memory: a thread that has raised no longer stands where it did."""

        def see(row: dict[str, Any]) -> None:
            if isinstance(row.get("file"), str) and isinstance(row.get("line"), int):
                self.want(row["file"], str(row.get("function")), row["line"], process_folder)

        json.loads(reading, object_hook=see)

    def note_imported(self, files: Iterable[str], process_folder: str) -> None:
        """Of these only the few statements are kept that may have sent a rank another way."""
        for file in list(files)[:_MOST_IMPORTED]:
            self._wanted.setdefault(file, set())
            self._functions.setdefault(file, set())
            self._readers.setdefault(file, set()).add(process_folder)

    def want(self, file: str, function: str, line: int, process_folder: str) -> None:
        if file.endswith(".py") and is_users_file(file):
            self.has_grown |= line not in self._wanted.setdefault(file, set())
            self._wanted[file].add(line)
            self._functions.setdefault(file, set()).add(function.rpartition(".")[2])
            self._readers.setdefault(file, set()).add(process_folder)

    def read(self, known_secrets: AbstractSet[str], local_strings: AbstractSet[str]) -> SourceRecord:
        """A string that a local holds was kept out of the stacks, so it is kept out here too, unless it is plain."""
        private = [text for text in local_strings if not _is_plain(text)]

        def fit_to_write(text: str) -> str:
            return secrets.scrub(_hide_strings(text, private), known_secrets)[:_LONGEST_LINE]

        record, self.has_grown = SourceRecord({}), False
        deadline = time.monotonic() + _SECONDS_FOR_IMPORTED
        for file, wanted in sorted(self._wanted.items(), key=lambda item: not item[1]):
            if not wanted and time.monotonic() > deadline:
                break
            lines = next(filter(None, (_read_lines(reader, file) for reader in sorted(self._readers[file]))), [])
            statements = [each.copy() for each in statements_of(tuple(lines), frozenset(self._functions[file]))]
            numbers = {number for line in wanted for number in _context(lines, line)}
            numbers.update(number for statement in statements for number in _telling_lines(statement))
            for statement in statements:
                statement["test"] = fit_to_write(statement.get("test", ""))
            if numbers:
                record.files[file] = {str(number): fit_to_write(lines[number - 1]) for number in sorted(numbers)}
            if statements:
                record.statements[file] = statements
        return record


def names_in(record: SourceRecord) -> set[str]:
    """The variables and attributes that the source tests or sets, each also without its last part: `x.shape`, `x`."""
    texts = (
        text for each in record.statements.values() for row in each for text in (row["test"], *row.get("targets", ()))
    )
    names = {name for text in texts for name in DOTTED_NAME.findall(_STRING.sub("", text))}
    return names | {name.rpartition(".")[0] for name in names if "." in name}


def _telling_lines(statement: StoredStatement) -> Iterator[int]:
    """Its first; and of a way round other code the next few, in which it may print why it is taken."""
    yield statement["line"]
    if "jump" in statement or statement["kind"] == "except":
        first, last = statement["body"]
        yield from (*range(first, min(last, first + _LINES_OF_A_JUMP)), last)


def _context(lines: list[str], line: int) -> Iterator[int]:
    """The lines around this one, and the header of each block that it is in: they show a loop, or `if rank == 0`."""
    if not 1 <= line <= len(lines):
        return
    yield from range(max(1, line - _LINES_AROUND), min(len(lines), line + _LINES_AROUND) + 1)
    yield from (header.line for header in headers_above(dict(enumerate(lines[:line], 1)), line, earlier_branches=True))


def _read_lines(process_folder: str, file: str) -> list[str]:
    path = procfs.path_through(process_folder, file)
    try:
        if not os.path.isfile(path):
            return []
        with open(path, "rb") as source:
            return [line[:4096].decode("utf-8", "replace") for line in source.read(_LARGEST_FILE).splitlines()]
    except (OSError, ValueError):
        return []


def _hide_strings(line: str, local_strings: Collection[str]) -> str:
    def hide(found: re.Match[str]) -> str:
        is_doubtful = _LOOKS_RANDOM.fullmatch(found[2]) or any(value in found[2] for value in local_strings)
        return f"{found[1]}{secrets.HIDDEN}{found[1]}" if is_doubtful and not _is_plain(found[2]) else found[0]

    return _STRING.sub(hide, line)


def _is_plain(text: str) -> bool:
    """A short word, or a name made of such words and numbers, as a file's or a model's is."""
    return _SHORT_WORD.fullmatch(text) is not None or _NAME_IN_PARTS.fullmatch(text) is not None
