"""What scanners are fed, and what is kept of what they find."""

import json

import pytest

from postmortem.model.clock import Stamp
from postmortem.model.common import Gap, Identity, ProcessIds
from postmortem.parsers.sections import SectionScanner
from postmortem.parsers.text import budget, chunks
from postmortem.parsers.text.lines import MAX_LINE
from postmortem.parsers.text.scanner import Follow, Scanner
from postmortem.parsers.text.stamps import parse_stamp
from tests.reading.helpers import findings_in, of_type

NEW_YEAR = 1735689600  # 2025-01-01T00:00:00Z
NEW_LEAP_YEAR = 946684800


def fed(text, wish=lambda line, log: None, triggers=("BOOM",)):
    lines = []

    def feed(self, line):
        lines.append(line)
        return wish(line, self.log)

    findings = findings_in(text, (type("Spy", (Scanner,), {"triggers": triggers, "feed": feed}),))
    assert not [gap for gap in of_type(findings, Gap) if "failed on it" in gap.why]
    return lines


PREFIXES = {
    "[rank3]: ": ProcessIds(rank=3),
    "[rank3]:[E710 18:00:32.422479216 File.cpp:757] ": ProcessIds(rank=3),
    "[rank3]:[E File.cpp:757] ": ProcessIds(rank=3),
    "rank3: ": ProcessIds(rank=3),
    "[default1]:": ProcessIds(local_rank=1),
    "[rank1]:[rank9]: ": ProcessIds(rank=9, local_rank=1),
    "2021-07-08 08:28:12 10.0.0.2 [3] ": ProcessIds(host="10.0.0.2", node=3),
    " 3: ": ProcessIds(task=3),
    "P1 3: ": ProcessIds(task=3),
    "[1,3]<stderr>:": ProcessIds(task=3),
    "[prterun-n1-77@1,3]<stdout>:": ProcessIds(task=3),
    "[3]<stderr>:": ProcessIds(task=3),
    "[1,mpirank:3,algo-1]<stderr>:": ProcessIds(task=3, host="algo-1"),
    "[1]:": ProcessIds(local_rank=1),
    "logs/rank_3.log:812:": ProcessIds(rank=3),
    "logs/node_rank_3.log:7:": ProcessIds(),
    "gpu1: ": ProcessIds(host="gpu1"),
    "[3] ": ProcessIds(task=3),
    "[n1:00090] ": ProcessIds(host="n1", pid=90),
    "[pod/job-2/main] ": ProcessIds(host="job-2"),
    "\x1b[36m(Worker pid=90, ip=10.0.0.2)\x1b[0m ": ProcessIds(host="10.0.0.2", pid=90),
    "(pid=90) ": ProcessIds(pid=90),
    "(worker1, rank=1, pid=77, ip=10.0.0.2) ": ProcessIds(host="10.0.0.2", node=1),
    "gpu-07: ": ProcessIds(host="gpu-07"),
    "10.0.0.2: ": ProcessIds(host="10.0.0.2"),
    "trainer-1  | ": ProcessIds(host="trainer-1"),
    "n1:90:95 [2] ": ProcessIds(host="n1", pid=90),
    "Jun  1 19:30:02 n1 kernel: [  12.000001] ": ProcessIds(host="n1"),
    "2025-06-11T19:30:02+0200 n1 python[77]: ": ProcessIds(host="n1"),
    "[Tue Jun 11 19:30:02 2025] ": ProcessIds(),
    "[  +0.000316] ": ProcessIds(),
    "E0710 18:00:32.422479    90 file.cc:57] ": ProcessIds(),
    "W0512 18:23:44.412000 4090 torch/distributed/run.py:897] ": ProcessIds(pid=4090),
    "W0512 18:23:44.412000 140211223344 torch/distributed/run.py:897] ": ProcessIds(),
    "2023-11-20 15:08:41.226736: F tsl/statusor.cc:33] ": ProcessIds(),
    "[2023-07-25 08:14:17,101] [INFO] [launch.py:315:sigkill_handler] ": ProcessIds(),
    "2025-01-02T03:04:05.123456789Z stderr F ": ProcessIds(),
    "ERROR:torch.distributed.elastic:": ProcessIds(),
    "> > ": ProcessIds(),
    "> 2025-01-02T03:04:05Z [pod/j-0/c]  3: [default1]:[rank25]: ": ProcessIds(
        host="j-0", task=3, local_rank=1, rank=25
    ),
    " 3: gpu-07: [rank25]:E0710 18:00:32.422479 90 file.cc:57] ": ProcessIds(host="gpu-07", task=3, rank=25),
}


