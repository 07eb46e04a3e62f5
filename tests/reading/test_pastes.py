"""faulthandler, eu-stack, pystack, `ps`, `/proc/PID/status`, and JSON among other text."""

import json
from pathlib import Path

import pytest

from postmortem.activity.frames import Frame
from postmortem.model.common import ProcessIds
from postmortem.model.stacks import StackDump
from postmortem.model.system import ProcessFacts, ProcessState
from postmortem.parsers import cloud_logging
from tests.reading.helpers import dumps_in, findings_in, functions, of_type


def paste(name):
    return (Path(__file__).with_name("pastes") / f"{name}.txt").read_text()


def test_faulthandler():
    waiting, dead = dumps_in(paste("faulthandler"))
    assert (waiting.who, waiting.fatal_signal) == (ProcessIds(local_rank=1), None)
    assert waiting.threads[0].frames == (Frame("step", "/srv/train.py", 31), Frame("<module>", "/srv/train.py", 50))
    assert (dead.who, dead.fatal_signal) == (ProcessIds(local_rank=0), "SIGSEGV")
    assert [(t.kind, t.pthread & 0xFF, t.name, t.faulted, functions(t)) for t in dead.threads] == [
        ("python", 0x11, "feeder", False, []),
        ("python", 0x10, "python", True, ["launch", "<module>"]),
        ("native", 0x10, None, True, ["scatter", "??"]),
    ]


def test_faulthandler_dumps_without_a_title_end_with_their_main_thread():
    thread = 'Thread 0x{} (most recent call first):\n  File "a.py", line 3 in {}\n\n'.format
    dumps = dumps_in(thread(1, "_bootstrap") + thread(2, "<module>") + thread(3, "_bootstrap") + thread(4, "<module>"))
    assert [len(dump.threads) for dump in dumps] == [2, 2]


@pytest.mark.parametrize(("above", "rank"), [("rank 3:", 3), ("=== rank 3 saves ===", None), ("[rank3]:", None)])
def test_a_line_of_the_log_does_not_number_a_death(above, rank):
    [dump] = dumps_in(f"{above}\nFatal Python error: Aborted\n\nThread 0x1 (most recent call first):\n")
    assert dump.who.rank == rank


def test_a_traceback_is_no_dump():
    assert dumps_in('Traceback (most recent call last):\n  File "a.py", line 3, in f\nKeyError: 1\n') == []


def test_eu_stack():
    [dump] = dumps_in(paste("eu-stack"))
    assert dump.who == ProcessIds(host="n1", pid=90)
    assert [[frame[:2] for frame in thread.frames] for thread in dump.threads] == [
        [("poll", "/lib/libc.so.6"), ("c10d::Work::wait", "/srv/libtorch_cpu.so"), ("??", "/srv/libtorch_python.so")],
        [("??", None)],
    ]


def test_pystack():
    [dump] = dumps_in(paste("pystack"))
    [thread] = dump.threads
    assert (dump.who.pid, dump.fatal_signal, thread.owns_gil, thread.locals) == (
        90,
        "SIGABRT",
        True,
        {2: {"number": "3"}},
    )
    assert thread.frames == (
        Frame("abort", "abort.c", 79, True),
        Frame("scatter", "/srv/libops.so", None, True),
        Frame("step", "/srv/train.py", 31),
        Frame("<module>", "/srv/train.py", 50),
    )


def test_ps_and_status():
    findings = findings_in(paste("processes"))
    assert [(*facts.who.host_and_pid, facts.parent, facts.command) for facts in of_type(findings, ProcessFacts)] == [
        ("n1", 90, None, "python -u fit.py --local-rank=0"),
        ("n1", 91, None, None),
        ("n2", 92, 70, "python -u fit.py --local-rank=0"),
        ("n2", 93, None, None),
        ("n2", 94, 70, "/opt/bin/python3.11 fit.py"),
    ]
    running, zombie, on_disk, traced = states = of_type(findings, ProcessState)
    assert [(state.who.pid, state.state) for state in states] == [(90, "R"), (91, "Z"), (92, "D"), (93, "t")]
    assert (running.rss_bytes, zombie.rss_bytes) == (2 << 20, 0)
    assert (on_disk.tasks[0].wait_channel, traced.tracer) == ("folio_wait_bit", 555)


@pytest.mark.parametrize(("title", "pids"), [("Tasks: 1 total", [90]), ("Threads: 1 total", [])])
def test_top(title, pids):
    table = "PID USER PR NI VIRT RES SHR S %CPU %MEM TIME+ COMMAND\n90 me 20 0 9g 2g 1g T 0.0 1.2 3:20.1 pt_main_thread"
    assert [state.who.pid for state in of_type(findings_in(f"{title}\n\n{table}"), ProcessState)] == pids


def test_py_spy_json_among_prose():
    [dump] = dumps_in(paste("py-spy-json"))
    [thread] = dump.threads
    assert (dump.who, thread.source.line, thread.frames) == (
        ProcessIds(pid=90, rank=2),
        4,
        (("save", "/srv/train.py", 88, 0),),
    )


def test_cloud_logging_with_the_newest_entry_first():
    lines = ["Thread 0x1 (most recent call first):", '  File "a.py", line 3 in f', '  File "a.py", line 9 in g']
    pod = {"labels": {"pod_name": "j-0"}}
    entries = [
        {"textPayload": text, "timestamp": f"2025-01-01T00:00:0{at}Z", "resource": pod} for at, text in enumerate(lines)
    ]
    data = json.dumps(entries[::-1], indent=2).encode()
    assert cloud_logging.DOCUMENT.recognises(data)
    [dump] = of_type(cloud_logging.DOCUMENT.parse(data, "x"), StackDump)
    assert (dump.who.host, functions(dump.threads[0])) == ("j-0", ["f", "g"])
    assert lines[0] in data.decode().splitlines()[dump.source.cited_line]


def test_lldb_gives_each_thread_once():
    (dump,) = dumps_in(paste("lldb"))

    assert dump.who.pid == 93
    assert [[frame[:3] for frame in thread.frames] for thread in dump.threads] == [
        [("poll", "libc.so.6", None), ("c10d::Work::wait", "Work.cpp", 70)],
        [("??", "libc.so.6", None)],
    ]


def test_main_threads_that_are_listed_above_one_stack_share_it():
    headers = [f'Thread {pid} (active): "MainThread"' for pid in (11, 12, 14)]

    dumps = dumps_in("\n".join([*headers, "    fit (train.py:8)"]))

    assert [(dump.who.pid, dump.threads[0].frames[0].line) for dump in dumps] == [(11, 8), (12, 8), (14, 8)]


PRINTED = ['  File "/srv/a.py", line 9, in <module>', "    fit()", '  File "/srv/a.py", line 4, in fit', "    step()"]


def test_printed_stacks_are_read_each_with_its_heading():
    dumps = dumps_in("\n".join(["rank 0:", *PRINTED, "rank 1:", *PRINTED]))

    assert [(dump.who.rank, [frame.function for frame in dump.threads[0].frames]) for dump in dumps] == [
        (0, ["fit", "<module>"]),
        (1, ["fit", "<module>"]),
    ]


@pytest.mark.parametrize(
    "lines",
    [
        ["Traceback (most recent call last):", *PRINTED],
        [*PRINTED, "KeyError: 'x'"],
        ["a.py:3: UserWarning: at", *PRINTED],
    ],
    ids=["a traceback", "one that has lost its header", "a warning's stack"],
)
def test_other_frames_are_no_printed_stack(lines):
    assert not dumps_in("\n".join(lines))
