"""Real jobs whose waits are for results: on Ray, and on asyncio."""

import pytest

import postmortem
from tests.probe.helpers import Dump
from tests.support import awaiting
from tests.support.capture import report_on
from tests.support.citations import unfounded

SLOW = pytest.mark.slow
IN_CI = ("dead_task", "lock_order", "silent_server")
OTHER_PYTHONS = ("python3.10", "python3.12", "python3.13", "python3.14")


def check(dumps, name, answer):
    report = report_on(dumps)
    assert awaiting.mistakes(report, name, answer) == [], report["verdict"]
    assert not unfounded(postmortem.diagnose(dumps).verdict.evidence, dumps.parent)
    return report


@pytest.mark.parametrize(
    ("name", "runtime"),
    [
        *(pytest.param(name, "ray", marks=SLOW) for name in awaiting.ON_RAY),
        *(pytest.param(name, "ray2.44", marks=SLOW) for name in ("cycle", "awaits", "stuck_task", "no_free_cpu")),
    ],
)
def test_on_ray(sandbox, name, runtime):
    dumps = awaiting.ray_dump(sandbox, name, runtime)

    check(dumps, name, awaiting.ON_RAY[name])
    dump = Dump(dumps)
    commands = [dump.json(f"pid-{pid}/process.json")["command"] for pid in dump.statuses]
    assert all(each.startswith("ray::") or "/ray_jobs/" in each for each in commands), commands
    assert not [each for each in commands if each.startswith(("ray::IDLE", "ray::DashboardAgent"))]
    assert not set(sandbox.thread_states().values()) & set("Tt")


@pytest.mark.parametrize(
    ("name", "python"),
    [
        *(pytest.param(name, ["torch"], marks=() if name in IN_CI else SLOW) for name in awaiting.ON_ASYNCIO),
        *(pytest.param(name, [runtime], marks=SLOW) for name in awaiting.ON_ASYNCIO for runtime in OTHER_PYTHONS),
        *(pytest.param(name, ["ray", "uvloop"], marks=SLOW) for name in awaiting.ON_ASYNCIO),
    ],
    ids=lambda value: value if isinstance(value, str) else value[-1],
)
def test_on_asyncio(sandbox, name, python):
    report = check(awaiting.asyncio_dump(sandbox, name, *python), name, awaiting.ON_ASYNCIO[name])

    tasks = [group for group in report["stack_groups"] if group["tasks"]]
    assert any(frame["function"] == "main" for group in tasks for frame in group["frames"])
    if name == "unset_event":
        assert [group["count"] for group in tasks if "rollouts" in str(group["frames"])] == [40]
