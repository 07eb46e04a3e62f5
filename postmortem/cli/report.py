"""`postmortem report`."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, get_args

import click

from postmortem.cli.help import Command, argument, option
from postmortem.model.diagnosis import Outcome
from postmortem.model.errors import PostmortemError, UsageError

if TYPE_CHECKING:
    from postmortem.api.render import RedactedReport


_BY_EXTENSION = {
    ".json": "json",
    ".md": "markdown",
    ".markdown": "markdown",
    ".txt": "text",
    ".text": "text",
    ".log": "text",
}
_DEFAULT_NAMES = {
    "html": "report.html",
    "text": "report.txt",
    "markdown": "report.md",
    "json": "report.json",
}
_FAILED = 3
_STANDARD_OUTPUT = ("-", "/dev/stdout")

paths_argument = argument(
    "paths", "PATH...", "Dump folders, logs, pastes or archives; - for standard input.", nargs=-1, required=True
)
job_option = option("--job", "ID", "Which job, where the input holds several.")
no_redact_option = option("--no-redact", None, "Leave secrets and user names in.")
anonymize_option = option("--anonymize", None, "Also replace host names and addresses.")


@click.command(cls=Command)
@paths_argument
@option("--output", "FILE", "Where to write; its extension implies the format.", "-o")
@option(
    "--format",
    "html|text|markdown|json",
    "html goes to report.html, the others to standard output, unless -o is given.",
    type=click.Choice(list(_DEFAULT_NAMES)),
)
@job_option
@no_redact_option
@anonymize_option
@option("--against", "GOOD", "A good run's dump folder or log: say what differs from it.", multiple=True)
@option("--fail-on", "OUTCOMES", "Exit with 3 on these, of hang, crash, slow and unknown.")
def report(
    paths: Sequence[str],
    output: str | None,
    format: str | None,
    job: str | None,
    no_redact: bool,
    anonymize: bool,
    against: Sequence[str],
    fail_on: str | None,
) -> None:
    """Say what went wrong and which rank is to blame, and write report.html."""
    from postmortem.api.diagnose import diagnose
    from postmortem.api.output import refuse_to_overwrite_evidence
    from postmortem.api.render import RedactedReport

    failing = _outcomes(fail_on)
    format = format or _BY_EXTENSION.get(os.path.splitext(output or "")[1].lower(), "html")
    file = _destination(output, format)
    if file and output:
        refuse_to_overwrite_evidence(file, [*paths, *against])
    if against:
        from postmortem.api.against import diagnose_against

        diagnosis = diagnose_against(paths, against, job)
    else:
        diagnosis = diagnose(paths, job)
    _put_out(RedactedReport(diagnosis, redact=not no_redact, anonymize=anonymize), file, format)
    if diagnosis.verdict.outcome in failing:
        sys.exit(_FAILED)


def _outcomes(listed: str | None) -> list[str]:
    known = get_args(Outcome)
    named = [] if listed is None else [name.strip() for name in listed.split(",")]
    if wrong := [name for name in named if name not in known]:
        raise UsageError(f"{wrong[0]!r} is no outcome. --fail-on takes these, with commas between: {', '.join(known)}.")
    return named


def _put_out(result: "RedactedReport", file: str | None, format: str) -> None:
    if file is None:
        print_report(result, format)
        return
    try:
        result.save(file, format)
    finally:
        print_report(result, "text")
    click.echo(f"\nWrote {click.format_filename(file)}", err=True)


def _destination(output: str | None, format: str) -> str | None:
    """The file to write, or None for standard output."""
    if not output:
        return _DEFAULT_NAMES[format] if format == "html" else None
    if output in _STANDARD_OUTPUT:
        return None
    return os.path.join(output, _DEFAULT_NAMES[format]) if os.path.isdir(output) or output.endswith("/") else output


def print_report(result: "RedactedReport", format: str) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Text is for this terminal, whatever it can show; the other formats are UTF-8 wherever they go.
        sys.stdout.reconfigure(encoding=None if format == "text" else "utf-8", errors="backslashreplace")
    with _verdict_saved_from_a_full_disk(result):
        if format == "text":
            result.show(sys.stdout)
        else:
            sys.stdout.write(result.render(format))
            sys.stdout.flush()


@contextlib.contextmanager
def _verdict_saved_from_a_full_disk(result: "RedactedReport") -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        # Python would try the same write again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        result.show(sys.stderr)
        raise PostmortemError(
            f"cannot write to standard output: {error.strerror}. Free some space, or name another file with -o."
        ) from error
