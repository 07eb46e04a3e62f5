"""`postmortem bundle`."""

from typing import Annotated

import typer

from postmortem.cli.report import Anonymize, Format, Job, NoRedact, Paths, print_report

_MOST_LISTED = 10


def bundle(
    paths: Paths,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE.zip", help="The file to write.")],
    job: Job = None,
    no_redact: NoRedact = False,
    anonymize: Anonymize = False,
    max_mb: Annotated[
        float, typer.Option(metavar="MB", min=0.1, max=4000, help="The most that the file may take.")
    ] = 25,
) -> None:
    """Pack the report and its redacted evidence into one file to attach to an issue."""
    from postmortem.api.bundle import bundle as pack

    packed = pack(paths, output, job=job, redact=not no_redact, anonymize=anonymize, max_bytes=int(max_mb * 1e6))
    print_report(packed.report, Format.text)
    files = f"{packed.files:,} file{'s' * (packed.files != 1)} of evidence"
    notes = [f"\nWrote {typer.format_filename(output)} ({packed.size / 1e6:.2f} MB): the report and {files}."]
    notes += [f"  {line}" for line in packed.left_out[:_MOST_LISTED]]
    if len(packed.left_out) > _MOST_LISTED:
        notes.append(f"  and {len(packed.left_out) - _MOST_LISTED:,} more; see contents.md in the bundle")
    if not packed.same_verdict:
        notes.append(
            "Warning: the evidence as packed gives another verdict than the original. The bundle's report.html has"
            " the original's. Keep your own files, in case the maintainer asks."
        )
    typer.echo("\n".join(notes), err=True)
