"""Leaves out the files that lie beside a job's output but are none of it: source, documents and data."""

import re
from posixpath import splitext

from postmortem.model.common import Gap
from postmortem.model.events import TROUBLE, Event, Finished, Member, Output, Remark, Stall
from postmortem.model.findings import Finding, ParsedFile
from postmortem.model.progress import Progress
from postmortem.model.stacks import StackDump
from postmortem.model.system import Capture

_SOURCE = (
    *(".py", ".pyi", ".pyx", ".sh", ".bash", ".sbatch", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp"),
    *(".rs", ".go", ".java", ".js", ".ts", ".toml", ".cfg", ".ini", ".patch", ".diff", ".tex"),
)
_DOCUMENTS = (".md", ".markdown", ".rst", ".html", ".ipynb")
_TABLES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv")
_OUTPUT = (".log", ".out", ".err")
_OF_A_PROJECT = re.compile(r"(?i)readme|changelog|changes|history|news|contributing|faq|troubleshooting|licen[sc]e")
_NO_PLACE_FOR_OUTPUT = frozenset(("data", "dataset", "datasets", "corpus", "doc", "docs", "site-packages"))
_SHOWN = 8


def is_source(name: str) -> bool:
    """Such a file is not even parsed. Its name is all that tells it from a log in which a script prints itself."""
    return name.endswith(_SOURCE)


def without_other_files(loose: list[ParsedFile], files: list[ParsedFile]) -> tuple[list[ParsedFile], list[Gap]]:
    """A document or a table may be a paste or an export, so it is read if the other files do not say enough.

    `loose` are those of `files` that lie in no capture.
    """
    doubtful = {file.name for file in loose if _may_be_no_output(file)}
    skipped = [file.name for file in files if not file.findings and is_source(file.name)]
    if doubtful:
        rest = [finding for file in files if file.name not in doubtful for finding in file.findings]
        has_output, has_ending = any(map(_shows_a_job, rest)), any(map(_shows_its_state, rest))
        skipped += sorted(name for name in doubtful if has_ending or (has_output and _is_of_a_project(name)))
    left_out = set(skipped)
    return [file for file in loose if file.name not in left_out], [_gap(skipped)] if skipped else []


def _may_be_no_output(file: ParsedFile) -> bool:
    if file.name.endswith(_OUTPUT) or not file.findings:
        return False
    if file.name.endswith(_TABLES):
        return not any(map(_is_of_a_record, file.findings))
    return file.name.endswith(_DOCUMENTS) or _is_of_a_project(file.name)


def _is_of_a_project(name: str) -> bool:
    *folders, file = name.split("/")
    return bool(_OF_A_PROJECT.fullmatch(splitext(file)[0])) or not _NO_PLACE_FOR_OUTPUT.isdisjoint(folders[1:])


def _is_of_a_record(finding: Finding) -> bool:
    """Whether it comes from a format of its own, or from a line that bears a time or a writer, as no sample does."""
    if not isinstance(finding, Event):
        return True
    return finding.stamped or finding.reporter.is_host or finding.who.host is not None or finding.context is not None


def _shows_a_job(finding: Finding) -> bool:
    return (
        isinstance(finding, Event)
        and not isinstance(finding, Member | Remark | Output)
        and not finding.reporter.is_host
    )


def _shows_its_state(finding: Finding) -> bool:
    if isinstance(finding, (*TROUBLE, Finished, Stall)):
        return not finding.reporter.is_host
    return isinstance(finding, StackDump | Progress | Capture)


def _gap(names: list[str]) -> Gap:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return Gap(
        ", ".join(names[:_SHOWN]) + more,
        "source, documents and data are skipped, since their text is not this job's output",
        "If one of them does hold its output, give that file a name that ends in .log.",
    )
