"""`collect --ray`, on a real cluster of two nodes whose CPU slots are all taken."""

import pytest

from tests.support import awaiting, ray_cluster
from tests.support.capture import report_on
from tests.support.polling import wait_for
from tests.support.sandbox import SAFE_ENVIRONMENT


def with_ray_on_path(sandbox):
    return {**ray_cluster.environment(sandbox), "PATH": f"{SAFE_ENVIRONMENT['PATH']}:/srv/envs/ray/bin"}


def helpers_on(host):
    return [line for line in host.run(["ps", "-eo", "args"]).stdout.splitlines() if "POSTMORTEM_HELPER" in line]


@pytest.mark.parametrize("name", ["cycle", pytest.param("stuck_reward", marks=pytest.mark.slow)])
def test_a_wait_is_followed_from_node_to_node(sandbox, name):
    address = ray_cluster.start_cluster(sandbox)
    job = ray_cluster.start_job(sandbox, name, env={"RAY_ADDRESS": address})
    sandbox.postmortem("collect", "--ray", "-o", "dumps", env=with_ray_on_path(sandbox), check=True)

    report = report_on(sandbox.folder / "dumps")
    assert awaiting.mistakes(report, name, awaiting.ON_RAY[name]) == []
    assert {actor["host"] for actor in report["actors"]} == {"w0", "w1"}
    assert all("POSTMORTEM" not in actor["name"] for actor in report["actors"])
    assert [actor["name"] for actor in report["actors"]].count("the driver") == 1
    assert (report["other_jobs"], job.popen.poll()) == ([], None)
    wait_for(lambda: not any(map(helpers_on, sandbox.hosts)), "our helpers to end")

    sandbox.postmortem(
        "collect", "--ray", address, "--only", "w0", "-o", "head", env=with_ray_on_path(sandbox), check=True
    )
    verdict = report_on(sandbox.folder / "head")["verdict"]
    assert (verdict["cause"], verdict["culprit_ids"]) == ("undetermined", [])
    assert "an actor that was not found" in verdict["summary"] and "--ray" in " ".join(verdict["next_steps"])


def test_without_a_cluster_the_message_names_the_remedy(sandbox):
    sandbox.python("ray")
    done = sandbox.postmortem("collect", "--ray", env=with_ray_on_path(sandbox))

    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "Cannot reach Ray" in done.stderr and "--ray HOST:6379" in done.stderr


def test_without_ray_the_message_names_the_remedy(sandbox):
    done = sandbox.postmortem("doctor", "--ray")

    assert done.returncode == 1 and "ray is not on PATH" in done.stderr
