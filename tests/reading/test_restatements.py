"""A large job's timeouts are read by their shapes, and give the report that parsing each line would."""

import json
import random
from itertools import product

import pytest

import postmortem
from benchmarks.made_up import CULPRIT, logs
from postmortem.model.events import CollectiveWait, DumpSignal, Failure
from postmortem.parsers.logs import restatements
from tests.reading.helpers import findings_in, of_type

RANKS = 48
FAULTS = ("size", "op", "absent", "lags", "in a subgroup")
UNNUMBERED = ("in a subgroup", "none")
STACK = [
    "Exception raised from checkTimeout at ProcessGroupNCCL.cpp:618 (most recent call first):",
    "frame #0: c10::Error::Error(c10::SourceLocation) + 0x96 (0x7f3a2b in /srv/site-packages/torch/lib/libc10.so)",
    "frame #1: c10d::ProcessGroupNCCL::watchdogHandler() + 0x1a (0x7f3c4d in /srv/torch/lib/libtorch_cuda.so)",
    "",
]
TERMINATE = "terminate called after throwing an instance of 'c10::DistBackendError'"
PREFIXES = {
    "torch": lambda rank, line: f"[rank{rank}]:{line}" if line.startswith("[E") else line,
    "none": lambda rank, line: line,
    "srun": lambda rank, line: f"{rank:2}: {line}",
    "kubectl": lambda rank, line: f"[pod/w{rank // 8}/main] 2025-11-21T10:17:14.{rank:06}Z [rank{rank}]:{line}",
    "JSON": lambda rank, line: json.dumps({"log": f"[rank{rank}]:{line}\n", "stream": "stderr"}),
}


def messages(version, place, group, seq, op, size, enqueued):
    """What one rank's watchdog prints, in the words of three versions of torch."""
    whole = f"[PG ID 0 PG GUID {group} Rank {place}]"
    short = f"[PG GUID {group} Rank {place}]" if version == "2.14" else f"[Rank {place}]"
    caught = (
        f"{short} Watchdog caught collective operation timeout: WorkNCCL(SeqNum={seq}, OpType={op}, NumelIn={size}, "
        f"NumelOut={size}, Timeout(ms)=600000) ran for 6000{place:02} milliseconds before timing out."
    )
    if version == "2.4":
        counters = f"{seq}, last enqueued NCCL work: {enqueued}, last completed NCCL work: {seq - 1}."
        detected = [
            f"{whole} Exception (either an error or timeout) detected by watchdog at work: {counters}",
            f"{whole} Timeout at NCCL work: {counters}",
        ]
    else:
        detected = [
            f"{whole}  failure detected by watchdog at work sequence id: {seq} PG status: last enqueued work: "
            f"{enqueued}, last completed work: {seq - 1}",
            "Stack trace of the failed collective not found, potentially because FlightRecorder is disabled.",
            f"{whole} Received a dump signal due to a collective timeout from this local rank and we will try our best "
            f"to dump the debug info. Last enqueued NCCL work: {enqueued}, last completed NCCL work: {seq - 1}.",
        ]
    return [
        caught,
        *detected,
        f"{short} Some NCCL operations have failed or timed out.",
        f"{short} To avoid data inconsistency, we are taking the entire process down.",
        f"{whole} Process group watchdog thread terminated with exception: {caught}",
    ]


def calls(fault, odd):
    """For each rank that times out: its place, its group, and what it waits in."""
    for rank in range(RANKS):
        call = {"place": rank, "group": "0(default_pg)", "seq": 42, "op": "ALLREDUCE", "size": 1024, "enqueued": 44}
        if fault == "in a subgroup" and rank // 8 == odd // 8:
            call |= {"place": rank % 8, "group": "3(tp)", "seq": 7, "enqueued": 7, "size": 64 << (rank == odd)}
        elif rank == odd:
            call |= {"size": {"size": 2048}, "op": {"op": "BROADCAST"}, "lags": {"enqueued": 42}}.get(fault, {})
        if not (fault == "absent" and rank == odd):
            yield rank, call


def random_log(chance, fault, odd, write):
    version, has_stacks = chance.choice(["2.4", "2.6", "2.14"]), chance.random() < 0.5
    queues, is_uncaught = {}, chance.random() < 0.5
    for rank, call in calls(fault, odd):
        writes = [[message] for message in messages(version, **call)]
        writes[-1] += STACK * has_stacks
        if is_uncaught:
            writes[-1] += [TERMINATE, f"  what():  {writes[-1][0]}", *STACK * has_stacks]
        queues[rank] = writes
    lines, crowd = [f"world_size={RANKS}", "step 41 loss 0.5"], chance.choice([1, 4, RANKS])
    order = chance.sample(sorted(queues), len(queues))
    while order:
        rank = chance.choice(order[:crowd])
        first, *rest = queues[rank].pop(0)
        stamped = f"[E1121 10:17:14.{len(lines):06} ProcessGroupNCCL.cpp:{600 + len(queues[rank])}] {first}"
        lines += [write(rank, line) for line in (stamped, *rest)]
        order = [each for each in order if queues[each]]
    return "\n".join(lines) + "\n"


def told(path):
    """All of a diagnosis that does not depend on which of several equal lines is quoted."""
    diagnosis = postmortem.diagnose(path)
    verdict = diagnosis.verdict
    return (
        (verdict.outcome, verdict.cause, verdict.culprits, verdict.suspect_ids, verdict.confidence, verdict.summary),
        [(rank.id, rank.state, rank.blame, rank.detail) for rank in diagnosis.ranks],
        diagnosis.timeline,
        diagnosis.progress,
        diagnosis.gaps,
    )


