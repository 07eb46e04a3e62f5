"""`postmortem report`."""

import contextlib
import enum
import io
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from postmortem.model.diagnosis import Outcome
from postmortem.model.errors import PostmortemError, UsageError

if TYPE_CHECKING:
    from postmortem.api.render import RedactedReport


class Format(str, enum.Enum):
    html = "html"
    text = "text"
    markdown = "markdown"
    json = "json"


_BY_EXTENSION = {
    ".json": Format.json,
    ".md": Format.markdown,
    ".markdown": Format.markdown,
    ".txt": Format.text,
    ".text": Format.text,
    ".log": Format.text,
}
_DEFAULT_NAMES = {
    Format.html: "report.html",
    Format.text: "report.txt",
    Format.markdown: "report.md",
    Format.json: "report.json",
}
_FAILED = 3
_STANDARD_OUTPUT = ("-", "/dev/stdout")

Paths = Annotated[
    list[str], typer.Argument(metavar="PATH...", help="Dump folders, logs, pastes or archives; - for standard input.")
]
Job = Annotated[str | None, typer.Option(metavar="ID", help="Which job, where the input holds several.")]
NoRedact = Annotated[bool, typer.Option("--no-redact", help="Leave secrets and user names in.")]
Anonymize = Annotated[bool, typer.Option("--anonymize", help="Also replace host names and addresses.")]


def report(
    paths: Paths,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write; its extension implies the format."),
    ] = None,
    format: Annotated[
        Format | None,
        typer.Option(
            metavar="html|text|markdown|json",
            help="html goes to report.html, the others to standard output, unless -o is given.",
        ),
    ] = None,
    job: Job = None,
    no_redact: NoRedact = False,
    anonymize: Anonymize = False,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="GOOD", help="A good run's dump folder or log: say what differs from it."),
    ] = None,
    fail_on: Annotated[
        str | None, typer.Option(metavar="OUTCOMES", help="Exit with 3 on these, of hang, crash, slow and unknown.")
    ] = None,
) -> None:
    """Say what went wrong and which rank is to blame, and write report.html."""
    from postmortem.api.diagnose import diagnose
    from postmortem.api.output import refuse_to_overwrite_evidence
    from postmortem.api.render import RedactedReport

    failing = _outcomes(fail_on)
    format = format or _BY_EXTENSION.get(os.path.splitext(output or "")[1].lower(), Format.html)
    file = _destination(output, format)
    if file and output:
        refuse_to_overwrite_evidence(file, [*paths, *(against or ())])
    if against:
        from postmortem.api.against import diagnose_against

        diagnosis = diagnose_against(paths, against, job)
    else:
        diagnosis = diagnose(paths, job)
    _put_out(RedactedReport(diagnosis, redact=not no_redact, anonymize=anonymize), file, format)
    if diagnosis.verdict.outcome in failing:
        raise typer.Exit(_FAILED)


def _outcomes(listed: str | None) -> list[str]:
    known = get_args(Outcome)
    named = [] if listed is None else [name.strip() for name in listed.split(",")]
    if wrong := [name for name in named if name not in known]:
        raise UsageError(f"{wrong[0]!r} is no outcome. --fail-on takes these, with commas between: {', '.join(known)}.")
    return named


def _put_out(result: "RedactedReport", file: str | None, format: Format) -> None:
    if file is None:
        print_report(result, format)
        return
    try:
        result.save(file, format.value)
    finally:
        print_report(result, Format.text)
    typer.echo(f"\nWrote {typer.format_filename(file)}", err=True)


def _destination(output: str | None, format: Format) -> str | None:
    """The file to write, or None for standard output."""
    if not output:
        return _DEFAULT_NAMES[format] if format is Format.html else None
    if output in _STANDARD_OUTPUT:
        return None
    return os.path.join(output, _DEFAULT_NAMES[format]) if os.path.isdir(output) or output.endswith("/") else output


def print_report(result: "RedactedReport", format: Format) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Text is for this terminal, whatever it can show; the other formats are UTF-8 wherever they go.
        sys.stdout.reconfigure(encoding=None if format is Format.text else "utf-8", errors="backslashreplace")
    with _verdict_saved_from_a_full_disk(result):
        if format is Format.text:
            result.show(sys.stdout)
        else:
            sys.stdout.write(result.render(format.value))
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
