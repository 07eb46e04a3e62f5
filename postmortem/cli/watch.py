"""`postmortem watch`."""

import sys
from collections.abc import Sequence

import click

from postmortem.api.run import Settings
from postmortem.api.watch import watch_job
from postmortem.cli.collect import ListsCommand
from postmortem.cli.help import option
from postmortem.cli.run import kill_option, native_option, on_failure_option, output_option, stall_option


@click.command(cls=ListsCommand)
@option("--pid-all", None, "Every process of a training job on this host.")
@option("--pid", "PID...", "These processes and their children.", type=int, multiple=True)
@option("--match", "REGEX", "The processes whose command line matches, and their children.")
@output_option
@stall_option
@kill_option
@on_failure_option
@native_option
@option("--logs", "PATH...", "The job's logs, if its output goes to no file.", multiple=True)
def watch(
    pid_all: bool,
    pid: Sequence[int],
    match: str | None,
    output: str,
    stall: float,
    kill: bool,
    on_failure: str | None,
    native: str,
    logs: Sequence[str],
) -> None:
    """Watch a job that is already running until it ends, and write a report if it hangs or crashes."""
    settings = Settings(output, stall, kill, on_failure, native, logs=list(logs))
    sys.exit(watch_job(settings, pid_all=pid_all, pids=list(pid), match=match))
