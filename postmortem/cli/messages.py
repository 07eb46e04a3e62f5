"""How `collect` and `doctor` speak, of one host or of many."""

import sys
from collections.abc import Iterable

import click

from postmortem.api.collect import Check
from postmortem.model.common import Gap


def printable(text: str) -> str:
    """Text from a job or a host stays text on a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def say(line: str) -> None:
    print(printable(line), file=sys.stderr)


def count(number: int, noun: str, plural: str = "s") -> str:
    return f"{number} {noun}{plural * (number != 1)}"


def describe_collected(processes: int, samples: int, files: int) -> str:
    parts = [f"{count(samples, 'sample')} of {count(processes, 'process', 'es')}"] if processes else []
    return " and ".join([*parts, count(files, "file")] if files else parts) or "what could be read"


def tell_gaps(gaps: Iterable[Gap]) -> None:
    for gap in gaps:
        say(f"Missing: {gap.what}: {gap.why}.")
        say(f"  {gap.remedy}")


def show_checks(checks: Iterable[Check]) -> None:
    for check in checks:
        mark = click.style("ok     ", fg="green") if check.ok else click.style("missing", fg="red")
        click.echo(f"{mark}  {printable(check.name)}: {printable(check.detail)}")
        if not check.ok:
            click.echo(f"         {printable(check.remedy)}")
