"""`collect` and `doctor` on hosts that lack something, and when called wrongly."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.probe.helpers import QUICK, RANK, Dump, collect, start_stuck
from tests.support import POSTMORTEM, ROOT
from tests.support.runtimes import program

SHARED = ("schema", "activity", "knowledge", "secrecy")
SHIPPED = """
import dataclasses, json, sys
sys.path.insert(0, "probe.zip")
from postmortem.probe.capture import capture
from postmortem.probe.options import Options
print(json.dumps(dataclasses.asdict(capture(Options(pid_all=True, samples=1)))))
"""


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "Say what to collect"),
        ("--pid-all --pid 1", 2, "only one of"),
        ("--match (", 2, "not a regular expression"),
        ("--pid-all --samples 0", 2, "--samples is 1 or more"),
        ("--pid-all --interval nan", 2, "--interval is a number"),
        ("--pid-all --native lldb", 2, "gdb, attach or none"),
        ("--pid-all", 1, "No training job was found"),
        ("--pid 99999", 1, "There is no process 99999"),
        ("--match nobody", 1, "matches 'nobody'"),
        ("--pid 1 -o /etc/hosts/dumps", 1, "Cannot write to /etc/hosts/dumps"),
    ],
)
def test_bad_input(sandbox, arguments, status, message):
    done = sandbox.postmortem("collect", *arguments.split())
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not (sandbox.folder / "dumps").exists()


def test_a_full_disk_keeps_what_fitted(sandbox):
    job = start_stuck(sandbox, "sleep")
    sandbox.run(["sh", "-c", "mkdir small && mount -t tmpfs -o size=80k tmpfs small"], check=True)
    done = sandbox.postmortem("collect", "--pid", job.pid, "--samples", "30", "--interval", "0", "-o", "small/dumps")
    assert done.returncode == 1
    assert "No space left on device. Free some space" in done.stderr
    sandbox.run(["cp", "-r", "small/dumps", "."], check=True)
    dump = Dump(sandbox.folder / "dumps")
    assert "the disk filled" in dump.gaps
    assert dump.statuses == {job.pid: "seen"}
    assert all(json.loads(path.read_text()) for path in dump.folder.rglob("*") if path.is_file())


def test_without_gdb_and_with_no_path_to_py_spy(sandbox):
    job = start_stuck(sandbox, "sleep")
    bare = ["env", "PATH=/nowhere", POSTMORTEM]
    done = sandbox.run([*bare, "collect", "--pid", job.pid, "--samples", "1"], check=True)
    dump = Dump(sandbox.folder / "dumps")
    assert dump.last(job.pid, "py-spy.json").exists()
    (gap,) = dump.manifest["gaps"]
    assert gap["why"] == "gdb is not installed"
    assert gap["remedy"] in done.stderr
    assert f"missing  gdb: not installed, so there will be no native stacks\n         {gap['remedy']}" in (
        sandbox.run([*bare, "doctor"], check=True).stdout
    )


def test_from_a_zip_on_a_bare_python_38(sandbox):
    job = start_stuck(sandbox, "sleep", env=RANK)
    with zipfile.ZipFile(sandbox.folder / "probe.zip", "w") as archive:
        for pattern in ("__init__.py", "probe/**/*.py", *(f"{name}/*.py" for name in SHARED)):
            for path in (ROOT / "postmortem").glob(pattern):
                archive.write(path, path.relative_to(ROOT))
    result = json.loads(sandbox.run([sandbox.python("python3.8"), "-I", "-c", SHIPPED], check=True).stdout)
    assert "sleep" in Dump(sandbox.folder / "dumps").last(job.pid, "gdb.txt").read_text()
    if not shutil.which("py-spy", path="/usr/local/bin:/usr/bin"):
        (gap,) = result["gaps"]
        assert gap["remedy"] == "Run: /srv/envs/python3.8/bin/python -m pip install --upgrade py-spy"


def test_without_the_right_to_trace(sandbox):
    job = start_stuck(sandbox, "sleep", env=RANK)
    powerless = [program("setpriv"), "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace", POSTMORTEM]
    done = sandbox.run([*powerless, "collect", "--pid", job.pid, "--samples", "1"], check=True)
    dump = Dump(sandbox.folder / "dumps")
    assert dump.statuses == {job.pid: "refused"}
    assert dump.main_task(job.pid)["state"] == "S"
    assert "--cap-add SYS_PTRACE" in done.stderr
    assert "--cap-add SYS_PTRACE" in sandbox.run([*powerless, "collect", "--pid-all"]).stderr


def test_a_terminal_gets_a_progress_bar_and_a_pipe_does_not(sandbox):
    job = start_stuck(sandbox, "sleep")
    command = [POSTMORTEM, "collect", "--pid", job.pid, *QUICK]
    assert "\x1b" not in sandbox.run(command).stderr
    ours, theirs = os.openpty()
    sandbox.run(command, stderr=theirs, stdout=subprocess.DEVNULL, env={"TERM": "xterm"}, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours)
    os.close(theirs)
    assert "sample 1" in shown
    assert "1/1" in shown


def test_the_time_limit_keeps_what_there_is(sandbox):
    job = start_stuck(sandbox, "sleep")
    dump = collect(sandbox, "--pid", job.pid, "--samples", "9", "--interval", "600", "--timeout", "100")
    assert dump.manifest["samples"] == 1
    assert "Pass a larger --timeout" in dump.gaps
    assert dump.last(job.pid, "gdb.txt").exists()


def test_collecting_loads_no_framework_and_no_analysis():
    code = "import sys, postmortem.api.collect; print({'torch', 'torch_xla', 'networkx', 'jinja2'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize(("megabytes", "has_stacks"), [(300, True), (40, False)])
def test_gdb_keeps_within_what_the_cgroup_can_spare(sandbox, megabytes, has_stacks):
    """The cgroup's files are made up, in both versions' forms."""
    job = start_stuck(sandbox, "sleep")
    files = {"memory.max": 1024, "memory.current": 1024 - megabytes}
    files |= {"memory/memory.limit_in_bytes": 1024, "memory/memory.usage_in_bytes": 1024 - megabytes}
    script = "mount -t tmpfs tmpfs /sys/fs/cgroup; cd /sys/fs/cgroup; mkdir memory"
    script += "".join(f"; echo {size << 20} >{name}" for name, size in files.items())
    sandbox.run(["sh", "-ec", script], check=True)
    dump = collect(sandbox, "--pid", job.pid, "--samples", "1")
    assert dump.json("host.json")["facts"]["cgroup limit"] == f"1.0 GiB, {1024 - megabytes} MiB used"
    assert dump.last(job.pid, "py-spy.json").exists()
    assert ("more memory than the job can spare" in dump.gaps) != has_stacks
    if has_stacks:
        stacks = dump.last(job.pid, "gdb.txt").read_text()
        assert "Py_RunMain () " in stacks
        assert ") at " not in stacks


def test_the_index_stands_for_every_file_of_the_processes(sandbox):
    job = start_stuck(sandbox, "sleep")
    dump = collect(sandbox, "--pid", job.pid, "--samples", "1")
    (index,) = dump.folder.rglob("index.json")
    sizes = {str(path.relative_to(index.parent)): path.stat().st_size for path in index.parent.glob("pid-*/**/*.*")}
    assert {name.rpartition("/")[2] for name in sizes} >= {"process.json", "state.json", "py-spy.json", "gdb.txt"}
    assert {name: file["size"] for name, file in json.loads(index.read_text())["files"].items()} == sizes
