"""The command of the container in docs/recipes/job.yaml."""

import signal
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import POSTMORTEM, ROOT
from tests.support.sandbox import SAFE_ENVIRONMENT

JOB = yaml.safe_load((ROOT / "docs" / "recipes" / "job.yaml").read_text())["spec"]
[CONTAINER] = JOB["template"]["spec"]["containers"]
[FAILS_THE_JOB] = JOB["podFailurePolicy"]["rules"][0]["onExitCodes"]["values"]


def start(sandbox, source):
    (sandbox.folder / "train.py").write_text(source)
    env = {"DUMPS": "/srv/run/dumps", "PATH": f"{Path(POSTMORTEM).parent}:{SAFE_ENVIRONMENT['PATH']}"}
    return sandbox.start([*CONTAINER["command"], sys.executable, "-u", "train.py"], env=env, cwd="/srv/run")


@pytest.mark.parametrize(
    ("source", "code"),
    [("print('done')", 0), ("{}['label']", FAILS_THE_JOB), ("raise OSError(116, 'Stale file handle')", 1)],
)
def test_only_a_fault_to_fix_fails_the_whole_job(sandbox, source, code):
    container = start(sandbox, source)

    assert container.wait() == code, container.output()


def test_an_eviction_reaches_the_job(sandbox):
    saves = "signal.signal(signal.SIGTERM, lambda *_: exit(print('saved')))"
    container = start(sandbox, f"import signal, time; {saves}; print('ready'); time.sleep(999)")
    container.wait_for_output("ready")
    sandbox.kill(container.pid, signal.SIGTERM)

    assert container.wait() == 0 and "saved" in container.output()
