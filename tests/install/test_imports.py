"""What each part loads, seen by running it."""

import subprocess

import pytest

from tests.support import ROOT
from tests.support.catalogue import SCENARIOS
from tests.support.launch import start_job
from tests.support.runtimes import runtime_python

IMPORT_EVERY_MODULE = """
import importlib, pkgutil, sys
sys.path.insert(0, sys.argv[1])
package = importlib.import_module(sys.argv[2])
for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
    if not module.name.endswith("__main__"):
        print(importlib.import_module(module.name).__name__)
"""


@pytest.mark.parametrize("package", ["activity", "knowledge", "probe", "schema", "secrecy", "watch"])
def test_what_runs_on_the_host_imports_on_a_bare_python_3_8(package):
    bare = [runtime_python("python3.8"), "-I", "-S", "-B"]

    done = subprocess.run([*bare, "-c", IMPORT_EVERY_MODULE, ROOT, f"postmortem.{package}"], capture_output=True)

    assert done.returncode == 0, done.stderr.decode()
    assert done.stdout


def test_collect_and_report_import_no_runtime(sandbox, tmp_path):
    start_job(sandbox, SCENARIOS["jax-sleep"])
    decoys, imported = tmp_path / "decoys", tmp_path / "imported"
    decoys.mkdir()
    imported.mkdir()
    for name in ("torch", "torch_xla", "jax", "numpy"):
        (decoys / f"{name}.py").write_text(f"open({str(imported / name)!r}, 'w').close()")
    env = {"PYTHONPATH": str(decoys)}

    sandbox.postmortem("collect", "--pid-all", "--samples", "1", env=env, check=True)
    sandbox.postmortem("report", "dumps", env=env, check=True)

    assert list(imported.iterdir()) == []
