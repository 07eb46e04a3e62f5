"""Groups, rings, metrics and shapes, read from the real runtimes and held against what those say themselves."""

import io
import json
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from postmortem.model.common import Gap, Identity
from postmortem.model.progress import Counters, Progress
from postmortem.model.system import ProcessFacts
from postmortem.parsers import flight_recorder, memory_reading
from postmortem.parsers.flight_recorder_skim import skimmed
from postmortem.parsers.text.pipeline import scan
from postmortem.parsers.xla_metrics import MetricsScanner
from postmortem.probe import memory
from postmortem.probe.memory.space import Space
from tests.memory.reading import findings_of, findings_once, outer_pid
from tests.support.polling import wait_for
from tests.support.sandbox import Sandbox

HERE = Path(__file__).parent
SHAPE = ((4, 1, 5),), ("Float",)
ALL_REDUCES = [(seq, "all_reduce", *SHAPE) for seq in (101, 102, 103)]
GATHER = [(2, "all_gather", ((1, 2, 1, 2, 1, 7),), ("BFloat16",))]
# By rank and group: members, collectives entered, pending collectives, pending sends and receives.
EXPECTED = [
    {"0": ((0, 1, 2), 103, ALL_REDUCES, []), "1": ((0, 2), 1, [], []), "2": ((0, 1, 2), 1, [], [("send", 2)])},
    {"0": ((0, 1, 2), 100, [], []), "2": ((0, 1, 2), 1, [], [("recv", 2)]), "3": ((1, 2), 0, [], [])},
    {
        "0": ((0, 1, 2), 100, [], []),
        "1": ((0, 2), 2, GATHER, []),
        "2": ((0, 1, 2), 1, [], []),
        "3": ((1, 2), 0, [], [("recv", None)]),
    },
]
JOBS = [
    pytest.param(("torch", {"TORCH_FR_BUFFER_SIZE": "90"}), id="2.13-wrapped"),
    pytest.param(("xla", {}), id="2.9-off"),
    pytest.param(("xla", {"TORCH_FR_BUFFER_SIZE": "2000"}), id="2.9-on", marks=pytest.mark.slow),
    pytest.param(("torch-old", {}), id="2.5", marks=pytest.mark.slow),
    pytest.param(("torch-new", {}), id="newest", marks=pytest.mark.slow),
]


@pytest.fixture(scope="module", params=JOBS)
def gloo(request, tmp_path_factory):
    """The job's folder, its ranks' pids, and whether its recorder is on."""
    runtime, env = request.param
    with Sandbox(tmp_path_factory.mktemp("gloo")) as sandbox:
        job = sandbox.start([sandbox.python(runtime), HERE / "gloo_job.py"], env=env)
        wait_for(lambda: len(list(sandbox.folder.glob("ready-*"))) == 3, job.output)
        pids = [outer_pid(sandbox, int(mark.name.split("-")[2])) for mark in sorted(sandbox.folder.glob("ready-*"))]
        yield sandbox.folder, pids, bool(env) or runtime == "torch-new"


def standing(group):
    pending = [each for each in group.recent if not each.done]
    collectives = [(each.seq, each.op, each.shapes, each.dtypes) for each in pending if not each.p2p]
    assert group.waiting == bool(pending) and not group.counts_p2p
    return group.members, group.entered, collectives, [(each.op, each.peer) for each in pending if each.p2p]


def test_each_ranks_place_and_standing(gloo):
    _, pids, _ = gloo
    for rank, pid in enumerate(pids):
        found = findings_of(pid)
        assert not found.all(Gap)
        assert (found.one(Identity).who.rank, found.one(Identity).world_size) == (rank, 3)
        assert found.one(ProcessFacts).environment["POSTMORTEM_RENDEZVOUS"] == "loopback"
        assert found.one(Progress).phase == "ready"
        assert {group.name: standing(group) for group in found.one(Progress).groups} == EXPECTED[rank]
        assert memory.read_counters(pid)["group 0 gloo collectives"] == EXPECTED[rank]["0"][1]


