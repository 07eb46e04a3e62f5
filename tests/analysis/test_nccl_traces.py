"""Real Megatron hangs, which NVIDIA recorded and labelled."""

import shutil
from pathlib import Path

import pytest

import postmortem

TRACES = Path(__file__).resolve().parents[3] / "shared" / "public" / "nccl-traces"
pytestmark = pytest.mark.skipif(not TRACES.is_dir(), reason="NVIDIA's traces are not beside this checkout")


@pytest.mark.parametrize("name", ["a", "b"])
def test_the_injected_ranks_are_named_and_the_other_stage_is_not(name):
    diagnosis = postmortem.diagnose(TRACES / name)
    assert (diagnosis.verdict.outcome, diagnosis.verdict.culprits) == ("hang", (9, 14))
    assert [rank.number for rank in diagnosis.ranks if rank.blame == "victim"] == [*range(9), 10, 11, 12, 13, 15]


@pytest.mark.parametrize("name", ["a", "b"])
@pytest.mark.parametrize("lost", [(0,), (8,), (9,), (9, 14), (1, 10, 12), range(8)])
def test_lost_dumps_never_shift_the_blame(name, lost, tmp_path):
    for rank in set(range(16)) - set(lost):
        shutil.copy(TRACES / name / f"_dump_{rank}", tmp_path)
    verdict = postmortem.diagnose(tmp_path).verdict
    assert set(verdict.culprits) == {9, 14} - set(lost)
    assert {f"rank{rank}" for rank in {9, 14} & set(lost)} <= set(verdict.suspect_ids)
