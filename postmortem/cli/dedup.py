"""`postmortem dedup`."""

import re
import sys

import click

from postmortem.api import dedup as api
from postmortem.cli.help import Command, argument, option
from postmortem.model.errors import PostmortemError, UsageError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@click.command(cls=Command)
@argument("file", "[FILE]", "The dump. Standard input by default.", required=False)
@option("--input", "FILE", "The same as FILE.", "input_file")
def dedup(file: str | None, input_file: str | None) -> None:
    """Group the threads that share a stack, as pytorch/xla's stack_trace_parse.py does."""
    if file is not None and input_file is not None:
        raise UsageError("FILE and --input are the same thing. Give one of them.")
    path = input_file if file is None else file
    if path is None and sys.stdin and sys.stdin.isatty():
        click.echo("postmortem: reading stacks from standard input; end them with Ctrl-D.", err=True)
    stacks, gaps = api.dedup("-" if path is None else path)
    for gap in gaps:
        click.echo(_as_text(f"postmortem: {api.describe(gap)}"), err=True)
    if not stacks:
        click.echo("postmortem: found no stacks. Give the output of gdb's `thread apply all bt`.", err=True)
    _write(_as_text("".join(f"{stack}\n" for stack in stacks)))


def _as_text(text: str) -> str:
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def _write(text: str) -> None:
    """Past the buffer, so that a full disk shows here and not once more at exit."""
    try:
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(text.encode())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PostmortemError(f"Cannot write the output: {error.strerror}. Send it somewhere else.") from None
