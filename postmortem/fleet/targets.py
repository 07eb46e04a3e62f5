"""Which hosts a caller means, how they are to be reached, and what the caller hears meanwhile."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from postmortem.fleet.errors import WrongCall


@dataclass(frozen=True, kw_only=True)
class Targets:
    """Each field is the flag of the same name. One of the first six says where the hosts come from."""

    hosts: Sequence[str] = ()
    hostfile: str | None = None
    slurm: str | None = None
    tpu: str | None = None
    k8s: str | None = None
    ray: str | None = None

    only: Sequence[str] = ()
    ssh: str | None = None
    zone: str | None = None
    project: str | None = None
    namespace: str | None = None
    container: str | None = None
    k8s_debug: str | None = None
    tool_flag: Sequence[str] = ()

    sudo: bool = False
    parallel: int | None = None
    connect_timeout: float | None = None
    py_spy: Sequence[str] = ()
    remote_python: str | None = None


@dataclass(frozen=True)
class FleetProgress:
    total: int
    done: int
    """Those that failed too."""
    stages: dict[str, int]
    """How many of the others are at each stage."""
    failures: list[tuple[str, str]]
    """A host and its reason, oldest first."""


OnProgress = Callable[[FleetProgress], None]

_WAYS = ("hosts", "hostfile", "slurm", "tpu", "k8s", "ray")
_ONLY_WITH = {
    "ssh": ("hosts", "hostfile"),
    "zone": ("tpu",),
    "project": ("tpu",),
    "namespace": ("k8s",),
    "container": ("k8s",),
    "k8s_debug": ("k8s",),
    "tool_flag": ("slurm", "tpu", "k8s"),
}


def way_of(pod: Targets) -> str:
    """The field that gives the hosts. Raises `WrongCall` for options that do not go together."""
    ways = [way for way in _WAYS if _is_given(pod, way)]
    if len(ways) != 1:
        raise WrongCall(f"Say which hosts with exactly one of {_flags(_WAYS)}.")
    if not getattr(pod, ways[0]):
        raise WrongCall(f"{_flags(ways)} is empty.")
    for option, fitting in _ONLY_WITH.items():
        if _is_given(pod, option) and ways[0] not in fitting:
            raise WrongCall(f"{_flags([option])} goes only with {_flags(fitting)}.")
    if pod.parallel is not None and pod.parallel < 1:
        raise WrongCall("--parallel is 1 or more.")
    if pod.connect_timeout is not None and not 0 < pod.connect_timeout < math.inf:
        raise WrongCall("--connect-timeout is a number of seconds, above 0.")
    for name in ("hosts", "only", "tool_flag", "py_spy"):
        if isinstance(getattr(pod, name), str):
            raise WrongCall(f"Pod.{name} is a list of strings, not a string.")
    return ways[0]


def _is_given(pod: Targets, name: str) -> bool:
    return getattr(pod, name) not in (None, (), [])


def _flags(names: Sequence[str]) -> str:
    flags = [f"--{name.replace('_', '-')}" for name in names]
    return " or ".join(filter(None, (", ".join(flags[:-1]), flags[-1])))
