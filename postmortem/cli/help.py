"""How options are declared, and what `--help` prints: plain text, the options in groups, and examples."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

_USAGE = {
    "collect": "(--pid-all | --pid PID... | --match REGEX | --core FILE... | --logs PATH...) [OPTIONS]",
    "report": "PATH... [OPTIONS]",
    "bundle": "PATH... -o FILE.zip [OPTIONS]",
    "explain": "[ID]",
    "dedup": "[FILE]",
    "run": "[OPTIONS] -- COMMAND...",
    "watch": "(--pid-all | --pid PID... | --match REGEX) [OPTIONS]",
    "doctor": "[OPTIONS]",
}
EXAMPLES = {
    "postmortem": {"collect --pid-all": "while the job hangs", "report dumps/": "who is to blame, and why"},
    "collect": {
        "collect --pid-all": "the job on this host",
        "collect --pid-all --slurm 4312": "on every node of a Slurm job",
        "collect --logs job.log": "after it has died",
    },
    "report": {
        "report dumps/ job.log": "the verdict, and report.html",
        "report bad.log --against good.log": "and what differs from a good run",
        "report dumps/ --fail-on hang,crash": "for a script",
    },
    "bundle": {"bundle dumps/ -o hang.zip": "to attach to an issue"},
    "explain": {"explain port-in-use": "one failure", "explain": "the list"},
    "dedup": {"dedup gdb.txt": "each distinct stack once"},
    "run": {"run --stall 600 --kill -- torchrun train.py": "report and end it after 10 still minutes"},
    "watch": {"watch --pid-all --stall 600": "a job that already runs"},
    "doctor": {"doctor": "this host", "doctor --hosts a,b": "others"},
}


class _Option(click.Option):
    def __init__(self, *arguments: Any, panel: str = "", **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.panel = panel


class _Argument(click.Argument):
    def __init__(self, *arguments: Any, text: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.help = text


def option(name: str, metavar: str | None, text: str, *other_names: str, **settings: Any) -> Decorator:
    """Without a `metavar` it is a flag. Beside click's `settings`, `panel` names its group in the help."""
    kind = {"is_flag": True} if metavar is None else {"metavar": metavar}
    return click.option(name, *other_names, cls=_Option, help=text, **kind, **settings)


def argument(name: str, metavar: str, text: str, **settings: Any) -> Decorator:
    return click.argument(name, cls=_Argument, metavar=metavar, text=text, **settings)


class Command(click.Command):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [_USAGE[str(self.name)]]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        _write_help(self, ctx, formatter, {})


class CommandGroup(click.Group):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["COMMAND [OPTIONS]"]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        commands = [(name, command.help or "") for name, command in self.commands.items()]
        _write_help(self, ctx, formatter, {"Commands": commands})


def _write_help(command: Any, ctx: Any, formatter: Any, first: dict[str, list[tuple[str, str]]]) -> None:
    command.format_usage(ctx, formatter)
    formatter.write_paragraph()
    formatter.write_text(command.help)
    sections = defaultdict(list, first)
    for parameter in command.get_params(ctx):
        panel = getattr(parameter, "panel", None)
        is_argument = parameter.param_type_name == "argument"
        sections["Arguments" if is_argument else panel or "Options"].append(_row(parameter, is_argument))
    for title, rows in sections.items():
        with formatter.section(title):
            formatter.write_dl(rows)
    with formatter.section("Examples"):
        for line, purpose in EXAMPLES[command.name if ctx.parent else "postmortem"].items():
            formatter.write(f"  postmortem {line}  # {purpose}\n")


def _row(parameter: Any, is_argument: bool) -> tuple[str, str]:
    if is_argument:
        return parameter.metavar.strip("[]- "), parameter.help
    names, default = ", ".join(sorted(parameter.opts, key=len)), parameter.default
    if parameter.is_flag:
        return names, parameter.help
    shown = f"{default:g}" if isinstance(default, float) else default if isinstance(default, str | int) else None
    return f"{names} {parameter.metavar}", parameter.help + (f" Default: {shown}." if shown else "")
