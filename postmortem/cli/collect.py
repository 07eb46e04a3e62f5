"""`postmortem collect`."""

import contextlib
import shlex
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import click

from postmortem.api.collect import OnProgress, Options, collect_here
from postmortem.cli import hosts
from postmortem.cli.help import option
from postmortem.cli.messages import describe_collected, say, tell_gaps

_LISTS = ("--pid", "--core", "--logs")
_choice = partial(option, panel="What to collect")
_how = partial(option, panel="How")
_extra = partial(option, panel="What makes the job do something")


class ListsCommand(hosts.HostsCommand):
    """Lets `--pid 1 2` stand for `--pid 1 --pid 2`, so that a glob or `$(pgrep ...)` may follow an option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled: list[str] = []
        option = None
        for word in args:
            if word.startswith("-"):
                option = next((name for name in _LISTS if word.partition("=")[0] == name), None)
            elif option and spelled[-1] != option:
                spelled.append(option)
            spelled.append(word)
        return super().parse_args(ctx, spelled)


@click.command(cls=ListsCommand)
@_choice("--pid-all", None, "Every process of a training job, with its launcher and children.")
@_choice("--pid", "PID...", "These processes and their children.", type=int, multiple=True)
@_choice("--match", "REGEX", "The processes whose command line matches, and their children.")
@_choice("--core", "FILE...", "Core files of a job that has died.", multiple=True)
@_choice("--logs", "PATH...", "Log files or folders, to be copied less their secrets.", multiple=True)
@option("--output", "DIR", "The dump folder.", "-o", default=Options.output)
@_how(
    "--native",
    "gdb|attach|none",
    "Native stacks. `none` pauses nothing; `attach` may disturb the job.",
    default=Options.native,
)
@_how("--samples", "N", "Exactly this many. By default, 3, and more while the job moves.", type=int)
@_how("--interval", "S", "Seconds between samples. By default 1, less while the job moves.", type=float)
@_how("--timeout", "S", "Stop after this long, and keep what there is.", type=float, default=Options.timeout)
@_how("--no-output-tail", None, "Do not copy the last lines of the files that the ranks print to.")
@_extra("--nccl-ras", None, "Ask NCCL RAS for its status. This has crashed jobs.")
@_extra("--dump-pipe", None, "Ask for Flight Recorder dumps through NCCL's pipe.")
@hosts.with_host_options
def collect(
    pid_all: bool,
    pid: Sequence[int],
    match: str | None,
    core: Sequence[str],
    logs: Sequence[str],
    output: str,
    native: str,
    samples: int | None,
    interval: float | None,
    timeout: float,
    no_output_tail: bool,
    nccl_ras: bool,
    dump_pipe: bool,
    targets: hosts.Targets | None,
) -> None:
    """Take the stacks and state of a job into a dump folder. The job runs on."""
    options = Options(
        output=output,
        pid_all=pid_all or bool(targets and targets.ray and not (pid or match or core or logs)),
        pids=list(pid),
        match=match,
        cores=list(core),
        logs=list(logs),
        native=native,
        samples=samples,
        interval=interval,
        timeout=timeout,
        output_tail=not no_output_tail,
        nccl_ras=nccl_ras,
        dump_pipe=dump_pipe,
    )
    if targets:
        hosts.collect_from(targets, options)
        return
    with _progress_bar() as on_progress:
        collected = collect_here(options, on_progress)
    tell_gaps(collected.gaps)
    say(f"Wrote {describe_collected(collected.processes, collected.samples, collected.files)} to {collected.folder}")
    say(f"Next: postmortem report {shlex.quote(output)}")


@contextlib.contextmanager
def _progress_bar() -> Iterator[OnProgress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    # rich takes a tenth of a second to import.
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = (SpinnerColumn(finished_text="-"), label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("looking for the job", total=None)
        yield lambda stage, done, total: bar.update(task, description=stage, completed=done, total=total)
