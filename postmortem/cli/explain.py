"""`postmortem explain`."""

import click

from postmortem.api import explain as api
from postmortem.cli.help import Command, argument


@click.command(cls=Command)
@argument("name", "[ID]", "As a verdict's known_failure gives it. Without one, all are listed.", required=False)
def explain(name: str | None) -> None:
    """Say what a known failure means, and what to do about it."""
    click.echo(api.explain(name), nl=False)
