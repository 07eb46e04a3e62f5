"""Python's globals, frames and exceptions, on every version."""

import ctypes
import json
import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from postmortem.model.common import Gap, Identity
from postmortem.model.progress import Counters, PoolResult, Uncaught
from postmortem.model.system import ProcessFacts
from postmortem.probe import memory
from postmortem.probe.elf import MappedFile, Mapping
from postmortem.probe.memory.interpreter import find_interpreter
from postmortem.probe.memory.space import Space, Unreadable
from tests.memory.reading import findings_of, findings_once, outer_pid
from tests.probe.helpers import QUICK, collect
from tests.support import ROOT
from tests.support.capture import report_on
from tests.support.polling import wait_for
from tests.support.runtimes import program

TARGET = Path(__file__).with_name("pjrt.py")
TOKEN = "opensesame-1234"
SLOW = [pytest.param(f"python3.{minor}", marks=pytest.mark.slow) for minor in (9, 10, 12, 13, 14)]


@pytest.fixture(params=["ours", "/usr/bin/python3", "python3.8", *SLOW])
def python(request, sandbox):
    if request.param.startswith("python3."):
        return sandbox.python(request.param)
    return sys.executable if request.param == "ours" else program(request.param)


def start(sandbox, python, *arguments, **env):
    started = sandbox.start([python, TARGET, *arguments], env={"HF_TOKEN": TOKEN, **env})
    return outer_pid(sandbox, started.pid)


def line_of(code):
    return next(
        number for number, line in enumerate(TARGET.read_text().splitlines(), 1) if line.strip().startswith(code)
    )


def assert_raised_in_fail(failure, index):
    assert failure.exception == f"ValueError: bad batch é€ <hidden>, {index}"
    assert failure.frames[0][:3] == ("fail", str(TARGET), line_of("raise ValueError"))


def test_globals_environment_and_version(sandbox, python):
    pid = start(sandbox, python, "threads", "wait", "return")
    found = findings_once(pid, lambda found: found.all(PoolResult))
    assert found.one(Counters).variables == memory.read_counters(pid) == {"step": 41, "negative": -(2**45), "größe": 7}
    assert (found.one(Identity).who.rank, found.one(Identity).world_size) == (300, 512)
    facts = found.one(ProcessFacts)
    assert facts.environment["RANK"] == "17" and "HF_TOKEN" not in facts.environment
    assert facts.versions["python"] == sandbox.run([python, "-V"]).stdout.split()[1]
    assert not found.all(Gap) and not found.all(Uncaught)
    space = Space(pid)
    assert find_interpreter(space).hash is not None
    space.close()


@pytest.mark.parametrize(("state", "ranks"), [("unset", []), ("materialised", [300])])
def test_only_attributes_that_were_set_give_a_rank(sandbox, python, state, ranks):
    pid = start(sandbox, python, "threads", "wait", "return", STATE=state)
    found = findings_once(pid, lambda found: found.all(PoolResult))
    assert [identity.who.rank for identity in found.all(Identity)] == ranks


@pytest.mark.parametrize("pool", ["threads", "processes"])
@pytest.mark.parametrize("fates", ["return wait raise return", "raise wait wait", "return raise wait raise"])
def test_what_a_pool_hides(sandbox, python, pool, fates):
    ended = {index: fate for index, fate in enumerate(fates.split()) if fate != "wait"}
    pid = start(sandbox, python, pool, *fates.split())
    results = findings_once(pid, lambda found: len(found.all(PoolResult)) == len(ended)).all(PoolResult)
    assert {result.index: "raise" if result.exception else "return" for result in results} == ended
    for result in results:
        assert result.of_processes == (pool == "processes")
        assert result.ordinal == (None if result.of_processes else 8 + result.index)
        if result.exception:
            assert_raised_in_fail(result, result.index)
            assert (result.frames[1].function, result.frames[1].line) == ("task", line_of("fail(index)"))


