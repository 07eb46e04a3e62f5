"""Our native stacks are plain gdb's, to the letter."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.probe.helpers import ATTACH, Dump, collect, frames_by_thread, plain_gdb, start_stuck
from tests.support.catalogue import SCENARIOS
from tests.support.launch import start_job
from tests.support.runtimes import program

# These wake by themselves, and may stand elsewhere a moment later.
RESTLESS = re.compile(r'"(?:gloo_tcp_loop|event_engine|grpc_global_tim|lifeguard)"')
SLOW_SKELETONS = """
import time
from postmortem.cli.main import main
from postmortem.probe.native import trimmed_library
make = trimmed_library.make
trimmed_library.make = lambda *arguments: time.sleep(1.5) or make(*arguments)
main()
"""
EARLY_GDB_DIES = """
from postmortem.cli.main import main
from postmortem.probe.native import offline
start = offline.Unwinder.start_early
def start_and_kill(unwinder, *arguments):
    start(unwinder, *arguments)
    unwinder._early._child.kill()
    unwinder._early._child.wait()
offline.Unwinder.start_early = start_and_kill
main()
"""
PARKED = """
#include <unistd.h>
namespace NAME { template <typename T> __attribute__((noinline)) void park(T) { write(1, "ready\\n", 6); pause(); } }
extern "C" void enter() { NAME::park(1L); }
char ballast[4 << 20] = {1};
"""


def assert_same_as_plain_gdb(sandbox, pid, ours, expected):
    theirs = frames_by_thread(plain_gdb(sandbox, pid))
    ours = frames_by_thread(ours)
    assert ours.keys() == theirs.keys()
    assert expected in "".join(ours.values())
    for header in theirs:
        is_cut_short = " in epoll_wait (" in ours[header] and theirs[header].startswith(ours[header])  # never paused
        assert RESTLESS.search(header) or is_cut_short or ours[header] == theirs[header]


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        pytest.param(replace(SCENARIOS["torch-queue"], size=2, culprits=(1,)), "c10d::Work::wait(", id="torch"),
        pytest.param(SCENARIOS["xla-event"], "TensorCollectionBarrier(", marks=pytest.mark.slow, id="xla"),
        pytest.param(SCENARIOS["jax-sleep"], "GlooCommunicator::", marks=pytest.mark.slow, id="jax"),
    ],
)
def test_a_hung_rank(sandbox, scenario, expected):
    job = start_job(sandbox, scenario)
    pid = next(pid for rank, pid in job.pids.items() if rank not in scenario.culprits)
    ours = collect(sandbox, "--pid-all", "--samples", "1").last(pid, "gdb.txt").read_text()
    assert_same_as_plain_gdb(sandbox, pid, ours, expected)


def test_a_signal_handler_on_its_own_stack(sandbox):
    job = start_stuck(sandbox, "signal_handler")
    ours = collect(sandbox, "--pid", job.pid, "--samples", "1").last(job.pid, "gdb.txt").read_text()
    assert_same_as_plain_gdb(sandbox, job.pid, ours, "<signal handler called>")


def build_parked(folder, namespace):
    """A program, not position-independent, that parks in a library large enough to get a trimmed library."""
    folder.mkdir()
    compiler = [program("g++"), "-w", "-xc++", "-"]
    library = [f"-DNAME={namespace}", "-shared", "-fPIC", "-o", folder / "libpark.so"]
    subprocess.run([*compiler, *library], input=PARKED, text=True, check=True)
    main = 'extern "C" void enter(); int main() { enter(); return 1; }'
    link = ["-no-pie", f"-L{folder}", "-lpark", "-Wl,-rpath,$ORIGIN", "-o", folder / "park"]
    subprocess.run([*compiler, *link], input=main, text=True, check=True)


def test_a_program_that_is_not_python_by_either_way(sandbox):
    build_parked(sandbox.folder / "app", "host")
    job = sandbox.start([sandbox.folder / "app" / "park"])
    job.wait_for_output("ready")
    dump = collect(sandbox, "--pid", job.pid, "--samples", "1")
    assert dump.gaps == ""
    assert_same_as_plain_gdb(sandbox, job.pid, dump.last(job.pid, "gdb.txt").read_text(), "void host::park<long>(long)")
    attached = sandbox.run([sys.executable, "-c", ATTACH, job.pid]).stdout
    assert_same_as_plain_gdb(sandbox, job.pid, attached, "void host::park<long>(long)")


def test_a_container_is_read_from_its_host_with_its_own_libraries(sandbox):
    for name in ("host", "container"):
        build_parked(sandbox.folder / name, name)
    script = 'mount --bind container host; "$PWD/host/park" & exec "$@"'
    inside = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, "sh"]
    job = sandbox.start([*inside, sys.executable, "-c", "import time; print('awake', flush=True); time.sleep(86400)"])
    job.wait_for_output("ready")
    job.wait_for_output("awake")
    dump = collect(sandbox, "--pid", job.pid, "--samples", "1")
    _, python, parked = sorted(dump.statuses)
    assert dump.gaps == ""
    assert "container::park<long>" in dump.last(parked, "gdb.txt").read_text()
    assert dump.json(f"pid-{python}/process.json")["inner_pid"] == 1
    assert dump.json(dump.last(python, "py-spy.json"))[0]["os_thread_id"] == python


def test_a_program_that_was_deleted_is_still_read(sandbox):
    build_parked(sandbox.folder / "app", "deleted")
    job = sandbox.start([sandbox.folder / "app" / "park"])
    job.wait_for_output("ready")
    (sandbox.folder / "app" / "park").unlink()
    text = collect(sandbox, "--pid", job.pid, "--samples", "1").last(job.pid, "gdb.txt").read_text()
    assert text.endswith(" in main ()\n")


def test_gdb_waits_for_a_skeleton_that_is_slow_to_make(sandbox):
    build_parked(sandbox.folder / "app", "late")
    job = sandbox.start([sandbox.folder / "app" / "park"])
    job.wait_for_output("ready")
    sandbox.run([sys.executable, "-c", SLOW_SKELETONS, "collect", "--pid", job.pid, "--samples", "1"], check=True)
    assert "late::park<long>" in Dump(sandbox.folder / "dumps").last(job.pid, "gdb.txt").read_text()


def test_a_gdb_that_died_while_we_sampled_is_started_anew(sandbox):
    job = start_stuck(sandbox, "signal_handler")
    sandbox.run([sys.executable, "-c", EARLY_GDB_DIES, "collect", "--pid", job.pid, "--samples", "1"], check=True)
    dump = Dump(sandbox.folder / "dumps")
    assert "gdb failed" not in dump.gaps
    assert_same_as_plain_gdb(sandbox, job.pid, dump.last(job.pid, "gdb.txt").read_text(), "<signal handler called>")
