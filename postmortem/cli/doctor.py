"""`postmortem doctor`."""

from postmortem.api import collect as api
from postmortem.cli import hosts
from postmortem.cli.telling import show_checks


@hosts.with_host_options
def doctor(pod: hosts.Pod | None = None) -> None:
    """Say what `collect` could gather, on this host or on others, and what to install or run for the rest."""
    if pod:
        hosts.examine(pod)
    else:
        show_checks(api.doctor())
