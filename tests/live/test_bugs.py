"""The bugs that people write: each gets its verdict and its line, and each fix that we advise mends it."""

import json
import shlex
import signal
from importlib.resources import files

import jsonschema
import pytest

import postmortem
from tests.support import bugs
from tests.support.bugs import BUGS
from tests.support.capture import report_on
from tests.support.citations import unfounded
from tests.support.launch import PATIENCE, await_stillness
from tests.support.polling import wait_for

IN_CI = {
    *("nan_skip", "caught_oom", "uneven_shards", "unused_parameters", "timed_save"),
    *("full_pipe", "swallowed_error", "forked_lock", "slow_checkpoint"),
}
SCHEMA = json.loads(files("postmortem.report").joinpath("report.schema.json").read_text())


@pytest.mark.parametrize("name", [pytest.param(name, marks=() if name in IN_CI else pytest.mark.slow) for name in BUGS])
def test_verdict(sandbox, name):
    dumps = bugs.dump_of(sandbox, name)
    sandbox.close()

    report = report_on(dumps)

    jsonschema.validate(report, SCHEMA)
    assert not bugs.mistakes(name, report["verdict"]), report["verdict"]
    assert not unfounded(postmortem.diagnose(dumps).verdict.evidence, dumps.parent)
    postmortem.bundle([dumps], sandbox.folder / "bundle.zip")
    assert not bugs.mistakes(name, report_on(sandbox.folder / "bundle.zip")["verdict"])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "advice"), [(name, advice) for name, bug in BUGS.items() for advice in bug.fixes])
def test_the_advice_mends_it(sandbox, name, advice):
    done = bugs.run_mended(sandbox, name, BUGS[name].fixes[advice])

    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_producer_that_hands_its_exception_on_fails_the_job(sandbox):
    through_the_queue = {
        "model = common.replicated()": "future.add_done_callback(lambda done: batches.put(done))\n"
        "model = common.replicated()",
        "inputs, label = batches.get()": "batch = batches.get()\n"
        "    inputs, label = batch.result() if batch is future else batch",
    }

    done = bugs.run_mended(sandbox, "swallowed_error", through_the_queue)

    assert done.returncode != 0 and "KeyError: 'label'" in done.stderr


@pytest.mark.slow
def test_a_job_goes_on_once_its_pipe_is_read_again(sandbox):
    command = shlex.join(bugs.torchrun(sandbox, BUGS["full_pipe"], "/srv/train/bugs/full_pipe.py"))
    reader = "head -n 1; echo $$ >reader.pid; kill -STOP $$; exec cat"
    job = sandbox.start(["sh", "-c", f"{command} | sh -c '{reader}'"], cwd="/srv/run")
    job.wait_for_output("joined", timeout=PATIENCE)
    await_stillness(sandbox)
    assert job.popen.poll() is None

    sandbox.kill(int((sandbox.folder / "reader.pid").read_text()), signal.SIGCONT)

    assert job.wait(PATIENCE) == 0 and "\n999 loss" in job.output()


def test_of_two_jobs_the_one_that_hangs_is_the_headline_though_it_is_the_older(sandbox):
    for port, way in ((29501, "hang"), (29502, "go-on")):
        command = bugs.torchrun(
            sandbox, BUGS["full_pipe"], "/srv/train/bugs/polls_for_file.py", f"--master-port={port}"
        )
        job = sandbox.start([*command, way])
        wait_for(lambda job=job: job.output().count("joined") == 2, job.output, timeout=PATIENCE)
    sandbox.postmortem("collect", "--pid-all", "--native", "none", check=True)

    report = report_on(sandbox.folder / "dumps")

    assert [job["outcome"] for job in report["jobs"]] == ["hang", "healthy"]
    hung, healthy = report["jobs"]
    assert "29501" in hung["command"] and "29502" in healthy["command"]
    assert (report["job"], report["verdict"]["culprits"]) == (hung["id"], [1])
    assert "while not os.path.exists" in report["verdict"]["summary"]
    text = sandbox.postmortem("report", "dumps", "--job", healthy["id"], "--format", "text").stdout
    assert text.startswith("postmortem verdict: HEALTHY") and f"{hung['id']}  `" in text
