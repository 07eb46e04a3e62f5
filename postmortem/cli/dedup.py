"""`postmortem dedup`."""

import re
import sys
from typing import Annotated

import typer

from postmortem.api import dedup as api
from postmortem.model.errors import PostmortemError, UsageError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def dedup(
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="The dump. Standard input by default.")] = None,
    input_file: Annotated[str | None, typer.Option("--input", metavar="FILE", help="The same as FILE.")] = None,
) -> None:
    """Group the threads that share a stack, as pytorch/xla's stack_trace_parse.py does."""
    if file is not None and input_file is not None:
        raise UsageError("FILE and --input are the same thing. Give one of them.")
    path = input_file if file is None else file
    if path is None and sys.stdin and sys.stdin.isatty():
        typer.echo("postmortem: reading stacks from standard input; end them with Ctrl-D.", err=True)
    stacks, gaps = api.dedup("-" if path is None else path)
    for gap in gaps:
        typer.echo(_as_text(f"postmortem: {api.describe(gap)}"), err=True)
    if not stacks:
        typer.echo("postmortem: found no stacks. Give the output of gdb's `thread apply all bt`.", err=True)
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