@pytest.mark.parametrize("form", ["pickle", "json"])
def test_the_ring_is_what_torch_dumps(gloo, form):
    folder, pids, recording = gloo
    read = findings_of(pids[0]).one(Progress).groups[0]
    assert [each.seq for each in read.recent if each.done] == ([97, 98, 99, 100] if recording else [])
    if recording:
        data = (folder / f"{form}_0").read_bytes()
        assert flight_recorder.DOCUMENT.recognises(data[:4096]) and any(skimmed(data)) == (form == "pickle")
        (dumped,) = flight_recorder.DOCUMENT.parse(data, "dump")
        theirs = next(group for group in dumped.groups if group.name == "0")
        # When torch dumped, the last to finish may not yet have retired.
        assert [replace(each, frames=(), done=False) for each in theirs.recent[-7:]] == [
            replace(each, frames=(), done=False) for each in read.recent
        ]
        sites = [each.frames for each in read.recent[4:6]]
        assert all(sites)
        assert form == "json" or sites == [each.frames for each in theirs.recent[-3:-1]]
        assert (theirs.entered, theirs.waiting) == (103, True)


def test_memory_that_is_garbled_gives_gaps_and_never_an_exception(gloo, monkeypatch):
    rng, fetch = random.Random(3), Space.fetch

    def garbling(space, address, size):
        data = bytearray(fetch(space, address, size))
        for _ in range(size // 400 if rng.random() < 0.3 else 0):
            data[rng.randrange(size)] = rng.randrange(256)
        return bytes(data)

    monkeypatch.setattr(Space, "fetch", garbling)
    readings = [json.loads(data) for _ in range(40) for data in memory.read(gloo[1][0]).values()]
    assert len(readings) == 40 and any("groups" in reading for reading in readings)


def test_an_unknown_layout_is_a_gap_and_the_rest_is_still_read(gloo, monkeypatch):
    monkeypatch.setattr("postmortem.probe.memory.cpp.decode_getter", lambda *_: 64)
    found = findings_of(gloo[1][0])
    assert "counters" in found.one(Gap).what and found.one(Identity).who.rank == 0
    assert [(group.members, group.entered) for group in found.one(Progress).groups][1] == ((0, 2), None)


def test_a_reading_with_a_wrong_type_is_refused(gloo):
    (data,) = memory.read(gloo[1][0]).values()
    with pytest.raises(ValueError, match="str where int belongs"):
        list(memory_reading.DOCUMENT.parse(data.replace(b'"collectives": 103', b'"collectives": "103"'), "x"))


def test_the_phases_of_torch_distributed(sandbox):
    job = sandbox.start([sandbox.python("torch"), HERE / "phases_job.py"], env={"TORCH_DISTRIBUTED_DEBUG": "DETAIL"})
    pid = outer_pid(sandbox, job.pid)
    for phase, size, groups in (("unstarted", 1, []), ("ready", 1, ["0", "0/check"]), ("destroyed", None, [])):
        job.wait_for_output(phase)
        found = findings_of(pid)
        assert (found.one(Identity).who.rank, found.one(Identity).world_size) == (0, size)
        assert (found.one(Progress).phase, [group.name for group in found.one(Progress).groups]) == (phase, groups)
        (sandbox.folder / phase).touch()


def held(sandbox, runtime):
    job = sandbox.start([sandbox.python(runtime), HERE / "xla_job.py", runtime])
    job.wait_for_output("holding")
    found = findings_once(outer_pid(sandbox, job.pid), lambda found: found.one(Counters).shapes)
    assert not found.all(Gap)
    (shapes,) = found.one(Counters).shapes.values()
    assert shapes == {"<module>.whole": (3, 4), "hold.batch": (3, 4), "hold.lengths": (5, 0, 2)}
    return job, found.one(Counters).metrics


def test_torch_xlas_metrics_are_those_of_its_own_report(sandbox):
    job, metrics = held(sandbox, "xla")
    (printed,) = scan(io.BytesIO(job.log.read_bytes()), "log", (MetricsScanner,))
    assert metrics == printed.metrics and metrics["MarkStep"] == 5


def test_jax_counts_the_launches_of_each_program(sandbox):
    _, metrics = held(sandbox, "jax")
    assert (metrics.pop("Launches"), metrics.pop("Programs"), sorted(metrics.values())) == (34, 2, [4, 30])
