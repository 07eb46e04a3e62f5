"""Packs the report and its redacted evidence into one file that an issue accepts."""

import math
import os
import pickle
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from postmortem.api import bundle_pieces
from postmortem.api.bundle_archive import CAN_BE_SOLID, archive, joined
from postmortem.api.bundle_pieces import File, Form, Piece, within
from postmortem.api.diagnose import diagnose
from postmortem.api.output import StrPath, refuse_to_overwrite_evidence, replacing
from postmortem.api.render import RedactedReport
from postmortem.api.scratch import rereadable, scratch_folder
from postmortem.evidence.join import join
from postmortem.evidence.reading import read
from postmortem.model.diagnosis import Diagnosis, Verdict
from postmortem.model.errors import PostmortemError, UsageError
from postmortem.model.system import Capture
from postmortem.parsers import plain_pickle
from postmortem.report.as_markdown import bundle_contents
from postmortem.report.cleaning import hosts_in, visible
from postmortem.report.file_redaction import FileRedactor, narrowed
from postmortem.report.hosts import mentioned_hosts
from postmortem.report.redaction import Redactor
from postmortem.schema.layout import locate

GITHUB_LIMIT = 25_000_000

_RAW_TO_PACKED = 12
"""Text that is only background is read up to this many times the limit; what parsers recognise, far beyond."""
_RECOGNISED_TO_PACKED = 80
_MEMBER_BYTES = 250
_MANY_FILES = 500


@dataclass(frozen=True)
class Bundle:
    report: RedactedReport
    size: int
    files: int
    left_out: tuple[str, ...]
    """Each file that is missing or cut, and why."""
    same_verdict: bool
    """Whether the packed evidence, read back, gave the verdict of the original."""


def bundle(
    paths: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    job: str | None = None,
    redact: bool = True,
    anonymize: bool = False,
    max_bytes: int = GITHUB_LIMIT,
) -> Bundle:
    """Write a zip file with the page, the Markdown, and as much of the evidence as fits in `max_bytes`."""
    paths = [paths] if isinstance(paths, str | os.PathLike) else paths
    refuse_to_overwrite_evidence(output, paths)
    with scratch_folder() as scratch:
        inputs = [rereadable(os.fspath(path), scratch / str(index)) for index, path in enumerate(paths)]
        diagnosis = diagnose(inputs, job)
        packer = _Packer(inputs, diagnosis, max_bytes, _other_captures(inputs, job) if job else set())
        redactor = Redactor(secrets=redact, hosts=hosts_in(diagnosis) | packer.hosts() if anonymize else None)
        packer.redact(redactor)
        report = RedactedReport(diagnosis, redactor=redactor)
        content = packer.pack(report)
        with replacing(output) as file:
            file.write(content)
        (scratch / "bundle.zip").write_bytes(content)
        same = _gives(scratch / "bundle.zip", job and redactor.text(job), diagnosis.verdict)
    return Bundle(report, len(content), packer.count, tuple(packer.left_out), same)


def _capture_of(name: str) -> str:
    place = locate(name)
    return place.capture if place else ""


def _other_captures(inputs: list[str], job: str) -> set[str]:
    """Those that have no part in the chosen job. Without them, it is the newest job in the bundle."""
    files = list(read(inputs))
    captures = {_capture_of(file.name) for file in files if any(isinstance(one, Capture) for one in file.findings)}
    return captures - {_capture_of(capture.source.file) for capture in join(files, job).captures} - {""}


def _gives(path: Path, job: str | None, verdict: Verdict) -> bool:
    def essence(one: Verdict) -> tuple[object, ...]:
        return one.outcome, one.cause, one.confidence, one.culprits, len(one.culprit_ids), len(one.hosts)

    try:
        return essence(diagnose([path], job).verdict) == essence(verdict)
    except PostmortemError:
        return False


