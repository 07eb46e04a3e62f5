"""The flags that name other hosts, which `collect` and `doctor` share, and what the two do when given them."""

import functools
import shlex
import signal
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from msgspec import structs

from postmortem.api.collect import Check, Options
from postmortem.api.fleet import Host, Targets, collect_pod, examine_pod, fold
from postmortem.cli.help import Command, option
from postmortem.cli.hosts_display import live_display
from postmortem.cli.messages import count, describe_collected, say, show_checks, tell_gaps
from postmortem.model.common import Gap
from postmortem.model.errors import PostmortemError

__all__ = ["HostsCommand", "Targets", "collect_from", "examine", "with_host_options"]

_WHICH, _HOW = "Other hosts", "How to reach them"
_MOST_GAPS_TOLD = 10
# A field of `Targets`, its type, its panel in the help, its value's name, and its help.
_FLAGS: tuple[tuple[str, Any, str, str | None, str], ...] = (
    ("hosts", list, _WHICH, "A,B", "These hosts, through ssh. Ranges such as node[01-16] work."),
    ("hostfile", str, _WHICH, "FILE", "The hosts in this file, one a line, through ssh."),
    ("slurm", str, _WHICH, "JOBID", "The nodes of this Slurm job, through srun. No other job is touched."),
    ("tpu", str, _WHICH, "NAME", "The workers of this Cloud TPU, through gcloud."),
    ("k8s", str, _WHICH, "SELECTOR", "The pods with these labels, through kubectl."),
    ("ray", str, _WHICH, "[ADDRESS]", "The nodes of this Ray cluster, or of the one that runs here, through Ray."),
    ("only", list, _WHICH, "A,B", "Of those hosts, only these: the ones that an earlier run missed."),
    ("ssh", str, _HOW, "COMMAND", "The ssh command with its options, as rsync's -e takes it."),
    ("zone", str, _HOW, "ZONE", "The TPU's zone."),
    ("project", str, _HOW, "PROJECT", "The TPU's project."),
    ("namespace", str, _HOW, "NAME", "The pods' namespace."),
    ("container", str, _HOW, "NAME", "The pods' container. By default, the one with an accelerator."),
    ("k8s_debug", str, _HOW, "IMAGE", "Add a container that may trace to each pod, of an image with Python."),
    ("tool_flag", list, _HOW, "FLAG", "One more flag for srun, gcloud's ssh or kubectl. Repeat it for several."),
    ("sudo", bool, _HOW, None, "Run as root on the hosts. sudo must need no password."),
    ("parallel", int, _HOW, "N", "Most hosts connected at once. By default, as many as memory allows."),
    ("connect_timeout", float, _HOW, "S", "Give up on a host that has not answered after this long."),
    ("py_spy", list, _HOW, "FILE", "A py-spy binary to bring to hosts of its architecture that have none."),
    ("remote_python", str, _HOW, "PATH", "The hosts' Python, 3.8 or newer, where it is not found."),
)


class HostsCommand(Command):
    """Lets `--ray` stand without an address."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        pairs = zip_longest(args, args[1:], fillvalue="-")
        words = ["--ray=auto" if word == "--ray" and after.startswith("-") else word for word, after in pairs]
        return super().parse_args(ctx, words)


def with_host_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the host flags. The command gets them as `targets`, which is None where none is given."""

    @functools.wraps(command)
    def with_targets(**values: Any) -> None:
        flags = {name: values.pop(name) for name, *_ in _FLAGS}
        given = {name: value for name, value in flags.items() if value not in (None, ()) and value is not False}
        given.update({name: list(value) for name, value in given.items() if isinstance(value, tuple)})
        command(**values, targets=Targets(**given) if given else None)

    decorated: Callable[..., None] = with_targets
    for name, kind, panel, metavar, text in reversed(_FLAGS):
        settings = {"multiple": True} if kind is list else {"type": kind}
        decorated = option(f"--{name.replace('_', '-')}", metavar, text, panel=panel, **settings)(decorated)
    return decorated


