"""The logs of real jobs, of which rank 1 has the fault."""

import pytest

from tests.crash.dying import CULPRIT, log_of
from tests.support.capture import report_on

VERDICTS = {
    "raise": ("crash", "exception"),
    "segfault": ("crash", "signal"),
    "kill": ("crash", "terminated"),
    "timeout": ("hang", "missed-collective"),
}
QUICK = {
    ("torchrun", "raise"),
    ("torchrun", "segfault"),
    ("torchrun", "kill"),
    ("jax", "segfault"),
    ("mpirun", "raise"),
}
JOBS = [
    pytest.param(launcher, fault, marks=() if (launcher, fault) in QUICK else pytest.mark.slow)
    for launcher in ("torchrun", "mpirun", "jax")
    for fault in VERDICTS
    if (launcher, fault) != ("mpirun", "timeout")
]


@pytest.mark.parametrize(("launcher", "fault"), JOBS)
def test_the_first_failure_is_found(sandbox, launcher, fault):
    log = log_of(sandbox, launcher, fault)

    verdict = report_on(log)["verdict"]

    assert (verdict["outcome"], verdict["cause"]) == VERDICTS[fault], log.read_text()
    assert verdict["culprits"] == [CULPRIT], log.read_text()
    assert fault != "raise" or verdict["location"]["function"] == "check_labels"


@pytest.mark.slow
def test_mpirun_does_not_say_how_many_ranks_there_are_so_the_silent_one_is_a_suspect(sandbox):
    verdict = report_on(log_of(sandbox, "mpirun", "timeout"))["verdict"]

    assert (verdict["outcome"], verdict["culprits"], verdict["suspect_ids"]) == ("hang", [], [f"rank{CULPRIT}"])


@pytest.mark.parametrize("fault", ["segfault", *(pytest.param(f, marks=pytest.mark.slow) for f in ("raise", "kill"))])
def test_mp_spawn_of_the_whole_job_names_the_rank(sandbox, fault):
    log = log_of(sandbox, "spawn", fault)

    verdict = report_on(log)["verdict"]

    # mp.spawn tells only of the first exit that it notices, which is now and then a victim's.
    assert verdict["culprits"] == ([] if "by peer" in log.read_text() else [CULPRIT]), log.read_text()
    assert (verdict["outcome"], verdict["cause"]) == VERDICTS[fault] or not verdict["culprits"]


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["segfault", "kill"])
def test_torch_xlas_pool_names_nobody_and_so_nobody_is_blamed(sandbox, fault):
    verdict = report_on(log_of(sandbox, "xla", fault))["verdict"]

    assert (verdict["outcome"], verdict["cause"], verdict["culprits"]) == ("crash", "undetermined", [])


@pytest.mark.slow
def test_an_exception_that_torch_xlas_pool_relays_points_to_the_users_line(sandbox):
    verdict = report_on(log_of(sandbox, "xla", "raise"))["verdict"]

    assert (verdict["outcome"], verdict["cause"]) == ("crash", "exception")
    assert verdict["location"]["function"] == "check_labels"