def compared(path, monkeypatch):
    """What both readings tell, and the share of the events that is left."""
    whole, events = told(path), of_type(findings_in(path.read_text()), CollectiveWait)
    monkeypatch.setattr(restatements, "READ_IN_FULL", 2)
    assert told(path) == whole
    return whole[0], len(of_type(findings_in(path.read_text()), CollectiveWait)) / len(events)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("fault", "prefix"), [pair for pair in product(FAULTS, PREFIXES) if pair != UNNUMBERED])
def test_both_readings_tell_the_same(tmp_path, monkeypatch, fault, prefix, seed):
    chance = random.Random(f"{fault} {prefix} {seed}")
    odd = chance.randrange(RANKS)
    (tmp_path / "job.log").write_text(random_log(chance, fault, odd, PREFIXES[prefix]))
    (_, _, culprits, *_), share = compared(tmp_path / "job.log", monkeypatch)
    may_be_open = (fault, prefix) == ("absent", "none")
    assert culprits == (() if fault == "lags" else (odd,)) or (may_be_open and not culprits)
    assert share < 0.7


@pytest.mark.parametrize("read_in_full", [2, RANKS])
@pytest.mark.parametrize("seed", range(3))
def test_without_prefixes_a_rank_in_a_subgroup_is_not_taken_for_the_global_one(
    tmp_path, monkeypatch, seed, read_in_full
):
    monkeypatch.setattr(restatements, "READ_IN_FULL", read_in_full)
    (tmp_path / "job.log").write_text(random_log(random.Random(seed), "in a subgroup", 28, PREFIXES["none"]))
    verdict = postmortem.diagnose(tmp_path / "job.log").verdict
    assert (verdict.culprits, verdict.suspect_ids) == ((), tuple(f"rank{rank}" for rank in range(24, 32)))


def test_of_two_runs_in_one_file_the_second_counts(tmp_path, monkeypatch):
    first, second = (random_log(random.Random(odd), "size", odd, PREFIXES["torch"]) for odd in (5, 9))
    restart = "[default] Worker group FAILED. 1/1 attempts left; will restart worker group\n"
    (tmp_path / "job.log").write_text(first + restart + second.replace("10:17", "11:17"))
    assert compared(tmp_path / "job.log", monkeypatch)[0][2] == (9,)


def test_a_line_of_the_second_run_is_no_restatement_of_the_first(monkeypatch):
    def logged(rank, *numbers):
        lines = messages("2.6", rank, "0(default_pg)", 42, "ALLREDUCE", 1024, 44)
        return "".join(f"[rank{rank}]:[E1121 10:17:14.1 ProcessGroupNCCL.cpp:616] {lines[at]}\n" for at in numbers)

    monkeypatch.setattr(restatements, "READ_IN_FULL", 2)
    text = "".join(logged(rank, 0, 1, 3) for rank in range(10, 20)) + logged(10, 0) + logged(19, 3)
    last = of_type(findings_in(text), CollectiveWait)[-1]
    assert (type(last), last.who.rank, last.source.line) == (DumpSignal, 19, 32)


def test_a_log_that_is_cut_before_the_last_words_blames_no_silent_rank(tmp_path, monkeypatch):
    text = random_log(random.Random(1), "absent", 7, PREFIXES["torch"])
    (tmp_path / "job.log").write_text(
        text[: text.rindex("\n", 0, text.rindex("Watchdog caught", 0, len(text) * 9 // 10))]
    )
    assert compared(tmp_path / "job.log", monkeypatch)[0][2] == ()


def test_an_uncaught_error_of_another_kind_among_the_timeouts_keeps_both_its_lines(monkeypatch):
    def aborted(rank, reason=None):
        lines = messages("2.4", rank, "0(default_pg)", 42, "ALLREDUCE", 1024, 44)
        own = [f"[rank{rank}]:[E1121 10:17:14.1 ProcessGroupNCCL.cpp:616] {line}" for line in lines]
        return "\n".join([*own, *STACK, TERMINATE, f"  what():  {reason or lines[-1]}", *STACK, ""])

    text = "".join(
        aborted(rank, "CUDA error: an illegal memory access was encountered" * (rank == 30)) for rank in range(40)
    )
    whole = findings_in(text)
    monkeypatch.setattr(restatements, "READ_IN_FULL", 2)
    assert of_type(findings_in(text), Failure) == of_type(whole, Failure) != []
    assert len(of_type(findings_in(text), CollectiveWait)) < 3 * 40


def test_a_rank_that_has_only_a_restatement_is_still_read(tmp_path, monkeypatch):
    monkeypatch.setattr(restatements, "READ_IN_FULL", 4)
    logs.write_timeouts(tmp_path / "job.log", 16)
    *above, last = (tmp_path / "job.log").read_text().splitlines(keepends=True)
    text = "".join([*(line for line in above if not line.startswith(f"[rank{CULPRIT}]")), last])
    assert [event.numel for event in of_type(findings_in(text), CollectiveWait) if event.who.rank == CULPRIT] == [4096]


def test_the_newest_torchs_timeout_names_its_group():
    caught = messages("2.14", 5, "3(tp)", 7, "ALLREDUCE", 64, 7)[0]
    (event,) = of_type(findings_in(f"[E1121 10:17:14.1 ProcessGroupNCCL.cpp:741] {caught}\n"), CollectiveWait)
    assert (event.placement.group, event.placement.group_rank, event.seq, event.numel) == ("3(tp)", 5, 7, 64)
