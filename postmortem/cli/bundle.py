"""`postmortem bundle`."""

import math
from collections.abc import Sequence

import click

from postmortem.cli.help import Command, option
from postmortem.cli.report import anonymize_option, job_option, no_redact_option, paths_argument, print_report
from postmortem.model.errors import UsageError

_MOST_LISTED = 10


@click.command(cls=Command)
@paths_argument
@option("--output", "FILE.zip", "The file to write.", "-o", required=True)
@job_option
@no_redact_option
@anonymize_option
@option("--max-mb", "MB", "The most that the file may take.", type=click.FloatRange(0.1, 4000), default=25)
def bundle(paths: Sequence[str], output: str, job: str | None, no_redact: bool, anonymize: bool, max_mb: float) -> None:
    """Pack the report and its redacted evidence into one file to attach to an issue."""
    from postmortem.api.bundle import bundle as pack

    if math.isnan(max_mb):
        raise UsageError("--max-mb is a number of megabytes.")
    packed = pack(paths, output, job=job, redact=not no_redact, anonymize=anonymize, max_bytes=int(max_mb * 1e6))
    print_report(packed.report, "text")
    files = f"{packed.files:,} file{'s' * (packed.files != 1)} of evidence"
    notes = [f"\nWrote {click.format_filename(output)} ({packed.size / 1e6:.2f} MB): the report and {files}."]
    notes += [f"  {line}" for line in packed.left_out[:_MOST_LISTED]]
    if len(packed.left_out) > _MOST_LISTED:
        notes.append(f"  and {len(packed.left_out) - _MOST_LISTED:,} more; see contents.md in the bundle")
    if not packed.same_verdict:
        notes.append(
            "Warning: the evidence as packed gives another verdict than the original. The bundle's report.html has"
            " the original's. Keep your own files, in case the maintainer asks."
        )
    click.echo("\n".join(notes), err=True)
