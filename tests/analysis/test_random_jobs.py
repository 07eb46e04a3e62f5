"""In random jobs with a planted fault, no innocent rank is blamed, and the culprit is named where the dumps decide."""

import random

import pytest

import postmortem
from tests.analysis.simulated import Layout, dump, run

FAULTS = ("stuck", "device", "operation", "shape", "order")


def random_job(seed, fault, smallest_ring=2):
    chance = random.Random(f"{fault}{seed}")
    while (layout := Layout(chance.choice((1, 2, 4)), chance.choice((1, 2, 3)), chance.choice((1, 2, 3)))).size < 2:
        pass
    ahead = chance.choice((0, 0, 1, 3, 8))
    job = run(layout, fault, chance.randrange(layout.size), chance.randrange(100), ahead)
    return job, chance, chance.choice((ahead + smallest_ring, ahead + 15, 100, 2000))


def verdict_on(job, ranks, ring, folder):
    folder.mkdir()
    for rank in ranks:
        (folder / f"nccl_trace_rank_{rank}").write_bytes(dump(job, rank, ring, only_unfinished=ring == 100))
    return postmortem.diagnose(folder).verdict


@pytest.mark.parametrize("fault", FAULTS)
def test_the_culprit_is_named_when_every_dump_is_there(fault, tmp_path):
    for seed in range(40):
        job, _, ring = random_job(seed, fault, smallest_ring=12)  # one step, or the ring may have lost the proof
        verdict = verdict_on(job, range(job.layout.size), ring, tmp_path / str(seed))
        assert verdict.outcome == "hang", (seed, verdict.summary)
        assert verdict.culprits == ((job.culprit,) if job.decisive else ()), (seed, verdict.summary)


@pytest.mark.parametrize("fault", FAULTS)
def test_no_innocent_rank_is_blamed_when_dumps_are_missing(fault, tmp_path):
    for seed in range(40):
        job, chance, ring = random_job(seed, fault)
        size = job.layout.size
        kept = chance.sample(range(size), max(1, size - chance.choice((1, 1, 2, size // 2))))
        verdict = verdict_on(job, kept, ring, tmp_path / str(seed))
        assert set(verdict.culprits) <= {job.culprit}, (seed, verdict.summary)
