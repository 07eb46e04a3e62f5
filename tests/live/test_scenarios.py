"""A real job, a real `collect` and a real `report`, for every scenario of the catalogue."""

import json
from importlib.resources import files

import jsonschema
import pytest

import postmortem
from tests.support.capture import collect, report_on
from tests.support.catalogue import SCENARIOS
from tests.support.citations import unfounded
from tests.support.fixes import advice_for
from tests.support.launch import start_job, threads_in
from tests.support.scenario import mistakes

IN_CI = {
    "torch-sleep",
    "torch-spawn-rank0",
    "torch-mpirun-subprocess",
    "torch-mesh-wrapped",
    "torch-group-order",
    "torch-other-shape",
    "torch-ddp-fewer-batches",
    "torch-loader",
    "torch-file-lock",
    "torch-deadlock",
    "torch-gil",
    "torch-sigstop",
    "torch-fork-never-joins",
    "torch-straggler",
    "torch-healthy",
    "torch2.9-group-order",
    "nccl-other-op",
    "nccl-mesh-sleep",
    "nccl-direct-sleep",
    "nccl2-stuck-gpu",
    "nccl-skip-step",
    "xla-sleep",
    "xla-fewer-batches",
    "xla-lone-save",
    "xla-raise",
    "xla-recompile",
    "xla-healthy",
    "tpu-other-graph",
    "pod-raise",
    "pod-lone-save",
    "spmd-sleep",
    "jax-pod-sleep",
    "jax-sleep",
    "jax-jit-fewer-batches",
    "jax-teardown",
    "jax-healthy",
}


def test_ci_names_only_scenarios_that_exist():
    assert set(SCENARIOS) >= IN_CI


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in IN_CI else pytest.mark.slow) for name in SCENARIOS]
)
def test_verdict(sandbox, name):
    scenario = SCENARIOS[name]
    job = start_job(sandbox, scenario)
    frozen_before = threads_in(sandbox, "Tt")

    dumps = collect(sandbox, scenario, job)

    assert threads_in(sandbox, "Tt") == frozen_before
    assert scenario.ends or job.launcher.popen.poll() is None
    sandbox.close()  # the report needs nothing of the job

    report = report_on(dumps)
    jsonschema.validate(report, json.loads(files("postmortem.report").joinpath("report.schema.json").read_text()))
    assert not mistakes(report["verdict"], scenario.expected()), report["verdict"]
    assert report["verdict"]["evidence"]
    advice = " ".join(report["verdict"]["next_steps"])
    assert all(words in advice for words in advice_for(name)), advice
    assert not unfounded(postmortem.diagnose(dumps).verdict.evidence, dumps.parent)
    if not scenario.ends and scenario.fault not in ("teardown", "late-host"):  # ranks have gone, or not come
        assert len(report["ranks"]) == scenario.size
        assert {rank["rank"]: rank["pid"] for rank in report["ranks"]} == job.pids
