"""`--tpu`, with a stand-in for gcloud, and where it is installed with the real one and a stand-in for its API."""

import json
import shutil
import signal
import sys

import pytest

from tests.fleet.cluster import FOR_LONG, HERE, ONCE, await_a_sample, manifests
from tests.support import POSTMORTEM
from tests.support.capture import report_on

# The sandbox has no route out. Even so, gcloud is told to look for no metadata server and to report to nobody.
REAL_GCLOUD = {
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
    "CLOUDSDK_AUTH_ACCESS_TOKEN": "none",
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": "http://127.0.0.1:8080/",
    "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": "http://127.0.0.1:8080/compute/v1/",
}
POD = ("--tpu", "root@pod", "--zone", "us-central2-b", "--project", "lab", "--pid-all")
OUR_SSH = "--tool-flag=--ssh-flag=-F /srv/run/ssh_config"


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.slow)])
def make_tpu(request, cluster):
    """Makes a TPU of these hosts, on two networks, and returns the environment that reaches it."""
    box = cluster.box

    def make(workers, state="READY"):
        public_key = " ".join((box.folder / "key.pub").read_text().split()[:2])
        node = {
            "name": "projects/lab/locations/us-central2-b/nodes/pod",
            "id": "1",
            "apiVersion": "V2",
            "state": state,
            "metadata": {"ssh-keys": f"root:{public_key} root"},
            "networkConfigs": [{"network": "first"}, {"network": "second"}],
            "networkEndpoints": [
                {"ipAddress": cluster.address_of(name), "accessConfig": {"externalIp": cluster.address_of("outer")}}
                for worker in workers
                for name in (worker, f"{worker}-second")
            ],
        }
        (box.folder / "tpu.json").write_text(json.dumps(node))
        if request.param == "stand-in":
            return cluster.install("gcloud", "google_cloud.py")
        if not shutil.which("gcloud"):
            pytest.skip("gcloud is not installed")
        (box.folder / ".ssh").mkdir()
        for ending in ("", ".pub"):
            shutil.copy(box.folder / f"key{ending}", box.folder / ".ssh" / f"google_compute_engine{ending}")
        box.start([sys.executable, HERE / "google_cloud.py", "serve", 8080]).wait_for_output("serving")
        return REAL_GCLOUD

    return make


def collect(*options):
    return [POSTMORTEM, "collect", *POD, OUR_SSH, "--tool-flag=--internal-ip", *options]


def test_each_worker_is_reached_by_its_own_call_and_one_that_is_down_is_a_gap(cluster, make_tpu):
    for rank, name in enumerate(("t1v-w-0", "t1v-w-2")):
        cluster.add(name).start_rank(rank, 3)
    done = cluster.box.run(collect(*ONCE), env=make_tpu(["t1v-w-0", "t1v-w-1", "t1v-w-2"]))
    dumps = cluster.box.folder / "dumps"
    found = manifests(dumps)
    statuses = {name: manifest["status"] for name, manifest in found.items()}
    assert statuses == {"pod-w0": "seen", "pod-w1": "not-tried", "pod-w2": "seen"}, done.stderr
    assert "Connection refused" in found["pod-w1"]["reason"] and "--only pod-w1" in done.stderr
    assert [rank["host"] for rank in report_on(dumps)["ranks"] if rank["pid"]] == ["t1v-w-0", "t1v-w-2"]


def test_a_dropped_worker_is_not_probed_again_by_gclouds_retry(cluster, make_tpu):
    host = cluster.add("w0")
    host.start_rank(0, 1)
    run = cluster.box.start(collect(*FOR_LONG), env=make_tpu(["w0"]))
    await_a_sample(cluster.box.folder / "dumps", "pod-w0")
    host.signal_logins(signal.SIGKILL)
    assert run.wait() == 0
    assert "lost midway" in manifests(cluster.box.folder / "dumps")["pod-w0"]["reason"]
    host.await_probe_gone()


def test_a_tpu_that_is_preempted_or_not_there_is_explained(cluster, make_tpu):
    environment = make_tpu(["w0"], state="PREEMPTED")
    for options, words in (((), "is PREEMPTED"), (("--zone", "elsewhere"), "NOT_FOUND")):
        done = cluster.box.run(collect(*options), env=environment)
        assert done.returncode == 1 and words in done.stderr
