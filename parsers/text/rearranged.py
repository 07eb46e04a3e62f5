"""Scans lines that stand in another order or form in their file, and cites each where it really is."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from postmortem.model.common import Source
from postmortem.model.findings import Finding
from postmortem.model.stacks import StackDump
from postmortem.parsers import registry
from postmortem.parsers.text.pipeline import scan


def scan_rearranged(lines: Iterable[bytes], numbers: Sequence[int], name: str) -> list[Finding]:
    """`lines` are in the order in which they were written. `numbers` say where the file has each."""
    findings = scan(io.BytesIO(b"\n".join(lines)), name, registry.scanners())
    return [_cited(finding, numbers) for finding in findings]


def _cited(finding: Any, numbers: Sequence[int]) -> Any:
    def in_file(source: Source) -> Source:
        return replace(source, line_in_file=numbers[min(source.line or 1, len(numbers)) - 1])

    if isinstance(finding, StackDump):
        for thread in finding.threads:
            thread.source = in_file(thread.source)
    return replace(finding, source=in_file(finding.source)) if hasattr(finding, "source") else finding