@pytest.mark.parametrize(("prefix", "who"), PREFIXES.items())
def test_prefixes(prefix, who):
    [line] = fed(f"{prefix}before\n{prefix}  BOOM here \n{prefix}after\n")
    assert (line.text, line.who, line.source.line) == ("  BOOM here", who, 2)


@pytest.mark.parametrize(
    "text",
    [
        "3: BOOM",
        "[1] 77 BOOM",
        "bf16: BOOM",
        "[Rank 3] BOOM",
        "[rank: 3] BOOM",
        "srun: BOOM",
        "KeyError: BOOM",
        "[0]: BOOM",
    ],
)
def test_what_only_looks_like_a_prefix_stays(text):
    [line] = fed(f"a\nb\n{text}\nc\n")
    assert (line.text, line.who) == (text, ProcessIds())


@pytest.mark.parametrize(
    ("text", "task"),
    [
        ("0: start\n1: BOOM\n2: end\n", None),
        ("0: step 5\n1: BOOM\n2: step 6\n", 1),
        ("1: [rank1]: BOOM\n", 1),
        ("7: 0: a\n7: 1: BOOM\n7: 2: a\n", 7),
    ],
)
def test_tasks_are_told_from_a_numbered_list(text, task):
    assert fed(text)[0].who.task == task


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("[rank0]: BOOM a[rank1]: BOOM b", [(0, "BOOM a"), (1, "BOOM b")]),
        ("[rank0]: 5%|#| 1/9 [00:03<00:10,  3.7it/s, v=4]BOOM", [(None, "BOOM")]),
        ("1%\r2%\r[rank1]: BOOM\r3%", [(1, "BOOM")]),
        ("BOOM*** SIGTERM BOOM", [(None, "BOOM"), (None, "*** SIGTERM BOOM")]),
        (
            "BOOM: Original Traceback (most recent call last):",
            [(None, "BOOM: Original Traceback (most recent call last):")],
        ),
        ("BO\x1b[1;31mOM &lt;a&gt;\xa0b\r", [(None, "BOOM <a> b")]),
    ],
)
def test_one_line_may_have_several_writers(text, parts):
    assert [(line.who.rank, line.text) for line in fed(f"{text}\n")] == parts


def test_a_launchers_prefix_holds_for_all_that_is_drawn_on_its_line():
    [line] = fed("[1,3]<stderr>:1%\r2%\rBOOM\n")
    assert line.who == ProcessIds(task=3)


@pytest.mark.parametrize(
    ("record", "host"),
    [
        ({"log": '[rank1]: "BOOM"\n', "stream": "stderr", "time": "2025-01-01T00:00:00Z"}, None),
        ({"MESSAGE": '[rank1]: "BOOM"', "_HOSTNAME": "n1", "__REALTIME_TIMESTAMP": f"{NEW_YEAR}000000"}, "n1"),
        (
            {
                "textPayload": 'a\n[rank1]: \x1b[31m"BOOM"',
                "timestamp": "2025-01-01T00:00:00Z",
                "resource": {"labels": {"pod_name": "j-0"}},
            },
            "j-0",
        ),
    ],
)
def test_json_lines(record, host):
    [line] = fed(f"{json.dumps(record)}\n", triggers=('"BOOM"',))
    assert (line.text, line.who, line.time.seconds) == ('"BOOM"', ProcessIds(host=host, rank=1), NEW_YEAR)


