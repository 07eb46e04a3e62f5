"""`postmortem collect`."""

import contextlib
import shlex
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from postmortem.api.collect import OnProgress, Options, collect_here
from postmortem.cli import hosts
from postmortem.cli.messages import describe_collected, say, tell_gaps

_LISTS = ("--pid", "--core", "--logs")
_CHOICE, _SAMPLING, _EXTRA = "What to collect", "How", "What makes the job do something"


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


COMMAND = ListsCommand


def _option(panel: str, text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


@hosts.with_host_options
def collect(
    pid_all: Annotated[
        bool, _option(_CHOICE, "Every process of a training job, with its launcher and children.", "--pid-all")
    ] = False,
    pid: Annotated[list[int] | None, _option(_CHOICE, "These processes and their children.", metavar="PID...")] = None,
    match: Annotated[
        str | None, _option(_CHOICE, "The processes whose command line matches, and their children.", metavar="REGEX")
    ] = None,
    core: Annotated[list[str] | None, _option(_CHOICE, "Core files of a job that has died.", metavar="FILE...")] = None,
    logs: Annotated[
        list[str] | None, _option(_CHOICE, "Log files or folders, to be copied less their secrets.", metavar="PATH...")
    ] = None,
    output: Annotated[str, typer.Option("--output", "-o", metavar="DIR", help="The dump folder.")] = Options.output,
    native: Annotated[
        str,
        _option(
            _SAMPLING, "Native stacks. `none` pauses nothing; `attach` may disturb the job.", metavar="gdb|attach|none"
        ),
    ] = Options.native,
    samples: Annotated[
        int | None, _option(_SAMPLING, "Exactly this many. By default, 3, and more while the job moves.", metavar="N")
    ] = None,
    interval: Annotated[
        float | None,
        _option(_SAMPLING, "Seconds between samples. By default 1, less while the job moves.", metavar="S"),
    ] = None,
    timeout: Annotated[
        float, _option(_SAMPLING, "Stop after this long, and keep what there is.", metavar="S")
    ] = Options.timeout,
    no_output_tail: Annotated[
        bool, _option(_SAMPLING, "Do not copy the last lines of the files that the ranks print to.", "--no-output-tail")
    ] = False,
    nccl_ras: Annotated[
        bool, _option(_EXTRA, "Ask NCCL RAS for its status. This has crashed jobs.", "--nccl-ras")
    ] = False,
    dump_pipe: Annotated[
        bool, _option(_EXTRA, "Ask for Flight Recorder dumps through NCCL's pipe.", "--dump-pipe")
    ] = False,
    targets: hosts.Targets | None = None,
) -> None:
    """Take the stacks and state of a job into a dump folder. The job runs on."""
    options = Options(
        output=output,
        pid_all=pid_all or bool(targets and targets.ray and not (pid or match or core or logs)),
        pids=pid or [],
        match=match,
        cores=core or [],
        logs=logs or [],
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
