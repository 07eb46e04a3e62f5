"""A collection cuts no blocked call short, and still gives its stack."""

import re
import sys

import pytest

from tests.probe.helpers import BY_ATTACHING, Dump, collect, frames_by_thread, plain_gdb, start_blocked_calls
from tests.support.polling import wait_for

PRINTS_INTO_A_SLOW_PIPE = """
import os, sys, time
if sys.argv[1] == "write":
    open("writer", "w").write(str(os.getpid()))
    for _ in range(int(sys.argv[2])):
        print("x" * 1_000_000)
        if os.path.exists("collected"):
            break
    open("written", "w").write(str(_ + 1))
else:
    while sys.argv[2] == "1" and not os.path.exists("collected"):
        time.sleep(0.01)
    print("read", sum(map(len, iter(lambda: os.read(0, 4096), b""))))
"""


def functions(frames):
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", frames, re.MULTILINE)


@pytest.mark.parametrize("frame_pointers", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
def test_no_call_returns_and_each_stack_is_the_one_that_gdb_gives(sandbox, frame_pointers):
    job = start_blocked_calls(sandbox, frame_pointers)

    dump = collect(sandbox, "--pid", job.pid, "--samples", "2", "--interval", "0.1")

    assert (job.output(), dump.gaps) == ("", "")
    ours, theirs = (
        frames_by_thread(dump.last(job.pid, "gdb.txt").read_text()),
        frames_by_thread(plain_gdb(sandbox, job.pid)),
    )
    assert {name: functions(ours[name]) for name in ours} == {name: functions(theirs[name]) for name in theirs}
    job.wait_for_output("in_write returned 65536")  # gdb's own attach does the harm


@pytest.mark.parametrize("lines", [1, 10**6], ids=["blocked", "streaming"])
def test_a_print_into_a_pipe_loses_nothing(sandbox, lines):
    (sandbox.folder / "piped.py").write_text(PRINTS_INTO_A_SLOW_PIPE)
    job = sandbox.start(
        ["sh", "-c", f"{sys.executable} -u piped.py write {lines} | {sys.executable} piped.py read {lines}"]
    )
    pid = wait_for(lambda: (sandbox.folder / "writer").exists() and (sandbox.folder / "writer").read_text())

    collect(sandbox, "--pid", pid, "--samples", "6", "--interval", "0.05")

    (sandbox.folder / "collected").touch()
    assert job.wait() == 0
    assert job.output() == f"read {1_000_001 * int((sandbox.folder / 'written').read_text())}\n"


def test_gdb_attaches_to_such_a_process_only_when_asked_to(sandbox):
    job = start_blocked_calls(sandbox)

    sandbox.run([sys.executable, "-c", BY_ATTACHING, "collect", "--pid", job.pid, "--samples", "1"], check=True)

    assert job.output() == "" and "`--native attach`" in Dump(sandbox.folder / "dumps").gaps
    forced = collect(sandbox, "--pid", job.pid, "--samples", "1", "--native", "attach", output="forced")
    assert "in_write" in forced.last(job.pid, "gdb.txt").read_text()


def test_a_stack_that_needs_an_unknown_register_is_marked_as_cut_short(sandbox):
    job = start_blocked_calls(sandbox, "-fno-omit-frame-pointer")
    no_guesses = (
        "from postmortem.probe.native import merged; merged._GUESSES = 0; import postmortem.cli.main as m; m.main()"
    )

    sandbox.run([sys.executable, "-c", no_guesses, "collect", "--pid", job.pid, "--samples", "1"], check=True)

    dump = Dump(sandbox.folder / "dumps")
    assert re.search(
        r"in_write\(\).*\nBacktrace stopped: the thread was not paused", dump.last(job.pid, "gdb.txt").read_text()
    )
    assert "it ends early" in dump.gaps
