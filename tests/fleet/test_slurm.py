"""Debian's real Slurm: a controller on the login node, and a slurmd on each of two hosts."""

import json
from pathlib import Path

import pytest

from tests.fleet.cluster import ONCE, STILL, Cluster, manifests
from tests.support import POSTMORTEM, ROOT
from tests.support.capture import report_on
from tests.support.launch import PATIENCE, await_stillness
from tests.support.polling import wait_for
from tests.support.runtimes import program
from tests.support.sandbox import SAFE_ENVIRONMENT, Sandbox

pytestmark = pytest.mark.slow

SLURM = {"SLURM_CONF": "/srv/run/slurm.conf"}
CONFIGURATION = """
ClusterName=test
SlurmctldHost=login(127.0.0.1)
SlurmUser=root
AuthInfo=socket=/srv/run/munge.socket,cred_expire=5
StateSaveLocation=/srv/run/state
SlurmctldPidFile=/srv/run/slurmctld.pid
SlurmdSpoolDir=/srv/run/spool-%n
SlurmdPidFile=/srv/run/slurmd-%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
DefMemPerCPU=1000
MailProg=/bin/true
MpiDefault=none
NodeName=n1 Port=6831 CPUs=8 RealMemory=8000
NodeName=n2 Port=6832 CPUs=8 RealMemory=8000
PartitionName=all Nodes=n[1-2] Default=YES
"""
AS_A_RANK = "RANK=$SLURM_PROCID WORLD_SIZE=$SLURM_NTASKS MASTER_ADDR=127.0.0.1 MASTER_PORT={port} exec {command}"


