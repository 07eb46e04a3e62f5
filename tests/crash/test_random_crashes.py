"""Jobs of random shape with one fault, logged in each way that people have them. No other rank is ever blamed."""

import random
import re

import pytest

from tests.crash.logs import (
    BAD_LABEL,
    CLOSED,
    CUDA_OOM,
    IN_ALL_REDUCE,
    TRAINING,
    agent,
    diagnosis_of,
    prefixed,
    steps,
    text,
    torchrun,
    traceback,
    watchdog,
)  # fmt: skip

CAUSES = {
    "raise": "exception",
    "oom": "device-oom",
    "segfault": "signal",
    "kill": "terminated",
    "stall": "missed-collective",
}
EXIT_CODES = {"raise": 1, "oom": 1, "segfault": -11, "kill": -9}
BANNER = "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default"


def interleaved(rng, writers):
    queues = [lines for lines in (text(writer).splitlines() for writer in writers) if lines]
    mixed = []
    while queues:
        queue = rng.choice(queues)
        mixed += [queue.pop(0) for _ in range(min(len(queue), rng.choice((1, 2, 50))))]
        queues = [queue for queue in queues if queue]
    return mixed


def last_words(rng, fault, rank, culprit, *, waits):
    if rank == culprit:
        return traceback({"raise": BAD_LABEL, "oom": CUDA_OOM}[fault], rank) if fault in ("raise", "oom") else []
    if waits:
        return watchdog(rank, time="10:19:50")
    return traceback(CLOSED, rank, IN_ALL_REDUCE) if rng.random() < 0.7 else []


def host_log(rng, fault, ranks, culprit, nccl):
    """Its lines up to the last step, and those after."""
    own = culprit in ranks and fault != "stall"
    waits = fault == "stall" or (nccl and not own)
    words = {
        rank: [] if nccl and own and rank != culprit else last_words(rng, fault, rank, culprit, waits=waits)
        for rank in ranks
    }
    failed = {culprit: EXIT_CODES[fault]} if own else {}
    speakers = [rank for rank in ranks if words[rank] and rank != culprit]
    for rank in rng.sample(speakers, rng.randint(bool(speakers) and not own, len(speakers))):
        failed[rank] = -6 if waits else 1
    failed = dict(rng.sample(list(failed.items()), len(failed)))
    ended = [rank for rank in ranks if rank not in failed]
    time = "10:19:55" if waits else "10:09:55"
    summary = torchrun(failed, ended, ranks[0], f"n{ranks[0]}", time, lists_ended=rng.random() < 0.5) if failed else []
    caught = traceback("OSError: retrying the upload", frames=TRAINING[1:]) if rng.random() < 0.3 else []
    stamped = rng.random() < 0.5
    before = [agent(BANNER, "09:00:00"), caught, steps(1, minute="10:09" if stamped else None)]
    after = [interleaved(rng, words.values()), steps(5) if rng.random() < 0.3 else [], summary]
    return before, [line.replace(" 900 ", f" {900 + ranks[0]} ") for line in text(after).splitlines()]


def random_job(rng):
    hosts, local = rng.choice([(1, 2), (1, 4), (1, 8), (2, 2), (2, 4), (3, 4)])
    fault, culprit, nccl = rng.choice(list(CAUSES)), rng.randrange(hosts * local), rng.random() < 0.5
    logs = [host_log(rng, fault, range(host * local, (host + 1) * local), culprit, nccl) for host in range(hosts)]
    layout = rng.choice(["files", "joined", "shared", "srun", "kubectl"])
    if layout == "files":
        return {f"node{host}.log": log for host, log in enumerate(logs)}, fault, culprit
    if layout == "joined":
        return logs, fault, culprit
    label = {"shared": "", "srun": "{}: ", "kubectl": "[pod/job-worker-{}/main] "}[layout]
    parts = [[prefixed(label.format(host), part) for part in log] for host, log in enumerate(logs)]
    in_time = sorted((after for _, after in parts), key=lambda after: "10:19" in text(after))
    return [[before for before, _ in parts], in_time], fault, culprit


@pytest.mark.parametrize("seed", range(4))
def test_the_culprit_is_found(seed, tmp_path):
    for turn in range(30):
        files, fault, culprit = random_job(random.Random(f"{seed}-{turn}"))

        verdict = diagnosis_of(tmp_path / str(turn), files).verdict

        assert (verdict.cause, verdict.culprits) == (CAUSES[fault], (culprit,)), (turn, verdict.summary)


def damaged(rng, files):
    """A part of the logs, perhaps of a torch that puts no rank before its lines."""
    files = files if isinstance(files, dict) else {"job.log": files}
    unprefixed = rng.random() < 0.5
    parts = {}
    for name in rng.sample(list(files), rng.randint(1, len(files))):
        lines = re.sub(r"\[rank\d+\]: ?" if unprefixed else "^$", "", text(files[name])).splitlines()
        cut = rng.randrange(len(lines))
        parts[name] = rng.choice([lines, lines[cut:], lines[: cut + 1]])
    return parts


@pytest.mark.parametrize("seed", range(4))
def test_a_part_of_the_logs_never_blames_another_rank(seed, tmp_path):
    for turn in range(30):
        rng = random.Random(f"part-{seed}-{turn}")
        files, _, culprit = random_job(rng)

        verdict = diagnosis_of(tmp_path / str(turn), damaged(rng, files)).verdict

        assert verdict.culprits in ((), (culprit,)), (turn, verdict.summary)
