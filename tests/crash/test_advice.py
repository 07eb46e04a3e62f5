"""Advice that is of use to this job: nothing that it has done already, and nothing that is too late."""

import postmortem

ERROR = """\
[rank1]: Traceback (most recent call last):
[rank1]:   File "/job/fit.py", line 9, in <module>
[rank1]: torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled system error
"""
TIMEOUT = """\
[rank0]: Traceback (most recent call last):
[rank0]:   File "/job/fit.py", line 9, in <module>
[rank0]: RuntimeError: [unbound_buffer.cc:81] Timed out waiting 1800000ms for recv operation to complete
"""
ENDED = "E0101 00:40:00.000000 7 api.py:874] failed (exitcode: 1) local_rank: 0 (pid: 18) of binary: python\n"


def advice_on(tmp_path, log):
    (tmp_path / "job.log").write_text(log)
    return " ".join(postmortem.diagnose(tmp_path / "job.log").verdict.next_steps)


def test_a_setting_that_the_log_shows_is_not_advised(tmp_path):
    assert "NCCL_DEBUG" in advice_on(tmp_path, ERROR)
    assert "NCCL_DEBUG" not in advice_on(
        tmp_path, "n1:18:18 [1] NCCL INFO Bootstrap : Using eth0:10.0.0.1<0>\n" + ERROR
    )


def test_nobody_is_told_to_collect_from_a_job_that_has_ended(tmp_path):
    assert "collect --pid-all" in advice_on(tmp_path, TIMEOUT)
    advice = advice_on(tmp_path, TIMEOUT + ENDED)
    assert "collect --pid-all" not in advice and "postmortem run" in advice
