import json
import os
import subprocess
import sys

import pytest

from tests.report.evidence import write_hang


@pytest.fixture
def report(tmp_path):
    write_hang(tmp_path / "dumps")

    def run(*arguments, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        command = [sys.executable, "-m", "postmortem", "report", *arguments]
        result = subprocess.run(command, cwd=tmp_path, text=True, timeout=120, **options)
        assert "Traceback" not in result.stderr
        return result

    return run


def test_with_no_flags_it_prints_the_verdict_and_writes_the_page_which_is_then_no_evidence(report, tmp_path):
    first, second = report("."), report(".")
    assert (first.returncode, first.stderr.strip()) == (0, "Wrote report.html")
    assert "Culprit  rank 2" in first.stdout
    assert "\x1b" not in first.stdout
    assert "Rank 2" in (tmp_path / "report.html").read_text()
    assert second.stdout == first.stdout


def test_another_format_goes_to_standard_output_alone(report, tmp_path):
    result = report("dumps", "--format", "json")
    assert json.loads(result.stdout)["verdict"]["culprits"] == [2]
    assert os.listdir(tmp_path) == ["dumps"]


@pytest.mark.parametrize(
    ("arguments", "file", "start"),
    [
        (["-o", "new/a.JSON"], "new/a.JSON", "{"),
        (["-o", "a.md"], "a.md", "<!--"),
        (["-o", "a.json", "--format", "text"], "a.json", "postmortem verdict"),
        (["-o", "dumps"], "dumps/report.html", "<!doctype"),
    ],
)
def test_the_extension_implies_the_format(report, tmp_path, arguments, file, start):
    assert "Culprit" in report("dumps", *arguments).stdout
    assert (tmp_path / file).read_text().startswith(start)


def test_redaction_is_on_unless_turned_off(report):
    assert "alice" not in report("dumps", "--format", "json").stdout
    assert "/home/alice/" in report("dumps", "--format", "json", "--no-redact").stdout


@pytest.mark.parametrize(("output", "why"), [("/dev/full", "No space left"), ("dumps/job.log/a.html", "directory")])
def test_an_output_that_cannot_be_written_still_gives_the_verdict(report, output, why):
    result = report("dumps", "-o", output)
    assert result.returncode == 1
    assert "Culprit  rank 2" in result.stdout
    assert why in result.stderr


def test_a_write_that_fails_midway_keeps_the_earlier_report(report, tmp_path):
    import resource

    (tmp_path / "report.html").write_text("earlier")
    result = report("dumps", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)))
    assert result.returncode == 1
    assert (tmp_path / "report.html").read_text() == "earlier"
    assert sorted(os.listdir(tmp_path)) == ["dumps", "report.html"]


def test_a_full_standard_output_gives_the_verdict_on_standard_error(report):
    with open("/dev/full", "w") as full:
        result = report("dumps", "--format", "json", stdout=full)
    assert result.returncode == 1
    assert "Culprit  rank 2" in result.stderr


def test_evidence_is_never_overwritten(report, tmp_path):
    before = (tmp_path / "dumps/job.log").read_text()
    assert report("dumps", "-o", "dumps/job.log").returncode == 2
    assert (tmp_path / "dumps/job.log").read_text() == before


def test_exit_codes(report):
    assert report("missing").returncode == 1
    assert report("dumps", "--format", "pdf").returncode == 2
    unknown = report("-", "--format", "json", input="hello\n")
    assert (unknown.returncode, json.loads(unknown.stdout)["verdict"]["outcome"]) == (0, "unknown")
