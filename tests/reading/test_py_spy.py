import json

import pytest
from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.model.common import Gap, ProcessIds
from postmortem.model.stacks import StackDump
from postmortem.model.system import ProcessFacts
from postmortem.parsers.py_spy_json import DOCUMENT
from tests.reading.helpers import dumps_in, findings_in, functions, of_type


def process(pid, parent=""):
    return (
        f"Process {pid}: python a.py\nPython v3.11.7 (/usr/bin/python3.11)\n{parent}\n"
        f'Thread {pid} (idle): "MainThread"\n    f (a.py:3)\n    <module> (a.py:9)\n'
    )


def test_subprocesses():
    findings = findings_in(process(90) + "\n" + "-" * 80 + "\n" + process(91, "Parent Process 90: python a.py\n"))
    assert [(dump.who.pid, dump.command) for dump in of_type(findings, StackDump)] == [
        (n, "python a.py") for n in (90, 91)
    ]
    assert [(facts.who.pid, facts.parent) for facts in of_type(findings, ProcessFacts) if facts.parent] == [(91, 90)]


def test_a_command_that_the_terminal_wrapped():
    [dump] = dumps_in("rank 3:\n" + process(90).replace("a.py\nPython", "a.py --lo\ncal_rank=1\nPython"))
    assert (dump.who, dump.command) == (ProcessIds(pid=90, rank=3), "python a.py --local_rank=1")


def test_headers():
    [dump] = dumps_in('Thread 0x7F01 (active+gil): "a"\n    f (a.py)\nThread 91 (idle)\n')
    assert [(t.tid, t.pthread, t.name, t.active, t.owns_gil, t.frames) for t in dump.threads] == [
        (None, 0x7F01, "a", True, True, (Frame("f", "a.py"),)),
        (91, None, None, False, None, ()),
    ]


def test_native_frames():
    [dump] = dumps_in(
        "Thread 9 (idle)\n    0x7f02 (libc.so.6)\n    a::(anonymous namespace)::b<int, long> (libx.so)\n"
        "    wait (futex.h:3)\n    f (<frozen importlib._bootstrap>:241)\n (a.py:9)\nI tried that (twice)\n"
    )
    assert dump.threads[0].frames == (
        Frame("??", "libc.so.6", None, True),
        Frame("a::(anonymous namespace)::b<int, long>", "libx.so", None, True),
        Frame("wait", "futex.h", 3, True),
        Frame("f", "<frozen importlib._bootstrap>", 241),
        Frame("<module>", "a.py", 9),
    )


def test_dumps_without_their_first_lines_are_told_apart():
    text = "".join(f'Thread {pid} (idle): "MainThread"\n    f (a.py:3)\nThread {pid + 5} (idle)\n' for pid in (10, 20))
    assert [(dump.who.pid, len(dump.threads)) for dump in dumps_in(text)] == [(10, 2), (20, 2)]


def test_equal_stacks_are_one_object():
    assert dumps_in(process(1))[0].threads[0].frames is dumps_in(f"> {process(2)}")[0].threads[0].frames


@pytest.mark.parametrize(
    ("heading", "who"),
    [
        ("rank 3:", ProcessIds(rank=3)),
        ("Rank3", ProcessIds(rank=3)),
        ("[rank 3]", ProcessIds(rank=3)),
        ("**Rank 3** (the stuck one)\n\n```", ProcessIds(rank=3)),
        ("### rank=3 on gpu-07", ProcessIds(rank=3, host="gpu-07")),
        ("py-spy of the process with rank 3 (all others look the same):", ProcessIds(rank=3)),
        ("==> dumps/rank3.txt <==", ProcessIds(rank=3)),
        ("local rank 1, node 2:", ProcessIds(local_rank=1, node=2)),
        ("--- worker 2 ---", ProcessIds(node=2)),
        ("=== gpu-07 ===", ProcessIds(host="gpu-07")),
        ("=== host w1 ===\nrank 3:", ProcessIds(host="w1", rank=3)),
        ("rank 3 (GPU 0%), waiting in all-reduce:", ProcessIds(rank=3)),
        ("Rank 3 backtrace", ProcessIds(rank=3)),
        ("GPU 1:", ProcessIds(local_rank=1)),
        ("$ ssh -p 22 me@n2 py-spy dump -p 90", ProcessIds(host="n2")),
        ("me@n2:~/run$ sudo py-spy dump --pid 90  # rank 3", ProcessIds(host="n2", rank=3)),
        ("$ kubectl exec -it job-2 -- py-spy dump -p 90", ProcessIds(host="job-2")),
        ("$ gcloud compute tpus tpu-vm ssh pod --worker=2 --command 'py-spy dump -p 90'", ProcessIds(node=2)),
        ("rank 3 (pid 77):", ProcessIds()),
        ("rank 3 finished epoch 2", ProcessIds()),
        ("ranks 0-2:", ProcessIds()),
        ("rank 0, 1 and 2:", ProcessIds()),
        ("rank 1 / rank 2:", ProcessIds()),
        ("All except rank 3:", ProcessIds()),
        ("Rank 3 is fine, the others show:", ProcessIds()),
        ("The one that waits for rank 3:", ProcessIds()),
        ("rank 3:\nstep 5 loss 0.1", ProcessIds()),
    ],
)
def test_headings(heading, who):
    assert dumps_in(f"{process(80)}\n{heading}\n{process(90)}")[1].who == replace(who, pid=90)


def test_a_host_stands_over_several_dumps_and_a_rank_over_one():
    dumps = dumps_in(f"== n1 ==\nrank 0:\n{process(1)}{process(2)}== n2 ==\n{process(3)}{process(4)}")
    assert [(dump.who.host, dump.who.rank) for dump in dumps[::2]] == [("n1", 0), ("n2", None)]
    assert (dumps[1].who.rank, dumps[3].who.host) == (None, "n2")


def as_json(pid, *tids):
    frames = [{"name": "f", "filename": "/x/a.py", "short_filename": "a.py", "module": None, "line": 3, "locals": None}]
    entries = [
        {"pid": pid, "os_thread_id": tid, "thread_name": None, "owns_gil": False, "frames": frames} for tid in tids
    ]
    return json.dumps(entries, indent=2).encode()


def test_json_lists_in_a_row():
    data = as_json(1, 2, 1) + b"\n" + as_json(5, 5)
    assert DOCUMENT.recognises(data)
    assert [[thread.tid for thread in dump.threads] for dump in DOCUMENT.parse(data, "x")] == [[1, 2], [5]]


def test_json_that_is_cut_off_keeps_its_whole_threads():
    gap, dump = DOCUMENT.parse(as_json(1, 2, 1)[:-40], "x")
    assert isinstance(gap, Gap)
    assert [(thread.tid, functions(thread)) for thread in dump.threads] == [(2, ["f"])]