def test_the_exception_of_a_script_that_lingers_in_an_exit_hook(sandbox, python):
    found = findings_once(start(sandbox, python, "uncaught"), lambda found: found.all(Uncaught))
    assert_raised_in_fail(found.one(Uncaught), 0)
    assert [frame.function for frame in found.one(Uncaught).frames] == ["fail", "<module>"]


def test_other_programs_and_ended_ones_give_nothing():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert findings_of(process.pid) == [] and memory.read_counters(process.pid) == {}
    assert findings_of(process.pid) == [] and memory.read_counters(process.pid) == {}


def test_a_pointer_into_a_device_is_not_followed(monkeypatch):
    held = ctypes.create_string_buffer(b"registers", 64)
    at = ctypes.addressof(held)
    device = MappedFile(0, "/dev/accel0", ("00:05", 1), False, [Mapping(at + 16, at + 32, "rw-s", 0)])
    monkeypatch.setattr("postmortem.probe.memory.space.mapped_files", lambda _: [device])
    with closing(Space(os.getpid())) as space:
        assert space.fetch(at, 16).startswith(b"registers") and space.fetch(at + 32, 8) == bytes(8)
        for start, size in ((at, 17), (at + 31, 8), (at, 64)):
            with pytest.raises(Unreadable, match="device"):
                space.fetch(start, size)


def test_the_reader_itself_runs_on_python_3_8(sandbox):
    target = sandbox.start([sys.executable, TARGET, "uncaught"], env={"HF_TOKEN": TOKEN})
    findings_once(outer_pid(sandbox, target.pid), lambda found: found.all(Uncaught))
    code = f"from postmortem.probe import memory; print(memory.read({target.pid})['memory.json'].decode())"
    reading = json.loads(sandbox.run([sandbox.python("python3.8"), "-B", "-c", code], cwd=ROOT, check=True).stdout)
    assert reading["uncaught"]["exception"].startswith("ValueError") and "gaps" not in reading


DEEP = """
import sys, threading, time
def descend(depth):
    if depth:
        return descend(depth - 1)
    print("ready", flush=True)
    time.sleep(86400)
threading.Thread(target=threading.Event().wait, name="idler").start()
sys.setrecursionlimit(20000)
descend(int(sys.argv[1]))
"""


def collect_deep(sandbox, python, depth):
    (sandbox.folder / "deep.py").write_text(DEEP)
    job = sandbox.start([python, "deep.py", depth])
    job.wait_for_output("ready")
    wait_for(lambda: sandbox.status(job.pid)["State"][0] == "S")
    return collect(sandbox, "--pid", job.pid, *QUICK), job.pid


def test_a_stack_that_is_too_deep_for_py_spy_is_read_at_both_ends(sandbox, python):
    dump, pid = collect_deep(sandbox, python, 9000)

    threads = {thread["thread_name"]: thread for thread in dump.json(dump.last(pid, "py-spy.json"))}
    frames = [(frame["name"], frame["line"]) for frame in threads["MainThread"]["frames"]]
    assert (*frames[:2], frames[-1]) == (("descend", 7), ("descend", 5), ("<module>", 10))
    assert threads.keys() == {"MainThread", "idler"} and threads["MainThread"]["os_thread_id"] == pid
    assert "too deep for py-spy" in dump.gaps and "upgrade" not in dump.gaps


@pytest.mark.slow
def test_free_threaded_python_gives_its_stacks_and_is_named_as_the_cause_of_what_is_missing(sandbox):
    dump, pid = collect_deep(sandbox, sandbox.python("free-threaded"), 1)

    main = next(thread for thread in dump.json(dump.last(pid, "py-spy.json")) if thread["os_thread_id"] == pid)
    assert [(each["name"], each["line"]) for each in main["frames"]] == [
        ("descend", 7),
        ("descend", 5),
        ("<module>", 10),
    ]
    assert "free-threaded Python" in dump.gaps and "upgrade" not in dump.gaps
    assert report_on(dump.folder)["stack_groups"]