@pytest.mark.parametrize(
    ("text", "stamp"),
    [
        ("2025-01-01T02:00:01.5+02:00", Stamp(NEW_YEAR + 1.5, "utc", 0.1, 7200)),
        ("2024-12-31 23:30:00 -0030", Stamp(NEW_YEAR, "utc", 1, -1800)),
        ("Wed, 01 Jan 2025 00:00:00 +0000", Stamp(NEW_YEAR, "utc")),
        ("Wed Jan  1 00:00:00 UTC 2025", Stamp(NEW_YEAR, "utc")),
        ("2025-01-01_00:00:02", Stamp(NEW_YEAR + 2, "local")),
        ("01/01/2025 12:00:02 AM", Stamp(NEW_YEAR + 2, "local")),
        ("102 00:00:00.25", Stamp(NEW_LEAP_YEAR + 86400.25, "yearless", 0.01)),
        ("0229 00:00:00", Stamp(NEW_LEAP_YEAR + 59 * 86400, "yearless")),
        ("20250101 00:00:00", Stamp(NEW_YEAR, "local")),
        ("Jan  2 00:00:00", Stamp(NEW_LEAP_YEAR + 86400, "yearless")),
        ("Jan 2 00:01", Stamp(NEW_LEAP_YEAR + 86460, "yearless", 60)),
        ("00:01:01", Stamp(61, "daily")),
        ("12.5", Stamp(12.5, "boot", 0.1)),
        (str(NEW_YEAR), Stamp(NEW_YEAR, "utc")),
        ("2025-13-01 00:00:00", None),
        ("soon", None),
    ],
)
def test_stamps(text, stamp):
    assert parse_stamp(text) == stamp


def test_the_writers_own_stamp_comes_before_the_collectors():
    [line] = fed("2025-01-01T00:00:00Z E0101 09:00:00.000000 9 a.cc:1] BOOM")
    assert [stamp.clock for stamp in line.stamps] == ["utc", "yearless"]
    assert line.time.clock == "yearless"


def test_a_line_without_a_time_can_have_that_of_a_skipped_one():
    times = []
    fed(
        "00:00:01 a\n00:00:02 b\nc\nBOOM\nBOOM\n00:00:03 BOOM\n",
        lambda line, log: times.append(log.last_time().seconds),
    )
    assert times == [2, 2, 3]


def test_a_stream_is_followed_among_others():
    text = "[rank0]: BOOM\n[rank1]: a\n[rank0]: b\n[rank0]: end\n[rank0]: c\n"
    assert [line.text for line in fed(text, lambda line, log: Follow.STREAM if line.text != "end" else None)] == [
        "BOOM",
        "b",
        "end",
    ]
    assert [line.text for line in fed(text, lambda line, log: Follow.ALL if line.triggers else None)] == ["BOOM", "a"]


def test_a_silent_stream_is_given_up():
    assert len(fed("[rank0]: BOOM\n" + "[rank1]: a\n" * 3000 + "[rank0]: b\n", lambda line, log: Follow.STREAM)) == 1


def test_a_weak_trigger_that_leads_nowhere_is_muted():
    weak = type("Weak", (Emitting,), {"weak_triggers": ("BOOM",)})
    assert findings_in("BOOM\n" * 1500, (weak,))[-1].source.line == 1000


def test_a_muted_trigger_is_not_fed():
    assert len(fed("BOOM\n" * 5, lambda line, log: log.mute("BOOM"))) == 1


@pytest.mark.parametrize("size", [50, 51, 333])
def test_the_size_of_a_chunk_changes_nothing(monkeypatch, size):
    text = "".join(f"line {number}{' BOOM' * (number % 7 == 0)} \xe9\r\n" for number in range(1, 200))
    monkeypatch.setattr(chunks, "CHUNK_BYTES", size)
    above = []
    lines = fed(text, lambda line, log: above.append(next(log.before())))
    assert [(line.number, line.text) for line in lines] == [(n, f"line {n} BOOM \xe9") for n in range(7, 200, 7)]
    assert [(line.number, line.text) for line in above] == [(n, f"line {n} \xe9") for n in range(6, 199, 7)]


