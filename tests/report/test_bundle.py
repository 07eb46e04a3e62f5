import gzip
import json
import pickle
import random
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from postmortem.api.bundle import bundle
from postmortem.api.diagnose import diagnose
from postmortem.model.errors import UsageError
from tests.report.evidence import INPUTS, ROOT, py_spy, write_hang


@pytest.fixture
def dumps(tmp_path):
    return write_hang(tmp_path / "dumps")


def members(path):
    with zipfile.ZipFile(path) as zipped:
        return {name: zipped.read(name) for name in zipped.namelist()}


def noise(lines, seed=0):
    generator = random.Random(seed)
    return "".join(f"step {generator.randbytes(30).hex()}\n" for _ in range(lines))


@pytest.mark.parametrize("anonymize", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.parametrize("path", INPUTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_bundle_gives_the_verdict_of_its_original(path, anonymize, tmp_path):
    packed = bundle([path], tmp_path / "b.zip", anonymize=anonymize)
    assert packed.same_verdict
    assert all("cannot be redacted" not in line for line in packed.left_out)


def test_no_secret_is_packed_in_any_encoding_and_each_file_still_parses(dumps, tmp_path):
    line = "HF_TOKEN=hunter2 in /home/alice/a\n"
    (dumps / "wide.log").write_text(line, "utf-16")
    (dumps / "appended.log").write_bytes(b"step\n" * 2000 + line.encode("utf-16-le"))
    (dumps / "latin.log").write_bytes(b"caf\xe9 " + line.encode())
    (dumps / "old.log.gz").write_bytes(gzip.compress(line.encode()))
    (dumps / "password=hunter2.log").write_text("a\n")
    (dumps / "password=hunter22.log").write_text("b\n")
    record = {"m": 'token="hunter2"\n', "password": 20202, "env": [{"name": "API_KEY", "value": "hunter2"}], "n": 3}
    (dumps / "error.json").write_text(json.dumps(record | {"argv": ["--token", "hunter2", "x"]}))
    (dumps / "mixed.log").write_text(f'{line}{json.dumps(record)}\n{{"half\n')
    (dumps / "trace_0").write_bytes(pickle.dumps({"frames": [{"filename": "/home/alice/a.py", "line": 3}]}, 2))
    (dumps / "object.pkl").write_bytes(pickle.dumps(Path("/home/alice")))
    (dumps / "core.1").write_bytes(b"\x7fELF" + bytes(range(256)) * 4 + b"hunter2")

    packed = bundle([dumps], tmp_path / "b.zip")

    files = members(tmp_path / "b.zip")
    everything = b"".join(name.encode() + data for name, data in files.items())
    assert not re.search(rb"hunter2|alice|20202", everything.replace(b"\0", b""))
    assert files["evidence/dumps/latin.log"] == b"caf\xe9 HF_TOKEN=[redacted] in /home/USER/a\n"
    assert {files[name] for name in files if name.endswith("password=[redacted].log")} == {b"a\n", b"b\n"}
    assert json.loads(files["evidence/dumps/error.json"])["argv"] == ["--token", "[redacted]", "x"]
    assert json.loads(files["evidence/dumps/mixed.log"].splitlines()[1])["n"] == 3
    assert pickle.loads(files["evidence/dumps/trace_0"]) == {"frames": [{"filename": "/home/USER/a.py", "line": 3}]}
    assert [line.partition(":")[0] for line in packed.left_out if "redacted" in line] == [
        "evidence/dumps/core.1",
        "evidence/dumps/object.pkl",
    ]
    assert b"core.1" in files["contents.md"]
    assert packed.same_verdict


def test_a_host_that_only_the_evidence_names_is_anonymized_too(dumps, tmp_path):
    (dumps / "gpu-17.log").write_text("waiting for gpu-17 at 10.9.8.7\n")
    (dumps / "z.log").write_text("MASTER_ADDR=gpu-17\n")
    bundle([dumps], tmp_path / "b.zip", anonymize=True)
    assert members(tmp_path / "b.zip")["evidence/dumps/host-1.log"] == b"waiting for host-1 at 198.18.0.1\n"


def test_a_bundle_of_an_older_job_leaves_the_newer_out(tmp_path):
    samples = [path for path in INPUTS if any(path.glob("*/manifest.json"))][:2]
    (older,) = diagnose(samples).other_jobs
    packed = bundle(samples, tmp_path / "b.zip", job=older)
    again = diagnose([tmp_path / "b.zip"])
    assert (again.job, again.other_jobs) == (older, ())
    assert "another job" in packed.left_out[0]


def test_a_huge_log_keeps_its_ends_and_what_the_verdict_rests_on_at_the_same_lines(dumps, tmp_path):
    original = noise(20_000) + py_spy(2) + "\n" + noise(20_000, seed=1)
    (dumps / "rank2.txt").write_text(original)

    packed = bundle([dumps], tmp_path / "b.zip", max_bytes=300_000)

    assert 200_000 < (tmp_path / "b.zip").stat().st_size == packed.size <= 300_000
    before, after = original.splitlines(), members(tmp_path / "b.zip")["evidence/dumps/rank2.txt"].decode().splitlines()
    assert [after[index] for index in (0, 20_003, -1)] == [before[index] for index in (0, 20_003, -1)]
    assert len(after) == len(before)
    assert re.fullmatch(r"evidence/dumps/rank2.txt: [\d,]+ of 40,007 lines .* left out to fit", packed.left_out[0])
    assert diagnose([tmp_path / "b.zip"]).verdict.culprits == (2,)


def test_many_alike_files_are_compressed_together_rather_than_left_out(tmp_path):
    packed = bundle([write_hang(tmp_path / "dumps", 600)], tmp_path / "b.zip", max_bytes=100_000)
    assert (packed.files, packed.left_out) == (601, ())
    assert len(diagnose([tmp_path / "b.zip"]).ranks) == 600


def test_it_says_when_what_fits_gives_another_verdict(dumps, tmp_path):
    size = bundle([dumps], tmp_path / "whole.zip").size
    (dumps / "rank2.txt").write_text(py_spy(2) + "\n" + noise(400))
    assert not bundle([dumps], tmp_path / "b.zip", max_bytes=size + 2000).same_verdict


def test_a_limit_too_small_for_the_report_is_a_wrong_call(dumps, tmp_path):
    with pytest.raises(UsageError, match="the report alone"):
        bundle([dumps], tmp_path / "b.zip", max_bytes=1000)


def test_the_command_packs_standard_input(tmp_path):
    command = [sys.executable, "-m", "postmortem", "bundle", "-", "-o", "b.zip"]
    text = "\n".join(map(py_spy, range(4)))
    result = subprocess.run(command, input=text, cwd=tmp_path, text=True, capture_output=True, timeout=120, check=True)
    assert "pid 102" in result.stdout
    assert "Wrote b.zip" in result.stderr
    assert list(members(tmp_path / "b.zip")) == ["report.html", "report.md", "contents.md", "evidence/stdin"]


@pytest.mark.parametrize("limit", ["0", "nan", "5000", "big"])
def test_a_limit_that_is_no_size_is_a_wrong_call(dumps, tmp_path, limit):
    command = [sys.executable, "-m", "postmortem", "bundle", dumps, "-o", tmp_path / "b.zip", "--max-mb", limit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "--max-mb" in done.stderr, "Traceback" in done.stderr) == (2, True, False)
