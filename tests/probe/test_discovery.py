import shlex
import sys

from tests.probe.helpers import QUICK, RANK, STUCK, collect, start_stuck
from tests.support import POSTMORTEM
from tests.support.catalogue import SCENARIOS
from tests.support.launch import start_job
from tests.support.polling import wait_for

BYSTANDER = "import {}, time; print('ready', flush=True); time.sleep(86400)"


def start_bystander(sandbox, python, module, **options):
    return sandbox.start([python, "-c", BYSTANDER.format(module)], **options)


def test_only_the_job_is_taken(sandbox):
    bystanders = [
        start_bystander(sandbox, sandbox.python("jax"), "jax"),
        start_bystander(sandbox, sandbox.python("torch"), "torch"),
        start_bystander(sandbox, sys.executable, "os", env={"SLURM_PROCID": "0"}),
    ]
    inheriting = start_bystander(sandbox, sys.executable, "sys", env=RANK)
    job = start_job(sandbox, SCENARIOS["torch-fork-never-joins"])
    for bystander in (*bystanders, inheriting):
        bystander.wait_for_output("ready")
    dump = collect(sandbox, "--pid-all", *QUICK)
    assert dump.statuses.keys() == {job.launcher.pid, *job.pids.values()}
    assert dump.manifest["whole_host"]
    assert dump.json(f"pid-{job.pids[0]}/process.json")["versions"]["torch"].startswith("2.")

    sandbox.kill(-job.launcher.pid)
    sandbox.kill(inheriting.pid)
    wait_for(lambda: not {inheriting.pid, *job.pids.values()} & set(sandbox.pids()))
    done = sandbox.postmortem("collect", "--pid-all", "-o", "none")
    assert done.returncode == 1
    assert f"  {bystanders[1].pid}  " in done.stderr
    assert not (sandbox.folder / "none").exists()


def test_a_peer_that_shows_no_sign_yet_and_a_home_made_launcher_are_taken(sandbox):
    ranks = f"[subprocess.Popen({[sys.executable, str(STUCK), 'sleep']}, env=env) for env in ({RANK}, {{}})]"
    launcher = sandbox.start([sys.executable, "-c", f"import subprocess; {ranks}[0].wait()"])
    wait_for(lambda: launcher.output().count("ready") == 2)
    stranger = start_stuck(sandbox, "sleep", cwd="/")
    statuses = collect(sandbox, "--pid-all", *QUICK).statuses
    assert len(statuses) == 3
    assert launcher.pid in statuses
    assert stranger.pid not in statuses


def test_match_takes_children_and_not_the_shell_that_called_us(sandbox):
    job = start_stuck(sandbox, "zombie")
    start_stuck(sandbox, "sleep")
    sandbox.run(["sh", "-c", shlex.join([POSTMORTEM, "collect", "--match", "py zombie", *QUICK]) + "; true"])
    (capture,) = (sandbox.folder / "dumps").iterdir()
    assert sorted(int(path.name[4:]) for path in capture.glob("pid-*"))[0] == job.pid
    assert len(list(capture.glob("pid-*"))) == 2


def test_a_pid_that_is_not_there_costs_the_others_nothing(sandbox):
    job = start_stuck(sandbox, "sleep")
    dump = collect(sandbox, "--pid", job.pid, 99999, *QUICK)
    assert dump.statuses == {job.pid: "seen"}
    assert "pid 99999 on w0: there is no such process" in dump.gaps


def test_one_slurm_job_among_two(sandbox):
    ours, _ = (start_stuck(sandbox, "sleep", env={**RANK, "SLURM_JOB_ID": job}) for job in ("7", "8"))
    code = (
        "from postmortem.probe.discovery import *; print(*(p.pid for p in find(Options(pid_all=True, slurm_job='7'))))"
    )
    assert sandbox.run([sys.executable, "-c", code]).stdout == f"{ours.pid}\n"


def test_a_server_is_found_by_its_titles_with_its_client(sandbox):
    sleep = "import time; print('ready', flush=True); time.sleep(86400)"
    home = {"PYTHONHOME": sys.base_prefix}
    starts = f"import subprocess; subprocess.run(['VLLM::EngineCore', '-c', {sleep!r}], executable={sys.executable!r})"
    client = sandbox.start([sys.executable, "-c", starts], env=home)
    bystander = start_bystander(sandbox, sys.executable, "os")
    client.wait_for_output("ready")
    statuses = collect(sandbox, "--pid-all", *QUICK).statuses

    assert len(statuses) == 2 and client.pid in statuses and bystander.pid not in statuses
