"""`postmortem watch`."""

from typing import Annotated

import typer

from postmortem.api.run import Settings
from postmortem.api.watch import watch_job
from postmortem.cli.collect import ListsCommand
from postmortem.cli.run import Native, OnFailure, Output, Stall

COMMAND = ListsCommand


def watch(
    pid_all: Annotated[bool, typer.Option("--pid-all", help="Every process of a training job on this host.")] = False,
    pid: Annotated[list[int] | None, typer.Option(metavar="PID...", help="These processes and their children.")] = None,
    match: Annotated[
        str | None, typer.Option(metavar="REGEX", help="The processes whose command line matches, and their children.")
    ] = None,
    output: Output = Settings.output,
    stall: Stall = Settings.stall,
    kill: Annotated[bool, typer.Option("--kill", help="End a job that hangs, and exit with 124.")] = False,
    on_failure: OnFailure = None,
    native: Native = Settings.native,
    logs: Annotated[
        list[str] | None, typer.Option(metavar="PATH...", help="The job's logs, if its output goes to no file.")
    ] = None,
) -> None:
    """Watch a job that is already running until it ends, and write a report if it hangs or crashes."""
    settings = Settings(output, stall, kill, on_failure, native, logs=logs or [])
    raise typer.Exit(watch_job(settings, pid_all=pid_all, pids=pid or [], match=match))
