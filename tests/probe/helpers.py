"""Starting a stuck program, and reading the dump of it."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.polling import wait_for
from tests.support.runtimes import program
from tests.support.sandbox import children_of

STUCK = Path(__file__).with_name("stuck.py")
RANK = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "localhost"}
QUICK = ("--samples", "1", "--native", "none")
ATTACH = (
    "import sys; from postmortem.probe.native import attach; print(attach.backtrace('gdb', int(sys.argv[1]), 60)[0])"
)
BY_ATTACHING = """
from postmortem.cli.main import main
from postmortem.probe.native import snapshot
snapshot.is_supported = lambda: False
main()
"""


def start_blocked_calls(sandbox, *options):
    """Returns once each of its threads is blocked."""
    built = sandbox.folder / "blocked"
    source = STUCK.with_name("blocked_calls.cpp")
    subprocess.run([program("g++"), "-w", "-pthread", *options, source, "-o", built], check=True)
    job = sandbox.start(["unshare", "--ipc", built])

    def are_all_blocked():
        return [state for (pid, _), state in sandbox.thread_states().items() if pid == job.pid] == ["S"] * 15

    wait_for(are_all_blocked, "every thread to block")
    return job


def start_stuck(sandbox, way, *arguments, python=sys.executable, state="S", **options):
    started = sandbox.start([python, STUCK, way, *arguments], **options)
    started.wait_for_output("ready\n")
    if state:
        wait_for(lambda: sandbox.status(started.pid)["State"][0] == state, f"state {state}")
    return started


class Dump:
    """The one capture in a dump folder."""

    def __init__(self, dumps):
        (self.folder,) = dumps.iterdir()
        self.manifest = self.json("manifest.json")
        self.statuses = {int(pid): status for pid, status in self.manifest["processes"].items()}
        self.gaps = "\n".join("{what}: {why}. {remedy}".format_map(gap) for gap in self.manifest["gaps"])

    def json(self, name):
        return json.loads((self.folder / name).read_text())

    def last(self, pid, name):
        return self.folder / f"pid-{pid}" / f"sample-{self.manifest['samples'] - 1}" / name

    def main_task(self, pid):
        return next(task for task in self.json(self.last(pid, "state.json"))["tasks"] if task["tid"] == pid)

    def everything(self):
        return b"".join(path.read_bytes() for path in self.folder.rglob("*") if path.is_file()).decode("latin-1")


def collect(sandbox, *arguments, output="dumps", **options):
    sandbox.postmortem("collect", *arguments, "-o", output, check=True, **options)
    return Dump(sandbox.folder / output)


def frames_by_thread(text):
    """Of gdb's output: each thread's id and name, and its frames, to the letter."""
    threads = re.findall(r"^Thread \d+ \(.*?(LWP \d+)\)?(.*)\):\n((?:#.*\n)+)", text, re.MULTILINE)
    return {lwp + name: frames for lwp, name, frames in threads}


def plain_gdb(sandbox, pid):
    quiet = ["-ex", "set print frame-arguments none", "-ex", "set print entry-values no"]
    return sandbox.run(["gdb", "-nx", "-batch", "-p", pid, *quiet, "-ex", "thread apply all bt"]).stdout


def is_undisturbed(sandbox, pid):
    states = {state for (process, _), state in sandbox.thread_states().items() if process == pid}
    return bool(states) and not states & set("TtZ") and sandbox.status(pid)["TracerPid"] == "0"


def outer_pid(started):
    """A started command's pid as this machine numbers it."""
    (pid,) = children_of(started.popen.pid)
    return pid


def await_tracer(sandbox, pid):
    """Returns within microseconds of the attach."""
    status = sandbox.proc / str(pid) / "status"
    wait_for(lambda: any("TracerPid:\t0" not in status.read_text() for _ in range(2000)), "a tracer", interval=0)


def family(pid):
    """A process and its descendants, as this machine numbers them."""
    return [pid, *(member for child in children_of(pid) for member in family(child))]


def start_steady(sandbox, steps=10**9, pace=0.005):
    """The healthy job, and its ranks' pids."""
    job = sandbox.start([sandbox.python("torch"), STUCK.with_name("steady.py"), steps, pace])
    wait_for(lambda: job.output().count("running") == 2, job.output, timeout=600)
    return job, [int(pid) for pid in re.findall(r"running (\d+)", job.output())]
