"""One real Gloo job, hung across hosts that differ as real ones do."""

import itertools
import json

import pytest

from tests.fleet.cluster import Cluster, manifests, rank_environment, sample_times
from tests.support import ROOT
from tests.support.capture import report_on
from tests.support.launch import PATIENCE, await_stillness
from tests.support.polling import wait_for
from tests.support.runtimes import program
from tests.support.sandbox import SAFE_ENVIRONMENT, Sandbox

NO_PLACE_TO_WRITE = "for f in /tmp /var/tmp /dev/shm /home /run; do mount -o remount,ro,noexec $f; done"
# Where the container has torch's library, its host has some other.
DECOY = (
    "for lib in /srv/envs/torch/lib/*/site-packages/torch/lib; do lib=/opt/env${lib#/srv/envs/torch};"
    " mkdir -p $lib; cp /bin/ls $lib/libtorch_cpu.so; done"
)
CONTAINER = [
    *("unshare", "--pid", "--fork", "--mount-proc", "--uts", "sh", "-c"),
    'hostname box && mount --bind /srv/envs/torch /opt/env && exec "$@"',
    "sh",
]


@pytest.fixture(scope="module")
def pod(tmp_path_factory):
    """Rank 1, on w1, is stuck in its own code. Rank 2 runs in a container."""
    with Sandbox(tmp_path_factory.mktemp("pod"), host="login") as box:
        cluster, python = Cluster(box), box.python("torch")
        old_first = f"{box.python('python3.8').removesuffix('/python')}:{SAFE_ENVIRONMENT['PATH']}"
        chatter = "echo Welcome; printf 'no newline'; (for i in `seq 999`; do echo news || exit; sleep .02; done &)"
        hosts = [
            cluster.add("w0", shell="/bin/bash", home={".bashrc": chatter}),
            cluster.add("w1", "node-one", path=old_first, quirks=NO_PLACE_TO_WRITE),
            cluster.add("w2", shell=program("tcsh"), quirks=DECOY),
        ]
        cluster.address_of("w3")
        for rank, host in enumerate(hosts):
            script = ["/srv/train/train_torch.py", "--fault", "sleep", "--on", "1", "--size", "3"]
            command = [*CONTAINER, "/opt/env/bin/python", *script] if rank == 2 else [python, *script]
            host.start(command, env=rank_environment(rank, 3), log="job.log")
        log = box.folder / "job.log"
        wait_for(lambda: len(list(box.folder.glob("ready/*"))) == 3, log.read_text, timeout=PATIENCE)
        await_stillness(box)
        yield cluster


@pytest.fixture(scope="module")
def whole(pod):
    """The dump of all four hosts, of which w3 is down, with what was on each before."""
    before = {name: host.files() for name, host in pod.hosts.items()}
    done = pod.collect("w[0-3]", "whole")
    assert done.returncode == 0, done.stderr
    return pod.box.folder / "whole", done.stderr, before


def test_the_hosts_are_as_hard_as_they_are_meant_to_be(pod):
    def over_ssh(command):
        return pod.box.run([*pod.ssh.split(), "w1", command])

    assert over_ssh("python3 -V").stdout.startswith("Python 3.8")
    assert over_ssh(f"ls {ROOT}/postmortem || which py-spy || touch /tmp/x || touch ~/x").returncode != 0


def test_the_culprit_is_named_and_the_host_that_is_down_is_a_gap(whole):
    dumps, said, _ = whole
    report = report_on(dumps)
    verdict = report["verdict"]
    assert (verdict["outcome"], verdict["cause"], verdict["culprits"]) == ("hang", "missed-collective", [1])
    assert {rank["rank"]: rank["host"] for rank in report["ranks"]} == {0: "w0", 1: "node-one", 2: "w2"}
    (gap,) = (gap for gap in report["gaps"] if "w3" in gap["what"])
    assert "Connection refused" in gap["why"]
    assert "from 3 of 4 hosts" in said and "--only w3" in said


def test_every_host_gave_python_and_native_stacks(whole):
    for name in ("w0", "w1", "w2"):
        manifest = manifests(whole[0])[name]
        assert (manifest["status"], manifest["gaps"], manifest["whole_host"]) == ("seen", [], True)
        assert any("train_torch.py" in file.read_text() for file in manifest["folder"].glob("*/*/py-spy.json"))
        assert list(manifest["folder"].glob("*/*/gdb.txt"))


def test_a_container_is_read_with_its_own_libraries_and_thread_ids(whole):
    folder = manifests(whole[0])["w2"]["folder"]
    (inside,) = (path.parent for path in folder.glob("*/process.json") if json.loads(path.read_text())["inner_pid"])
    native = "".join(file.read_text() for file in inside.glob("*/gdb.txt"))
    assert "c10d::" in native and "/opt/env/" in native
    threads = json.loads((inside / "sample-0" / "py-spy.json").read_text())
    assert int(inside.name.removeprefix("pid-")) in [thread["os_thread_id"] for thread in threads]


def test_the_hosts_were_sampled_together(whole):
    first, *others = (sample_times(manifests(whole[0])[name]) for name in ("w0", "w1", "w2"))
    assert [len(times) for times in others] == [len(first)] * 2
    # No host takes a sample before all have taken the one before.
    by_sample = list(zip(first, *others, strict=True))
    assert all(max(earlier) < min(later) for earlier, later in itertools.pairwise(by_sample))


def test_nothing_is_left_on_the_hosts_and_the_job_runs_on(pod, whole):
    for name, host in pod.hosts.items():
        host.await_probe_gone()
        assert host.files() == whole[2][name]
    assert not {"T", "t"} & set(pod.box.thread_states().values())


def test_the_dump_is_its_owners_alone(whole):
    assert not [path for path in [whole[0], *whole[0].rglob("*")] if path.stat().st_mode & 0o077]


def test_an_unreached_rank_is_a_suspect_until_a_second_run_adds_it(pod):
    dumps = pod.box.folder / "twice"
    quickly = ("--native", "none", "--samples", "2", "--interval", "0.2")
    assert pod.collect("w0,nobody@w1,w2", dumps, *quickly).returncode == 0
    report = report_on(dumps)
    assert (report["verdict"]["culprits"], report["verdict"]["hosts"]) == ([], [])
    assert report["verdict"]["suspect_ids"] == [rank["id"] for rank in report["ranks"] if rank["rank"] == 1]
    assert manifests(dumps)["w1"]["status"] == "refused"
    assert any("w1" in gap["what"] for gap in report["gaps"])

    assert pod.collect("w[0-2]", dumps, "--only", "w1", *quickly).returncode == 0
    report = report_on(dumps)
    assert len(list(dumps.iterdir())) == 4
    assert report["verdict"]["culprits"] == [1]
    assert not [gap for gap in report["gaps"] if "w1" in gap["what"]]
