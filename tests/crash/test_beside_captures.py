"""Logs beside a capture of the live job. Its ranks began at 09:00, and were looked at at 10:05."""
# ruff: noqa: E501 (a log has long lines)

import io

import pytest
from msgspec.structs import replace

from postmortem.model.common import Source
from postmortem.model.findings import ParsedFile
from postmortem.model.system import HostFacts
from postmortem.parsers import registry
from postmortem.parsers.text.pipeline import scan
from tests.analysis.dumped import STUCK, WAITING, Dump
from tests.crash.logs import (
    BAD_LABEL,
    CUDA_OOM,
    TRAINING,
    agent,
    cancelled,
    oom_kill,
    text,
    torchrun,
    traceback,
    watchdog,
    xid,
)  # fmt: skip

STARTED = 1741078800.0
LOOKED = STARTED + 3900
BOOTED = STARTED - 1000
ZONE = 2 * 3600


def captured(*stacks, moving=False, utc_offset=0):
    """None stands for a rank that is gone."""
    dump = Dump().capture("w0")
    dump.at = LOOKED
    manifest = dump.files[0].findings
    manifest[0] = replace(manifest[0], started=LOOKED, boot_time=BOOTED, utc_offset=utc_offset)
    for rank, stack in enumerate(stacks):
        if stack:
            steps = [1, 2, 3] if moving else None
            dump.process(1000 + rank, stack, started=STARTED, rank=rank, size=3, steps=steps, LOCAL_WORLD_SIZE=3)
    return dump


def ruling(dump, log):
    name = f"{dump.folder}/job.log"
    dump.files.append(ParsedFile(name, scan(io.BytesIO(text(log).encode()), name, registry.scanners())))
    return " ".join(map(str, (*dump.ruling()[:2], *dump.ruling()[2])))


HANGING = (WAITING, STUCK, WAITING)
BEREFT = (WAITING, None, WAITING)
CASES = {
    "an earlier attempt": (HANGING, [traceback(CUDA_OOM, 0), torchrun({0: 1}, time="08:50:00")], "hang missed-collective 1"),
    "an error that was caught": (HANGING, traceback(BAD_LABEL, frames=TRAINING[1:]), "hang missed-collective 1"),
    "the timeout that ended it": (HANGING, [watchdog(0), torchrun({0: -6}, [1, 2])], "hang missed-collective 1"),
    "the kill that ended it": (HANGING, torchrun({0: -9}, [1, 2]), "hang missed-collective 1"),
    "the time limit that ended it": (HANGING, cancelled("TIME LIMIT"), "hang missed-collective 1"),
    "another job's kill for memory": (HANGING, oom_kill(7, "[4000.000000]"), "hang missed-collective 1"),
    "an Xid from before it began": (HANGING, xid(79, "[500.000000]"), "hang missed-collective 1"),
    "the exception of the rank that is gone": (BEREFT, traceback(BAD_LABEL, 1), "crash exception 1"),
    "its kill for memory": (BEREFT, oom_kill(1001, "[4000.000000]"), "crash host-oom 1"),
    "the same under another pid": (BEREFT, oom_kill(55555, "[4000.000000]"), "crash host-oom 1"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_beside_ranks_that_wait(name):
    stacks, log, expected = CASES[name]

    assert ruling(captured(*stacks), log) == expected


def test_a_kill_of_the_same_pid_before_the_job_began_is_not_its():
    assert "host-oom" not in ruling(captured(*BEREFT), oom_kill(1001, "[500.000000]"))


def test_a_job_that_advances_outranks_old_errors():
    assert ruling(captured(*[WAITING] * 3, moving=True), traceback(BAD_LABEL, 1)) == "healthy none"


def test_but_not_a_death_after_it_was_looked_at():
    assert ruling(captured(*[WAITING] * 3, moving=True), torchrun({1: -11}, [0, 2])) == "crash signal 1"


def test_a_log_is_read_in_the_zone_of_its_host():
    log = [traceback(BAD_LABEL, 1), agent("failed (exitcode: 1) local_rank: 1 (pid: 5) of binary: py", "10:50:00")]

    assert ruling(captured(*[WAITING] * 3, moving=True, utc_offset=ZONE), log) == "healthy none"


@pytest.mark.parametrize(("code", "expected"), [(-9, "crash host-oom 1"), (-11, "crash signal 1")])
def test_the_cgroups_counter_explains_a_kill_and_nothing_else(code, expected):
    dump = captured()
    dump.files[0].findings.append(HostFacts("w0", Source("host.json"), {}, oom_kills=1))

    assert ruling(dump, torchrun({1: code}, [0, 2])) == expected
