"""`--k8s`, with a stand-in for kubectl, and where it is installed with the real one and a stand-in for its API."""

import json
import shutil
import sys

import pytest

from tests.fleet.cluster import AS_TRAINER, HERE, ONCE, manifests
from tests.support.polling import wait_for

KUBECONFIG = {
    "apiVersion": "v1",
    "kind": "Config",
    "current-context": "test",
    "contexts": [{"name": "test", "context": {"cluster": "test"}}],
    "clusters": [{"name": "test", "cluster": {"server": "http://127.0.0.1:8080"}}],
}
KILLED = {
    "phase": "Running",
    "containerStatuses": [
        {
            "name": "trainer",
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
        }
    ],
}
EVICTED = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory."}


def pod(name, host=None, status=None, job="train"):
    """Its first container is a sidecar with no shell."""
    enter = json.dumps(list(map(str, host.enter())) if host else None)
    trainer = {"name": "trainer", "resources": {"limits": {"google.com/tpu": "4"}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "ml", "labels": {"job": job}, "annotations": {"enter": enter}},
        "spec": {"containers": [{"name": "proxy"}, trainer]},
        "status": status or {"phase": "Running"},
    }


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.slow)])
def make_pods(request, cluster):
    """Makes a cluster of these pods, and returns a function that collects from it."""
    box = cluster.box

    def environment():
        if request.param == "stand-in":
            return cluster.install("kubectl", "kubernetes.py")
        if not shutil.which("kubectl"):
            pytest.skip("kubectl is not installed")
        (box.folder / "kubeconfig").write_text(json.dumps(KUBECONFIG))
        box.start([sys.executable, HERE / "kubernetes.py", "serve", 8080]).wait_for_output("serving")
        return {"KUBECONFIG": "/srv/run/kubeconfig"}

    def make(*pods):
        (box.folder / "pods.json").write_text(json.dumps(pods))
        env, common = environment(), ("collect", "--pid-all", "--namespace", "ml", *ONCE)
        return lambda selector, *options: box.postmortem(*common, "--k8s", selector, *options, env=env)

    return make


def test_the_chosen_pods_are_collected_and_those_that_do_not_run_are_gaps(cluster, make_pods):
    host = cluster.add("train-0")
    host.start_rank(0, 3, before=["setpriv", "--bounding-set", "-sys_ptrace"])
    others = (pod("train-1", status=KILLED), pod("train-2", status=EVICTED), pod("web", host, job="web"))
    collect = make_pods(pod("train-0", host), *others)
    done = collect("job=train")
    found = manifests(cluster.box.folder / "dumps")
    assert sorted(found) == ["train-0", "train-1", "train-2"]
    assert list(found["train-0"]["folder"].glob("*/*/py-spy.json")), done.stderr
    assert "exit code 137: OOMKilled" in found["train-1"]["reason"]
    assert "Evicted; The node was low" in found["train-2"]["reason"]

    assert "The container has no shell" in collect("job=web", "--container", "proxy").stderr
    nothing = collect("job=none")
    assert nothing.returncode == 1 and "No pod matches job=none" in nothing.stderr


def test_a_container_that_may_not_trace_is_reached_by_a_debug_container_only_on_request(cluster, make_pods):
    host, folder = cluster.add("train-0"), cluster.box.folder
    host.start_rank(0, 1, before=AS_TRAINER)
    collect = make_pods(pod("train-0", host))
    refused = collect("job=train", "-o", "refused")
    assert "CAP_SYS_PTRACE" in refused.stderr and "--k8s-debug" in refused.stderr
    assert not list(folder.glob("debug-*"))

    done = collect("job=train", "--k8s-debug", "python:3.12-slim", "--samples", "3")
    assert list(folder.glob("dumps/*/*/*/py-spy.json")), done.stderr
    wait_for(lambda: not any("here()" in command for command in host.commands()), "the debug container to end")
