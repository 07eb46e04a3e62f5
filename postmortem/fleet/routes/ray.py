"""The nodes of a Ray cluster, through the user's own Ray."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from importlib import resources
from typing import IO, Any

from postmortem.fleet.errors import FleetError
from postmortem.fleet.routes.route import HostFailure, Route, Target
from postmortem.fleet.targets import Targets

_SECONDS_TO_CONNECT = 60
_SECONDS_TO_LEAVE = 10
_HAS_RAY = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('ray'))"
_REMEDY = "Run this on a node of the cluster, as the job's user, or pass the head's address: --ray HOST:6379."
_ENDED_ON_PURPOSE = (1, 4)
"""Of `NodeDeathInfo.Reason`: an expected termination, and the drain of an idle node."""
_DEAD = HostFailure("Ray lists the node as dead", "If the host is up, reach it with --hosts.")


def plan(pod: Targets, script: str) -> Route:
    program = resources.files(__package__).joinpath("ray_bridge.py").read_text("utf-8")
    with contextlib.ExitStack() as cleanup:
        path = os.path.join(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="postmortem-")), "ray")
        command = [_python_with_ray(), "-c", program, "bridge", str(pod.ray), path, script]
        nodes = _start_bridge(command, cleanup, pod.connect_timeout or _SECONDS_TO_CONNECT)
        relay = [sys.executable, "-I", "-S", "-c", program, "relay", path]
        targets = [
            Target(name, [*relay, node["NodeID"]], failure=None if node["Alive"] else _DEAD)
            for name, node in _by_name(nodes).items()
        ]
        return Route(
            tool="Ray",
            targets=targets,
            client_bytes=12 << 20,
            connect_seconds=_SECONDS_TO_CONNECT,
            close=cleanup.pop_all().close,
        )


def _python_with_ray() -> str:
    """A cluster admits only its own versions of Ray and Python, so the one beside the `ray` command comes first."""
    command = shutil.which("ray")
    beside = shutil.which("python3", path=os.path.dirname(os.path.realpath(command))) if command else None
    for python in filter(None, (beside, sys.executable, shutil.which("python3"))):
        if subprocess.run([python, "-c", _HAS_RAY], capture_output=True).returncode == 0:
            return python
    raise FleetError("ray is not on PATH. Activate the job's environment, or reach the nodes with --hosts or --k8s.")


def _start_bridge(command: list[str], cleanup: contextlib.ExitStack, seconds: float) -> list[dict[str, Any]]:
    errors = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    reader = cleanup.enter_context(ThreadPoolExecutor(1))
    pipe = subprocess.PIPE
    bridge = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors, start_new_session=True)
    cleanup.callback(_end, bridge)
    assert bridge.stdout
    answer = reader.submit(bridge.stdout.readline)
    if not wait([answer], seconds).done:
        bridge.kill()
        raise FleetError(f"Cannot reach Ray: it gave no answer in {seconds:g} s. {_REMEDY}")
    if not answer.result():
        raise FleetError(f"Cannot reach Ray. It says:\n{_last_line(errors)}\n{_REMEDY}")
    return list(json.loads(answer.result()))


def _end(bridge: subprocess.Popen[bytes]) -> None:
    """Ray ends a driver's actors with it."""
    try:
        bridge.communicate(timeout=_SECONDS_TO_LEAVE)
    except subprocess.TimeoutExpired:
        bridge.kill()
        bridge.wait()


def _last_line(errors: IO[bytes]) -> str:
    errors.seek(0)
    return errors.read().decode(errors="replace").strip().rpartition("\n")[2][-1000:]


def _by_name(nodes: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """One for each host. A node that was shut down or scaled away on purpose is left out."""
    wanted = [node for node in nodes if node["Alive"] or node.get("DeathReason") not in _ENDED_ON_PURPOSE]
    by_host = {
        (node["NodeManagerHostname"], node["NodeManagerAddress"]): node for node in sorted(wanted, key=_is_alive)
    }
    counts = Counter(name for name, _ in by_host)
    return {name if counts[name] == 1 else address: node for (name, address), node in sorted(by_host.items())}


def _is_alive(node: dict[str, Any]) -> bool:
    return bool(node["Alive"])