def collect_from(targets: Targets, options: Options) -> None:
    _end_as_on_ctrl_c()
    try:
        with live_display() as on_progress:
            collected = collect_pod(targets, options, on_progress)
    except KeyboardInterrupt:
        say(f"Interrupted. The job runs on, and all that the hosts had sent is in {options.output}")
        raise
    hosts = collected.hosts
    _tell_briefly(_alike_gaps(hosts))
    _tell_briefly(_alike_failures(hosts))
    fruitful = [host for host in hosts if host.processes or host.files]
    failed = [host.name for host in hosts if host.failure]
    if not fruitful:
        reached = len(hosts) - len(failed)
        raise PostmortemError(
            f"Nothing was found on the {count(reached, 'host')} that answered." if reached else "No host was reached."
        )
    processes, files = sum(host.processes for host in hosts), sum(host.files for host in hosts)
    taken = describe_collected(processes, max(host.samples for host in hosts), files)
    say(f"Wrote {taken} from {len(fruitful)} of {count(len(hosts), 'host')} to {options.output}")
    if collected.parallel < len(hosts) and processes:
        say(f"The hosts were sampled {collected.parallel} at a time. For a job that still moves, raise --parallel.")
    if failed:
        say(f"To add what is missing, run this again with: --only {shlex.quote(fold(failed))}")
    say(f"Next: postmortem report {shlex.quote(options.output)}")


def examine(targets: Targets) -> None:
    _end_as_on_ctrl_c()
    with live_display() as on_progress:
        hosts = examine_pod(targets, on_progress).hosts
    show_checks(_alike_checks(hosts))
    show_checks(Check(gap.what, False, gap.why, gap.remedy) for gap in _alike_failures(hosts))
    if all(host.failure for host in hosts):
        raise PostmortemError("No host was reached.")


def _end_as_on_ctrl_c() -> None:
    """The tools have sessions of their own, so only we can end them."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def _tell_briefly(gaps: list[Gap]) -> None:
    tell_gaps(gaps[:_MOST_GAPS_TOLD])
    if gaps[_MOST_GAPS_TOLD:]:
        say(f"Missing: {len(gaps) - _MOST_GAPS_TOLD} more, which the report lists.")


def _alike_failures(hosts: Iterable[Host]) -> list[Gap]:
    """Hosts whose reasons differ only in their own names are told together."""
    groups: dict[tuple[str, str], list[Host]] = {}
    for host in hosts:
        if host.failure:
            groups.setdefault((host.failure.why.replace(host.name, ""), host.failure.remedy), []).append(host)
    return [
        structs.replace(
            group[0].failure, what=f"{'Hosts' if group[1:] else 'Host'} {fold(host.name for host in group)}"
        )
        for group in groups.values()
        if group[0].failure
    ]


def _alike_gaps(hosts: Iterable[Host]) -> list[Gap]:
    groups: dict[tuple[str, str], dict[str, Gap]] = {}
    for host in hosts:
        for gap in host.gaps:
            groups.setdefault((gap.why, gap.remedy), {}).setdefault(host.name, gap)
    told = []
    for group in groups.values():
        (_, first), *others = group.items()
        likewise = f", and likewise on {fold(name for name, _ in others)}" if others else ""
        told.append(structs.replace(first, what=first.what + likewise))
    return told


def _alike_checks(hosts: Iterable[Host]) -> list[Check]:
    """A check that passes is told once, with the first host's detail; one that fails, once for each remedy."""
    groups: dict[str, dict[tuple[bool, str], list[tuple[str, Check]]]] = {}
    for host in hosts:
        for check in host.checks:
            groups.setdefault(check.name, {}).setdefault((check.ok, check.remedy), []).append((host.name, check))
    told = []
    for group in (group for of_a_name in groups.values() for group in of_a_name.values()):
        first_host, first = group[0]
        example = "" if all(check.detail == first.detail for _, check in group) else f" (on {first_host})"
        names = fold(name for name, _ in group)
        told.append(replace(first, name=f"{first.name} on {names}", detail=first.detail + example))
    return told