class Slurm:
    def __init__(self, box, has_postmortem=False):
        self.box, self.cluster = box, Cluster(box, has_postmortem)
        (box.folder / "slurm.conf").write_text(CONFIGURATION)
        # This plugin touches no cgroup until it is asked to. The nodes could not reach the machine's anyway.
        (box.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        # With no address but 127.0.0.1, getaddrinfo tells Slurm that there is no IPv4.
        box.run(["ip", "address", "add", "127.1.0.0/16", "dev", "lo"], check=True)
        box.run([program("mungekey"), "--keyfile", "/srv/run/munge.key"], check=True)
        files = (f"--{what}-file=/srv/run/munge.{what}" for what in ("key", "pid", "seed"))
        box.start([program("munged"), "--foreground", "--force", "--socket=/srv/run/munge.socket", *files])
        wait_for((box.folder / "munge.socket").exists, "munged")
        hosts = [self.cluster.add(name, quirks="mount -t tmpfs tmpfs /sys/fs/cgroup") for name in ("n1", "n2")]
        box.start([program("slurmctld"), "-D"], env=SLURM, log="slurm.log")
        for host in hosts:
            host.start([program("slurmd"), "-D", "-N", host.name], env=SLURM, log="slurm.log")
        log = box.folder / "slurm.log"
        wait_for(lambda: self.run("sinfo", "-h", "-o", "%t %D").stdout == "idle 2\n", log.read_text)

    def run(self, *command, env=None):
        return self.box.run(command, env={**SLURM, **(env or {})}, cwd="/srv/run")

    def submit(self, *options, port, command):
        task = AS_A_RANK.format(port=port, command=command)
        done = self.run("sbatch", "--parsable", *options, "--wrap", f"srun sh -c '{task}'")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def submit_sleepers(self, name, *options, count):
        mark = f"import os\nopen(f\"{name}-{{os.uname()[1]}}-{{os.getpid()}}\", 'w')\n"
        (self.box.folder / f"{name}.py").write_text(mark + STILL)
        job = self.submit(*options, port=29600, command=f"/usr/bin/python3 {name}.py")
        wait_for(lambda: len(list(self.box.folder.glob(f"{name}-*"))) == count, f"job {name} to run")
        return job

    def collect(self, job, output, *options, env=None):
        return self.run(POSTMORTEM, "collect", "--slurm", job, "-o", output, *options, env=env)


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    """Job 1 is a Gloo job whose rank 1 is stuck. Job 2 shares its nodes."""
    with Sandbox(tmp_path_factory.mktemp("slurm"), host="login") as box:
        slurm = Slurm(box)
        train = f"{box.python('torch')} /srv/train/train_torch.py --fault sleep --on 1 --size 3"
        assert slurm.submit("-N2", "-n3", port=29500, command=train) == "1"
        assert slurm.submit_sleepers("neighbour", "-N2", "-n2", count=2) == "2"
        wait_for(lambda: len(list(box.folder.glob("ready/*"))) == 3, "the job to hang", timeout=PATIENCE)
        await_stillness(box)
        yield slurm


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """An idle cluster whose nodes have postmortem."""
    with Sandbox(tmp_path_factory.mktemp("slurm"), host="login") as box:
        yield Slurm(box, has_postmortem=True)


def processes(dumps):
    return [json.loads(path.read_text()) for path in dumps.glob("*/pid-*/process.json")]


def test_the_culprit_of_the_named_job_is_found_and_no_other_job_is_touched(slurm):
    done = slurm.collect("1", "whole", "--pid-all")
    assert done.returncode == 0, done.stderr
    dumps = slurm.box.folder / "whole"
    assert {name: manifest["gaps"] for name, manifest in manifests(dumps).items()} == {"n1": [], "n2": []}
    report = report_on(dumps)
    assert (report["verdict"]["cause"], report["verdict"]["culprits"]) == ("missed-collective", [1])
    assert [rank["rank"] for rank in report["ranks"]] == [0, 1, 2]
    assert {process["environment"].get("SLURM_JOB_ID", "1") for process in processes(dumps)} == {"1"}
    wait_for(lambda: "postmortem" not in slurm.run("squeue", "--steps", "-o", "%j").stdout, "our steps to end")
    assert slurm.run("squeue", "-h", "-o", "%T").stdout.split() == ["RUNNING"] * 2


def test_a_pattern_keeps_to_the_job_too(slurm):
    assert slurm.collect("2", "match", "--match", "python", *ONCE).returncode == 0
    commands = [process["command"] for process in processes(slurm.box.folder / "match")]
    assert any("neighbour.py" in command for command in commands)
    assert not any("train_torch.py" in command for command in commands)


def test_plain_collect_on_a_node_finds_sruns_tasks(slurm):
    host = slurm.cluster.hosts["n1"]
    enter = ["nsenter", "--target", host.pid, "--pid", "--uts", "unshare", "--mount-proc"]
    assert slurm.run(*enter, POSTMORTEM, "collect", "--pid-all", "-o", "plain", *ONCE).returncode == 0
    found = processes(slurm.box.folder / "plain")
    tasks = {process["environment"]["SLURM_PROCID"] for process in found if "train_torch.py" in process["command"]}
    assert tasks == {"0", "1"}


def test_the_settings_of_the_callers_own_allocation_do_not_reach_the_step(slurm):
    inherited = {"SLURM_JOB_ID": "2", "SLURM_CPUS_PER_TASK": "64", "SLURM_LABELIO": "1", "SQUEUE_STATES": "PENDING"}
    assert "from 2 of 2 hosts" in slurm.collect("1", "inside", "--pid-all", *ONCE, env=inherited).stderr


def test_a_big_log_passes_through_srun_whole(slurm):
    text = "".join(f"step {step} loss {step * 7919 % 1000}\n" for step in range(300_000))
    (slurm.box.folder / "big.log").write_text(text)
    slurm.collect("1", "logs", "--logs", "big.log")
    assert [copy.read_text() == text for copy in (slurm.box.folder / "logs").rglob("*big.log")] == [True, True]


def test_an_array_is_taken_by_task(slurm):
    job = slurm.submit_sleepers("array", "--array=0-1", "-n1", count=2)
    whole = slurm.collect(job, "arrays", "--pid-all")
    assert whole.returncode == 2 and f"{job}_0" in whole.stderr
    for task in "01":
        slurm.collect(f"{job}_{task}", f"task{task}", "--pid-all", *ONCE)
        found = processes(slurm.box.folder / f"task{task}")
        assert {process["environment"].get("SLURM_ARRAY_TASK_ID") for process in found} - {None} == {task}
    slurm.run("scancel", job)


def test_a_job_that_does_not_run_is_explained(slurm):
    held = slurm.submit("--hold", port=1, command="true")
    for job, words in ((held, "PENDING"), ("999", "Invalid job id")):
        done = slurm.collect(job, "none", "--pid-all")
        assert done.returncode == 1 and words in done.stderr


@pytest.mark.parametrize(
    ("error", "hosts"), [("CUDA error: uncorrectable ECC error encountered", ["n1", "n2"]), ("bad label", ["n1"])]
)
def test_the_recipe_requeues_a_job_away_from_its_bad_host_and_no_other_job(installed, error, hosts):
    slurm = installed
    ran_on = slurm.box.folder / "ran-on"
    ran_on.write_text("")
    source = "import os, time; host = os.uname()[1]; print(host, file=open('ran-on', 'a')); time.sleep(5)\n"
    (slurm.box.folder / "fails.py").write_text(f"{source}if host == 'n1': raise RuntimeError({error!r})")
    path = {"PATH": f"{Path(POSTMORTEM).parent}:{SAFE_ENVIRONMENT['PATH']}"}
    recipe = ROOT / "docs" / "recipes" / "requeue.sbatch"

    job = slurm.run("sbatch", "--parsable", "-N1", recipe, "/usr/bin/python3", "fails.py", env=path).stdout.strip()

    log = slurm.box.folder / f"slurm-{job}.out"
    wait_for(lambda: not slurm.run("squeue", "-h", "-j", job).stdout, log.read_text, timeout=300, interval=1)
    assert ran_on.read_text().split() == hosts, log.read_text()
    assert ("JobState=COMPLETED" in slurm.run("scontrol", "show", "job", job).stdout) == (len(hosts) == 2)


def test_a_node_whose_slurmd_hangs_is_a_gap(slurm):
    node = slurm.cluster.hosts["n2"]
    (daemon,) = node.run(["pgrep", "-x", "slurmd"]).stdout.split()
    node.run(["sh", "-c", f"kill -STOP {daemon}"], check=True)
    try:
        done = slurm.collect("1", "gap", "--pid-all", "--connect-timeout", "8", *ONCE)
        statuses = {name: manifest["status"] for name, manifest in manifests(slurm.box.folder / "gap").items()}
    finally:
        node.run(["sh", "-c", f"kill -CONT {daemon}"], check=True)
    assert (done.returncode, statuses) == (0, {"n1": "seen", "n2": "not-tried"})
    assert slurm.run("squeue", "-h", "-j1", "-o", "%T").stdout == "RUNNING\n"
    node.await_probe_gone()