def test_an_endless_line_is_read_in_pieces():
    first, second = fed("." * 3_000_000 + "BOOM\nBOOM")
    assert (first.number, second.number) == (1, 2)
    assert first.text.endswith("BOOM") and len(first.text) <= MAX_LINE
    assert "limit of 16,384 characters" in of_type(findings_in("." * 3_000_000), Gap)[0].why


class Emitting(Scanner):
    triggers = ("BOOM",)

    def feed(self, line):
        if "bug" in line.text:
            raise KeyError("bug")
        self.log.emit(Identity(line.who, line.text, line.source), line.text)


def test_of_a_flood_the_ends_are_kept_and_all_that_is_rare():
    findings = findings_in("BOOM\n" * 1000 + "[rank1]: BOOM\nrare BOOM\n" + "BOOM\n" * 1000, (Emitting,))
    assert [found.source.line for found in findings] == [*range(1, 51), 1001, 1002, *range(1953, 2003)]


def test_past_the_budget_repeats_are_left_out_and_no_rank(monkeypatch):
    monkeypatch.setattr(budget, "MAX_BYTES", 100_000)
    text = "".join(f"[rank{n}]: BOOM\n" * 3 for n in range(1000))
    *findings, rare, gap = findings_in(text + "rare BOOM", (Emitting,))
    assert {found.who.rank for found in findings} == set(range(1000))
    assert len(findings) < 1100
    assert rare.origin == "rare BOOM"
    assert "repeats were left out" in gap.why


def test_where_even_the_ranks_do_not_fit_the_gap_says_so(monkeypatch):
    monkeypatch.setattr(budget, "MAX_BYTES", 50_000)
    monkeypatch.setattr(budget, "MAX_BYTES_OF_FIRSTS", 100_000)
    *findings, gap = findings_in("".join(f"[rank{n}]: BOOM\n" for n in range(1000)), (Emitting,))
    assert len(findings) < 200
    assert "whole processes were left out" in gap.why


def test_a_fault_in_a_scanner_costs_one_line():
    gap, *others = findings_in("BOOM\nBOOM bug\nBOOM\n", (Emitting,))
    assert (gap.what, len(others)) == ("Line 2 of input", 2)


@pytest.mark.parametrize(
    ("above", "who"),
    [
        ("==> logs/rank2.log <==\na\n\n==> logs/rank3.log <==", ProcessIds(rank=3)),
        ("==> logs/rank2.log <==\na\n\n==> agent.log <==", ProcessIds()),
        ("$ tail -n 5 out/rank_3.err | cut -c-80", ProcessIds(rank=3)),
        ("$ cat rank2.log rank3.log", ProcessIds()),
        ("$ cat rank1*.log", ProcessIds()),
        ("$ grep rank3 job.log", ProcessIds()),
        ("$ cat rank3.log\na\nroot@n1:/srv# squeue", ProcessIds()),
        ("```\n$ cat rank3.log\na\n```", ProcessIds()),
        ("me@login:~$ cat slurm-7.out", ProcessIds()),
        ("me@n1:~$ sudo dmesg -T | tail", ProcessIds(host="n1")),
        ("me@login:~$ ssh n2 journalctl -k", ProcessIds(host="n2")),
        ("$ kubectl logs -n ml --previous job-2 -c main", ProcessIds(host="job-2")),
        ("$ kubectl logs -l job=a", ProcessIds()),
    ],
)
def test_a_section_of_a_paste_is_of_the_log_that_it_shows(above, who):
    [found] = findings_in(f"{above}\nstep 1\nBOOM\n", (SectionScanner, Emitting))
    assert found.who == who
