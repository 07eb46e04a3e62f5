"""A bad host costs only itself, and a lost connection costs the job nothing."""

import random
import re
import signal
import time

import pytest

from tests.fleet.cluster import FOR_LONG, Cluster, await_a_sample, manifests
from tests.support.capture import report_on
from tests.support.polling import wait_for
from tests.support.sandbox import Sandbox

MUTE_SERVER = (
    "import socket, sys, time\ns = socket.create_server((sys.argv[1], 22))\nprint('up', flush=True)\ntime.sleep(999)"
)
MANY_THREADS = (
    "import threading, time\n"
    "for _ in range(100):\n    threading.Thread(target=time.sleep, args=(86400,)).start()\n"
    "time.sleep(86400)"
)


@pytest.fixture(scope="module")
def ruins(tmp_path_factory):
    """One run over a good host and every kind of bad one."""
    with Sandbox(tmp_path_factory.mktemp("ruins"), host="login") as box:
        cluster, dumps = Cluster(box), box.folder / "dumps"
        hosts = [cluster.add(name) for name in ("good", "drops", "freezes")]
        for rank, host in enumerate(hosts):
            host.start_rank(rank, 8)
        cluster.add("stuck-login", shell="/bin/bash", home={".bashrc": "echo 'mounting home' >&2; sleep 999"})
        cluster.add("no-python", quirks="mount --bind /dev/null $(realpath /usr/bin/python3)", path="/usr/bin")
        cluster.add("refuses", sshd="DenyUsers root")
        cluster.add("idle")
        cluster.address_of("down")
        box.start(["python3", "-c", MUTE_SERVER, cluster.address_of("mute")]).wait_for_output("up")

        names = "good,drops,freezes,stuck-login,no-python,refuses,idle,down,mute,-oProxyCommand=true,$(true)"
        options = ("--pid-all", "--native", "none", "--timeout", "10", "--connect-timeout", "6", *FOR_LONG)
        run = box.start(cluster.command("collect", names, *options))
        for name, number in (("drops", signal.SIGKILL), ("freezes", signal.SIGSTOP)):
            await_a_sample(dumps, name)
            cluster.hosts[name].signal_logins(number)
        assert run.wait() == 0, run.output()
        yield cluster, dumps, run.output()


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("down", "not-tried", "Connection refused"),
        ("mute", "not-tried", "no answer|timed out"),
        ("stuck-login", "not-tried", "no answer in 6 s.*mounting home"),
        ("no-python", "not-tried", "no Python 3.8"),
        ("refuses", "refused", "Permission denied"),
        ("drops", "not-tried", "lost midway"),
        ("freezes", "not-tried", "fell silent"),
        ("-oProxyCommand=true", "not-tried", "not a host's name"),
        ("$(true)", "not-tried", "not a host's name"),
    ],
)
def test_a_bad_host_is_recorded_by_name_with_its_reason(ruins, name, status, reason):
    manifest = manifests(ruins[1])[name]
    assert (manifest["status"], manifest["whole_host"]) == (status, False)
    assert re.search(reason, manifest["reason"])
    assert name in manifest["gaps"][0]["what"] and name in ruins[2]


def test_the_good_host_is_whole_and_what_the_others_sent_is_kept(ruins):
    good = manifests(ruins[1])["good"]
    assert good["status"] == "seen" and good["finished"] and good["samples"] >= 2
    report = report_on(ruins[1])
    assert {rank["host"] for rank in report["ranks"] if rank["pid"]} == {"good", "drops", "freezes"}
    assert (report["verdict"]["culprits"], report["verdict"]["hosts"]) == ([], [])


def test_a_host_with_no_job_was_seen_to_have_none(ruins):
    idle = manifests(ruins[1])["idle"]
    assert (idle["status"], idle["whole_host"], idle["processes"]) == ("seen", True, {})
    assert "no training job" in idle["gaps"][0]["why"]


def test_the_probe_ends_when_its_connection_drops(ruins):
    ruins[0].hosts["drops"].await_probe_gone()


@pytest.mark.slow
def test_the_probe_ends_when_its_connection_falls_silent(ruins):
    ruins[0].hosts["freezes"].await_probe_gone()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_the_collector_keeps_what_came_and_leaves_nothing(cluster, number):
    host, box = cluster.add("a"), cluster.box
    host.start_rank(0, 2)
    before = host.files()
    run = box.start(cluster.command("collect", "a,queued", "--pid-all", "--parallel", "1", *FOR_LONG))
    await_a_sample(box.folder / "dumps", "a")
    box.kill(-run.pid, number)
    assert run.wait() != 0
    host.await_probe_gone()
    assert host.files() == before
    wait_for(lambda: box.run(["pgrep", "-x", "ssh"]).returncode == 1, "ssh to end")
    assert "Traceback" not in run.output()
    report = report_on(box.folder / "dumps")
    assert report["ranks"][0]["host"] == "a" and report["gaps"]
    if number != signal.SIGKILL:
        reasons = {name: manifest["reason"] for name, manifest in manifests(box.folder / "dumps").items()}
        assert reasons == dict.fromkeys(("a", "queued"), "the collection was interrupted")


@pytest.mark.slow
def test_no_moment_of_losing_the_connection_leaves_the_job_stopped(cluster):
    host, box, moments = cluster.add("a"), cluster.box, random.Random(6)
    host.start_rank(0, 1, MANY_THREADS)
    for attempt in range(25):
        dumps = box.folder / f"dumps-{attempt}"
        run = box.start(cluster.command("collect", "a", "--pid-all", "--samples", "1", "-o", dumps))
        wait_for(lambda dumps=dumps: list(dumps.glob("*/pid-*/sample-0")), "the sample", interval=0.005)
        time.sleep(moments.uniform(0, 0.15))
        host.signal_logins(signal.SIGKILL)
        run.wait()
        host.await_probe_gone()
        assert not {"T", "t"} & set(box.thread_states().values())
    assert any(manifests(dumps)["a"]["status"] != "seen" for dumps in box.folder.glob("dumps-*"))


def test_reaching_no_host_is_an_error(cluster):
    cluster.address_of("down")
    for done in (cluster.collect("down", "dumps"), cluster.doctor("down")):
        assert done.returncode == 1
        assert "No host was reached" in done.stderr and "Connection refused" in done.stderr + done.stdout


def test_a_full_disk_here_is_said_plainly(cluster):
    host = cluster.add("a")
    (cluster.box.folder / "job.log").write_text("step 1 loss 0.5\n" * 50_000)
    cluster.box.run(["sh", "-c", "mkdir small && mount -t tmpfs -o size=64k tmpfs small"], check=True)
    done = cluster.box.run(cluster.command("collect", "a", "--logs", "/srv/run/job.log", "-o", "small/dumps"))
    assert done.returncode == 1
    assert "No space left on device" in done.stderr and "Traceback" not in done.stderr
    host.await_probe_gone()
