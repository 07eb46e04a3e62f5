"""`postmortem run`."""

from collections.abc import Sequence

import click

from postmortem.api.run import Settings, exit_as, run_command
from postmortem.cli.help import Command, argument, option

output_option = option("--output", "DIR", "The dump folder. Hosts may share one.", "-o", default=Settings.output)
stall_option = option(
    "--stall", "S", "Report after this many seconds without progress.", type=float, default=Settings.stall
)
kill_option = option("--kill", None, "End a job that hangs, and exit with 124.")
on_failure_option = option(
    "--on-failure", "COMMAND", "A shell command to run after a report. It gets $POSTMORTEM_REPORT and _ACTION."
)
native_option = option(
    "--native", "gdb|attach|none", "Native stacks at a stall, as for `collect`.", default=Settings.native
)


# What follows the command's first word is the command's own, with or without `--`.
@click.command(cls=Command, context_settings={"allow_interspersed_args": False})
@argument("command", "-- COMMAND...", "The launcher and its arguments.", nargs=-1, required=True)
@output_option
@stall_option
@kill_option
@on_failure_option
@native_option
@option("--no-log", None, "Keep no log, and leave the job's output streams untouched.")
def run(
    command: Sequence[str], output: str, stall: float, kill: bool, on_failure: str | None, native: str, no_log: bool
) -> None:
    """Run a job, and write a report if it hangs or crashes. Exits as the job does."""
    settings = Settings(output, stall, kill, on_failure, native, keep_log=not no_log)
    exit_as(run_command(list(command), settings))