class _Packer:
    def __init__(self, inputs: list[str], diagnosis: Diagnosis, max_bytes: int, other_captures: set[str]) -> None:
        self._inputs, self._max_bytes = inputs, max_bytes
        self._unread: list[tuple[str, str]] = []
        self._files = bundle_pieces.survey(inputs, lambda *what_and_why: self._unread.append(what_and_why))
        self._files = [file for file in self._files if _capture_of(file.name) not in other_captures]
        self._unread += [(capture, "left out as a capture of another job") for capture in sorted(other_captures)]
        total = sum(piece.size + _MEMBER_BYTES for file in self._files for piece in file.pieces)
        recognised = bundle_pieces.recognised_lines(inputs) if total > max_bytes / 2 else {}
        pieces = bundle_pieces.ranked(self._files, bundle_pieces.cited_lines(diagnosis), recognised)
        needed = [piece for piece in pieces if piece.order[0] is not bundle_pieces.Need.BACKGROUND]
        self._pieces = within(needed, _RECOGNISED_TO_PACKED * max_bytes, lambda piece: piece.size)
        self._pieces += within(pieces[len(needed) :], _RAW_TO_PACKED * max_bytes, lambda piece: piece.size)
        self._names: list[str] = []
        self._opaque = {piece for file in self._files for piece in file.pieces if piece.form is Form.OPAQUE}
        self.left_out: list[str] = []
        self.count = 0

    def hosts(self) -> set[str]:
        hosts = mentioned_hosts("\n".join(file.name for file in self._files))
        for _, data in bundle_pieces.contents(self._inputs, self._files, set(self._pieces)):
            hosts |= mentioned_hosts(narrowed(data).decode(errors="replace"))
        return hosts

    def redact(self, redactor: Redactor) -> None:
        scrub = FileRedactor(redactor)
        for piece, data in bundle_pieces.contents(self._inputs, self._files, set(self._pieces)):
            clean = _redacted_pickle(data, scrub) if piece.form is Form.PICKLE else scrub.text(data)
            if clean is None:
                self._opaque.add(piece)
            else:
                piece.packed = zlib.compress(clean, 3)
        self._pieces = [piece for piece in self._pieces if piece.packed is not None]
        self._names = list(_distinct(visible(redactor.file_name(file.name)) for file in self._files))
        self._unread = [(visible(redactor.text(what)), visible(redactor.text(why))) for what, why in self._unread]

    def pack(self, report: RedactedReport) -> bytes:
        """Packs, measures, and leaves out more, until it fits."""

        def cost(piece: Piece) -> int:
            return len(piece.packed or b"") + _MEMBER_BYTES * (piece.first_line == 1)

        pages = {"report.html": report.render("html"), "report.md": report.render("markdown")}
        solid = CAN_BE_SOLID and len(self._files) > _MANY_FILES and sum(map(cost, self._pieces)) > self._max_bytes
        allowance = math.inf if solid else 1.5 * self._max_bytes
        while True:
            chosen = set(within(self._pieces, allowance, cost))
            named = list(zip(self._names, self._files, strict=True))
            kept = [(name, file) for name, file in named if not chosen.isdisjoint(file.pieces)]
            self.count = len(kept)
            self.left_out = [f"{name}: {loss}" for name, file in named if (loss := self._loss(file, chosen))]
            self.left_out += [f"{what}: {why}" for what, why in self._unread]
            pages["contents.md"] = bundle_contents(report.context, self.count, self.left_out)
            content = archive(pages, ((name, joined(file, chosen)) for name, file in kept), solid=solid)
            if len(content) <= self._max_bytes:
                return content
            if not chosen:
                raise UsageError(f"the report alone takes {len(content):,} bytes. Allow the bundle more than that.")
            allowance = 0.95 * sum(map(cost, chosen)) * self._max_bytes / len(content)

    def _loss(self, file: File, chosen: set[Piece]) -> str:
        missing = [piece for piece in file.pieces if piece not in chosen]
        if not missing:
            return ""
        why = "as binary data that cannot be redacted" if self._opaque.issuperset(missing) else "to fit"
        if len(missing) == len(file.pieces):
            return f"left out {why}"
        lost, lines = (sum(piece.line_breaks for piece in pieces) for pieces in (missing, file.pieces))
        return f"{lost:,} of {lines:,} lines ({sum(piece.size for piece in missing):,} bytes) left out {why}"


def _redacted_pickle(data: bytes, scrub: FileRedactor) -> bytes | None:
    """None where it is damaged, or holds more than plain containers."""
    try:
        return pickle.dumps(scrub.plain(plain_pickle.load(data)), protocol=2)
    except (ValueError, RecursionError):
        return None


def _distinct(names: Iterator[str]) -> Iterator[str]:
    """Each under `evidence/`; where redaction has made two names equal, the later under `evidence-2/` and on."""
    counts: dict[str, int] = {}
    for name in names:
        counts[name] = counts.get(name, 0) + 1
        yield f"evidence/{name}" if counts[name] == 1 else f"evidence-{counts[name]}/{name}"
