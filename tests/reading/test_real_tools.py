"""The parsers, on what the real tools print for a real process."""

import fcntl
import os
import pty
import select
import signal
import struct
import sys
import termios
import time
from pathlib import Path

import pytest

from postmortem.evidence.reading import read
from postmortem.model.stacks import StackDump
from postmortem.model.system import ProcessState
from tests.reading.helpers import dumps_in, findings_in, functions, of_type, stacks
from tests.support.polling import wait_for
from tests.support.runtimes import program
from tests.support.sandbox import Sandbox

PARKED = Path(__file__).with_name("parked.py")
PY_SPY = str(Path(sys.executable).with_name("py-spy"))


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("tools")) as sandbox:
        yield sandbox


def park(box):
    job = box.start([sys.executable, str(PARKED)])
    job.wait_for_output("parked")
    wait_for(lambda: box.status(job.pid)["State"].startswith("S"), "the main thread to sleep")
    return job


@pytest.fixture(scope="module")
def pid(box):
    return park(box).pid


def gdb(box, *arguments):
    return box.run([program("gdb"), "-nx", "-batch", *arguments], check=True).stdout


@pytest.fixture(scope="module")
def plain(box, pid):
    [dump] = dumps_in(gdb(box, "-p", str(pid), "-ex", "thread apply all bt"))
    return dump


def test_gdb(plain, pid):
    first, second, main = plain.threads
    assert plain.who.pid == main.tid == pid
    assert first.frames is second.frames
    assert "PyThread_acquire_lock_timed" in functions(first)
    assert "Py_RunMain" in functions(main)


def test_gdb_with_locals(box, pid, plain):
    [dump] = dumps_in(gdb(box, "-p", str(pid), "-ex", "thread apply all bt full"))
    assert stacks(dump) == stacks(plain)


@pytest.mark.parametrize("typed", [True, False], ids=["typed, so wrapped", "given with -ex, so broken by the pager"])
def test_gdb_on_a_small_terminal(box, pid, plain, typed):
    commands = ["thread apply all bt", "detach", "quit"]
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 20, 70, 0, 0))
    arguments = ["-nx", "-q", "-p", str(pid), *(() if typed else (f"--ex={command}" for command in commands))]
    process = box.popen(["env", "TERM=xterm", program("gdb"), *arguments], stdin=theirs, stdout=theirs, stderr=theirs)
    shown = b""
    deadline = time.monotonic() + 60
    while (ready := select.select([ours], [], [], 0.1)[0]) or process.poll() is None:
        assert time.monotonic() < deadline, shown[-300:]
        shown += os.read(ours, 1 << 16) if ready else b""
        if ready and shown.endswith(b"without paging--"):
            os.write(ours, b"\n")
        elif ready and shown.endswith(b"(gdb) "):
            os.write(ours, f"{commands.pop(0)}\n".encode())
    os.close(ours)
    os.close(theirs)
    assert b"\x1b[3" in shown and b"--Type <RET>" in shown
    [dump] = dumps_in(shown)
    assert dump.who.pid == pid
    assert stacks(dump) == stacks(plain)


def test_gdb_on_a_core(box, pid, plain):
    gdb(box, "-p", str(pid), "-ex", "gcore core")
    [dump] = dumps_in(gdb(box, sys.executable, "core", "-ex", "bt", "-ex", "thread apply all bt"))
    assert (dump.who.pid, dump.fatal_signal) == (pid, None)
    assert stacks(dump) == stacks(plain)


@pytest.mark.parametrize("flags", [[], ["--locals"], ["--native"], ["--native", "--locals"]], ids=" ".join)
def test_py_spy_says_the_same_in_text_and_json(box, pid, flags, tmp_path):
    command = [PY_SPY, "dump", "--pid", str(pid), *flags]
    [text] = dumps_in(box.run(command, check=True).stdout)
    (tmp_path / "dump").write_text(box.run([*command, "--json"], check=True).stdout)
    [json] = of_type(next(read([str(tmp_path / "dump")])).findings, StackDump)

    def gist(dump):
        return [(t.tid, t.name, [(f.function, f.line, f.native) for f in t.frames], t.locals) for t in dump.threads]

    assert text.who.pid == json.who.pid == pid
    assert gist(text) == gist(json)
    worker = json.threads[1]
    index = functions(worker).index("park")
    assert (worker.name, worker.frames[index].file) == ('w "0"', str(PARKED))
    assert worker.frames[0].native == ("--native" in flags)
    if "--locals" in flags:
        assert list(worker.locals[index]) == ["lock", "step", "text"]
        assert worker.locals[index]["step"] == "3"


def test_eu_stack(box, pid, plain):
    [dump] = dumps_in(box.run([program("eu-stack"), "-m", "-s", "-p", str(pid)], check=True).stdout)
    assert (dump.who.pid, set(stacks(dump))) == (pid, set(stacks(plain)))
    assert "Py_RunMain" in functions(dump.threads[0])


def test_faulthandler(box):
    job = park(box)
    box.kill(job.pid, signal.SIGUSR1)
    job.wait_for_output("in <module>")
    box.kill(job.pid, signal.SIGSEGV)
    job.wait()
    asked, died = dumps_in(job.output())
    assert (asked.fatal_signal, died.fatal_signal) == (None, "SIGSEGV")
    assert [functions(thread)[0] for thread in died.threads] == ["park", "park", "<module>"]
    assert sum(thread.faulted for thread in died.threads) == 1


@pytest.mark.parametrize(
    "command",
    ["ps auxww", "ps auxww | grep parked", "ps -eLo pid,tid,lstart,stat,wchan,args", "top -bn1", "cat /proc/{}/status"],
)
def test_listings_of_processes(box, pid, command):
    findings = findings_in(box.run(["sh", "-c", command.format(pid)], check=True).stdout)
    assert [state.state for state in of_type(findings, ProcessState) if state.who.pid == pid] == ["S"]
