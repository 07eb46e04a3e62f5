"""`postmortem doctor`."""

from collections.abc import Iterable

import typer

from postmortem.api import collect as api


def doctor() -> None:
    """Say what `collect` could gather on this host, and what to install or run for the rest."""
    _show(api.doctor())


def _show(checks: Iterable[api.Check]) -> None:
    for check in checks:
        mark = typer.style("ok     ", fg="green") if check.ok else typer.style("missing", fg="red")
        typer.echo(f"{mark}  {check.name}: {check.detail}")
        if not check.ok:
            typer.echo(f"         {check.remedy}")
