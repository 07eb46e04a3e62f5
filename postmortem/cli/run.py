"""`postmortem run`."""

from typing import Annotated

import typer

from postmortem.api.run import Settings, exit_as, run_command

# What follows the command's first word is the command's own, with or without `--`.
CONTEXT = {"allow_interspersed_args": False}

Output = Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The dump folder. Hosts may share one.")]
Stall = Annotated[float, typer.Option(metavar="S", help="Report after this many seconds without progress.")]
OnFailure = Annotated[
    str | None,
    typer.Option(
        metavar="COMMAND", help="A shell command to run after a report. It gets $POSTMORTEM_REPORT and _ACTION."
    ),
]
Native = Annotated[str, typer.Option(metavar="gdb|attach|none", help="Native stacks at a stall, as for `collect`.")]


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The launcher and its arguments.")],
    output: Output = Settings.output,
    stall: Stall = Settings.stall,
    kill: Annotated[bool, typer.Option("--kill", help="End a job that hangs, and exit with 124.")] = False,
    on_failure: OnFailure = None,
    native: Native = Settings.native,
    no_log: Annotated[
        bool, typer.Option("--no-log", help="Keep no log, and leave the job's output streams untouched.")
    ] = False,
) -> None:
    """Run a job, and write a report if it hangs or crashes. Exits as the job does."""
    settings = Settings(output, stall, kill, on_failure, native, keep_log=not no_log)
    exit_as(run_command(command, settings))
