"""The `postmortem` command."""

import gc
import importlib
import os
import sys

import click

from postmortem.cli.help import CommandGroup, option
from postmortem.model.errors import PostmortemError

# Each is a command in the module of the same name.
COMMANDS = ("collect", "report", "bundle", "explain", "dedup", "run", "watch", "doctor")


def _build(wanted: str | None) -> click.Group:
    """With just the command that is called, so that no other's imports slow it."""
    names = [wanted] if wanted in COMMANDS else COMMANDS
    commands = [getattr(importlib.import_module(f"postmortem.cli.{name}"), str(name)) for name in names]
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    group: click.Group = click.group(cls=CommandGroup, commands=commands, context_settings=settings)(_options)
    return group


def _show_version(context: click.Context, parameter: click.Parameter, asked: bool) -> None:
    if asked:
        from postmortem.api import VERSION

        click.echo(f"postmortem {VERSION}")
        context.exit()


@option("--version", None, "Show the version.", callback=_show_version, is_eager=True, expose_value=False)
def _options() -> None:
    """Find out why a distributed training job hangs or has crashed, and which rank is to blame."""


def main() -> None:
    wanted = sys.argv[1] if len(sys.argv) > 1 else None
    if wanted == "report":
        gc.disable()  # It frees next to nothing in a report's short life, and would take a fifth of a small one's time.
    elif wanted == "collect":
        gc.set_threshold(50_000)
    try:
        _build(wanted)(prog_name="postmortem")
    except PostmortemError as error:
        from postmortem.cli.messages import say

        for line in f"postmortem: {error}".split("\n"):
            say(line)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        # The reader has all that it wanted. Without this, Python complains again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        gc.freeze()  # Or Python searches all objects for cycles as it exits.
