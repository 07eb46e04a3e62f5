"""What all the tools that reach a host have in common."""

import json
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from postmortem.fleet.errors import FleetError

_SECONDS_TO_LIST = 120


class HostFailure(NamedTuple):
    """Why a host was not seen."""

    why: str
    remedy: str
    refused: bool = False


@dataclass(frozen=True)
class Target:
    name: str
    command: Sequence[str] = ()
    before: Sequence[str] = ()
    """A command that must succeed first."""
    failure: HostFailure | None = None
    """Why it is not worth trying."""
    slurm_job: str | None = None
    """The job to which the probe must keep."""


@dataclass(frozen=True, kw_only=True)
class Route:
    tool: str
    targets: Sequence[Target]
    client_bytes: int
    """The memory that one running copy of the tool takes here."""
    connect_seconds: float
    environment: Mapping[str, str] | None = None

    passing: str | None = None
    """A pattern of the tool's errors that may be gone on another try."""
    tries: int = 4
    starts_again: str | None = None
    """A pattern of the tool's notice that it has lost the host, and will run the script again."""
    set_up: str | None = None
    """A pattern of its notice that it has done what only one copy may do. The others wait for the first to print it."""

    to_trace: str = "Collect again with --sudo."
    in_container: bool = False
    close: Callable[[], None] = lambda: None
    """Ends what the planner has started for all hosts."""


def require(program: str, remedy: str) -> None:
    if not shutil.which(program):
        raise FleetError(f"{program} is not on PATH. {remedy}")


def through_a_shell(script: str) -> str:
    """The script as a command line for a login shell of any kind."""
    return f"sh -c '{script}'"


def ask(command: Sequence[str], failure: str, remedy: str, environment: Mapping[str, str] | None = None) -> str:
    """What a tool prints. It keeps our terminal, on which it may ask the user to log in."""
    try:
        done = subprocess.run(command, capture_output=True, env=environment, timeout=_SECONDS_TO_LIST)
    except subprocess.TimeoutExpired as error:
        raise FleetError(f"{failure}: {command[0]} gave no answer in {_SECONDS_TO_LIST} s. {remedy}") from error
    except OSError as error:
        raise FleetError(f"{failure}: {command[0]} could not be started: {error.strerror}.") from error
    if done.returncode:
        said = "\n".join(done.stderr.decode("utf-8", "replace").strip().splitlines()[-12:])[-2000:]
        raise FleetError(f"{failure}. {command[0]} says:\n{said or f'exit status {done.returncode}'}\n{remedy}")
    return done.stdout.decode("utf-8", "replace")


def ask_for_json(command: Sequence[str], failure: str, remedy: str) -> dict[str, Any]:
    try:
        answer = json.loads(ask(command, failure, remedy))
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        raise FleetError(f"{failure}: {command[0]} printed something other than a JSON object. {remedy}")
    return answer
