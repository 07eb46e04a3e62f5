"""What `/proc` and py-spy tell of a process, through the dump and its parser."""

import pytest

from postmortem.model.system import Capture, ProcessState
from postmortem.parsers.capture import DOCUMENT
from tests.probe.helpers import QUICK, collect, start_stuck
from tests.support.polling import wait_for


def parse(path):
    data = path.read_bytes()
    assert DOCUMENT.recognises(data[:4096])
    return list(DOCUMENT.parse(data, path.name))


def main_task(dump, pid):
    (state,) = parse(dump.last(pid, "state.json"))
    assert isinstance(state, ProcessState)
    return next(task for task in state.tasks if task.tid == pid)


def test_each_wait_names_what_it_is_on(sandbox):
    pids = [start_stuck(sandbox, way).pid for way in ("fifo", "tcp", "sleep")]
    dump = collect(sandbox, "--pid", *pids, *QUICK)
    fifo, tcp, sleep = (main_task(dump, pid) for pid in pids)
    assert (fifo.syscall, fifo.target, fifo.sleeping) == ("openat", "shard.fifo", False)
    assert (tcp.syscall, tcp.target, tcp.timeout) == ("poll", "tcp:127.0.0.1:7001", pytest.approx(600, abs=1))
    assert (sleep.sleeping, sleep.timeout) == (True, pytest.approx(86400, abs=300))


@pytest.mark.parametrize(("way", "call"), [("flock", "flock"), ("lockf", "fcntl")])
def test_a_file_lock_names_its_holder(sandbox, way, call):
    holder = start_stuck(sandbox, way)
    holder.wait_for_output("locked")
    waiter = start_stuck(sandbox, way)
    wait_for(lambda: "->" in (sandbox.proc / "locks").read_text())
    dump = collect(sandbox, "--pid", holder.pid, waiter.pid, *QUICK)
    task, path = main_task(dump, waiter.pid), str(sandbox.folder / "cache.lock")
    assert (task.syscall, task.target, task.lock_holder) == (call, path, holder.pid)
    assert [parse(dump.last(job.pid, "state.json"))[0].held_locks for job in (holder, waiter)] == [(path,), ()]


def test_an_old_python_gets_its_thread_ids_and_its_sleep(sandbox):
    job = start_stuck(sandbox, "threads", python=sandbox.python("python3.8"))
    dump = collect(sandbox, "--pid", job.pid, *QUICK)
    threads = {thread["thread_name"]: thread for thread in dump.json(dump.last(job.pid, "py-spy.json"))}
    assert threads["MainThread"]["os_thread_id"] == job.pid
    tids = {tid for pid, tid in sandbox.thread_states() if pid == job.pid}
    assert {thread["os_thread_id"] for thread in threads.values()} == tids
    assert dump.json(f"pid-{job.pid}/process.json")["versions"]["python"] == "3.8"


def test_a_zombie_is_gone_and_keeps_its_exit_status(sandbox):
    job = start_stuck(sandbox, "zombie")
    dump = collect(sandbox, "--pid", job.pid, *QUICK)
    capture = parse(dump.folder / "manifest.json")[0]
    assert isinstance(capture, Capture)
    (child,) = capture.processes.keys() - {job.pid}
    assert capture.processes == {job.pid: "seen", child: "gone"}
    assert parse(dump.last(child, "state.json"))[0].exit_status == 3 << 8


@pytest.mark.parametrize(
    ("rest", "complaint"),
    [
        ('"format": 2, "pid": 1, "time": 1, "state": "S"}', "format 2"),
        ('"format": 1, "pid": "one", "time": 1, "state": "S"}', "Expected `int`.*pid"),
        ('"format": 1, "pid": 1}', "missing.*`time`"),
        ('"format": 1, "pid": 1, "time": 1, "state": "S", "tasks": [{"tid": 1, "state": 5}]}', "`str`.*state"),
        ('"format": 1, "pid": 1, "ti', "truncated"),
    ],
)
def test_a_garbled_file_is_refused(rest, complaint):
    with pytest.raises(ValueError, match=complaint):
        list(DOCUMENT.parse(b'{"postmortem": "state", ' + rest.encode(), "state.json"))


def test_a_key_of_a_later_release_is_passed_over():
    data = b'{"postmortem": "state", "format": 1, "pid": 1, "time": 1, "state": "S", "new": []}'
    assert [state.state for state in DOCUMENT.parse(data, "state.json")] == ["S"]
