"""The `postmortem` command."""

import gc
import importlib
import os
import sys

import typer

from postmortem.cli.help import Command, CommandGroup
from postmortem.model.errors import PostmortemError

# Each is a function in the module of the same name.
COMMANDS = ("collect", "report", "bundle", "explain", "dedup", "run", "watch", "doctor")


def _build(wanted: str | None) -> typer.Typer:
    """The application, with just the command that is called, so that no other's imports slow it."""
    app = typer.Typer(
        cls=CommandGroup,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_options)
    for name in [wanted] if wanted in COMMANDS else COMMANDS:
        module = importlib.import_module(f"postmortem.cli.{name}")
        app.command(name, context_settings=getattr(module, "CONTEXT", None), cls=getattr(module, "COMMAND", Command))(
            getattr(module, str(name))
        )
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from postmortem.api import VERSION

        typer.echo(f"postmortem {VERSION}")
        raise typer.Exit


def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, is_eager=True, help="Show the version."),
) -> None:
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
