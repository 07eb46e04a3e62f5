"""A log that repeats itself is read in part, and gives what reading it whole would."""

import json
import random
import re
import subprocess

import pytest

import postmortem
from benchmarks.made_up import CULPRIT, logs
from postmortem.model.events import Event, Launch, Step
from postmortem.parsers.text import budget, chunks, floods
from tests.reading.helpers import dumps_in, findings_in, of_type

LOST = "RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.{}]:{}"
WRITERS = {
    "torch": lambda rank, stamp, text: f"[rank{rank}]: {text}",
    "srun": lambda rank, stamp, text: f"{rank:3}: {text}",
    "stamped": lambda rank, stamp, text: f"{stamp} [default{rank % 8}]:[rank{rank}]: {text}",
    "hosts that differ in a letter": lambda rank, stamp, text: f"[pod/w{'abcdef'[rank % 6]}{rank // 6}/main] {text}",
    "JSON": lambda rank, stamp, text: json.dumps({"log": f"[rank{rank}]: {text}\n", "time": stamp}),
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 16 << 10)


def flood(write=WRITERS["torch"], lines=4000, ranks=24):
    chance = random.Random(0)
    return [
        write(number % ranks, f"2025-03-04T05:06:07.{number:06}Z", LOST.format(chance.randrange(250), number))
        for number in range(lines)
    ]


def events_in(lines):
    return of_type(findings_in("\n".join(lines) + "\n"), Event)


def ends_by_writer(events):
    ends = {}
    for event in events:
        if "Connection closed" in event.text:
            ends[event.who] = ends.get(event.who, (event.source.line,))[0], event.source.line
    return ends


def report(path):
    return json.loads(postmortem.render(postmortem.diagnose(path), "json"))


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_each_writer_keeps_its_first_and_last_line_under_their_numbers(monkeypatch, write):
    lines = flood(write)
    lines[2000] = write(101, "2025-03-04T05:06:07.002000Z", LOST.format(1, 2000))
    thinned = events_in(lines)
    monkeypatch.setattr(floods, "KEPT_AT_EACH_END", len(lines))
    whole = events_in(lines)
    assert len(ends_by_writer(whole)) == 25
    assert ends_by_writer(thinned) == ends_by_writer(whole)
    assert all(event.text in lines[event.source.line - 1] for event in thinned)
    assert len(thinned) < len(whole) * 0.7


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (
            "NVRM: Xid (PCI:0000:3b:00): 13, pid=41, name=python, x",
            "NVRM: Xid (PCI:0000:3b:00): 79, pid=41, name=python, x",
        ),
        (
            "[Rank 10] Watchdog caught collective operation timeout",
            "[Rank 11] Watchdog caught collective operation timeout",
        ),
    ],
)
def test_a_line_that_differs_in_a_number_that_we_read_is_no_repeat(usual, odd):
    assert [event.source.line for event in events_in([usual] * 2000 + [odd] + [usual] * 2000) if event.text == odd] == [
        2001
    ]


def test_a_flood_from_more_writers_than_a_chunk_has_lines_is_still_thinned(monkeypatch):
    lines = flood(lines=30_000, ranks=600)
    thinned = events_in(lines)
    assert len(thinned) < len(lines) * 0.7
    assert set(ends_by_writer(thinned).values()) == {(rank + 1, 29_401 + rank) for rank in range(600)}


def test_a_traceback_within_a_flood_is_whole_though_its_lines_repeat():
    lines = flood()
    frames = ['[rank3]:   File "/srv/train.py", line 8, in walk'] * 40
    lines[2000:2000] = ["[rank3]: Traceback (most recent call last):", *frames, "[rank3]: " + LOST.format(1, 1)]
    assert [len(event.frames) for event in events_in(lines) if event.frames] == [40]


def test_pasted_stacks_are_no_flood():
    dump = 'Process {0}: python train.py\nPython v3.11.7\n\nThread {0} (idle): "MainThread"\n    f (train.py:3)\n\n'
    assert len(dumps_in("".join(map(dump.format, range(1000, 3000))))) == 2000


def test_steps_among_and_below_a_flood_keep_their_numbers():
    lines = [
        line for number, error in enumerate(flood()) for line in (error, f"step {number} loss 1.0")[: 1 + number % 2]
    ]
    steps = of_type(events_in(lines), Step)
    assert steps[-1].number == 3999
    assert all(lines[step.source.line - 1] == step.text for step in steps)


def test_of_nccls_calls_each_of_thousands_of_processes_keeps_its_last(monkeypatch):
    monkeypatch.setattr(logs, "WRITERS", 4200)
    monkeypatch.setattr(budget, "MAX_BYTES", 1 << 20)
    launches = of_type(findings_in("".join(logs.nccl_calls(step, 0.5) for step in range(4200 * 3))), Launch)
    last = {launch.who: launch.seq for launch in launches}
    assert (len(last), set(last.values())) == (4200, {2})


def test_past_the_budget_the_last_rank_is_still_blamed_and_the_remedy_ends_the_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "MAX_BYTES", 100_000)
    logs.write_timeouts(tmp_path / "job.log", 64)
    cut = report(tmp_path / "job.log")
    (gap,) = cut["gaps"]
    (tmp_path / "parts").mkdir()
    subprocess.run([*re.search("`(.*)`", gap["remedy"])[1].split(), "../job.log"], cwd=tmp_path / "parts", check=True)
    in_parts = report(tmp_path / "parts")
    assert not in_parts["gaps"]
    for each in (cut, in_parts):
        assert (each["verdict"]["cause"], each["verdict"]["culprits"]) == ("mismatched-collective", [CULPRIT])
