"""What we advise for a scenario is done to its job, and has the effect that we promise."""

import signal

import pytest

from tests.jobs.plan import ENDLESS
from tests.support import fixes
from tests.support.capture import collect, report_on
from tests.support.catalogue import SCENARIOS
from tests.support.launch import PATIENCE, launch, start_job
from tests.support.polling import wait_for

pytestmark = pytest.mark.slow


def each_of(table):
    cases = [(name, advice) for name in table for advice in table[name]]
    return pytest.mark.parametrize(("name", "advice"), cases)


@each_of(fixes.FINISHES)
def test_the_job_then_finishes(sandbox, name, advice):
    scenario = fixes.mended(sandbox, name, fixes.FINISHES[name][advice])

    job = launch(sandbox, scenario)

    assert job.wait(PATIENCE) == 0, job.output()
    assert "Traceback" not in job.output()  # a shell that starts the ranks exits with 0 whatever they do
    assert len(list(sandbox.folder.glob("ready/*"))) == scenario.size


def test_the_master_may_read_a_tensor_in_a_step_closure(sandbox):
    in_a_closure = {"chore(model)": "xm.add_step_closure(chore, args=(model,))"}

    job = launch(sandbox, fixes.mended(sandbox, "tpu-master-reads", in_a_closure))

    assert job.wait(PATIENCE) == 0 and "norm" in job.output(), job.output()


@each_of(fixes.RAISES)
def test_the_job_then_prints_an_error(sandbox, name, advice):
    replacements, error = fixes.RAISES[name][advice]

    job = launch(sandbox, fixes.mended(sandbox, name, replacements))

    job.wait_for_output(error, timeout=PATIENCE)


@each_of(fixes.SPEEDS_UP)
def test_the_job_then_stops_compiling(sandbox, name, advice):
    scenario = fixes.mended(sandbox, name, fixes.SPEEDS_UP[name][advice], steps=ENDLESS)
    job = start_job(sandbox, scenario)
    await_step(sandbox, scenario.step + 10)

    verdict = report_on(collect(sandbox, scenario, job))["verdict"]

    assert verdict["outcome"] in ("healthy", "slow") and verdict["cause"] != "compiling", verdict


def test_a_stopped_rank_that_is_resumed_goes_on(sandbox):
    scenario = SCENARIOS["torch-sigstop"]
    job = start_job(sandbox, scenario)
    (culprit,) = scenario.culprits
    advice = report_on(collect(sandbox, scenario, job))["verdict"]["next_steps"]
    assert f"`kill -CONT {job.pids[culprit]}`" in advice[0]
    stopped_at = max(steps_begun(sandbox))

    sandbox.kill(job.pids[culprit], signal.SIGCONT)

    await_step(sandbox, stopped_at + 5)


def steps_begun(sandbox):
    return [int(mark.read_text() or 0) for mark in sandbox.folder.glob("ready/*")]


def await_step(sandbox, step):
    wait_for(lambda: min(steps_begun(sandbox)) >= step, f"every rank to begin step {step}", timeout=PATIENCE)
