"""`postmortem doctor`."""

import click

from postmortem.api import collect as api
from postmortem.cli import hosts
from postmortem.cli.messages import show_checks


@click.command(cls=hosts.HostsCommand)
@hosts.with_host_options
def doctor(targets: hosts.Targets | None) -> None:
    """Say what `collect` could gather, on this host or on others, and what to install or run for the rest."""
    if targets:
        hosts.examine(targets)
    else:
        show_checks(api.doctor())
