"""Installed outside the checkout, from a wheel and from a git URL, the project does its main job."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT
from tests.support.catalogue import SCENARIOS
from tests.support.launch import start_job
from tests.support.runtimes import program
from tests.support.sandbox import Sandbox
from tests.support.scenario import mistakes

SCENARIO = SCENARIOS["torch-two-culprits"]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree as it stands, so that building leaves nothing in the checkout."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("postmortem", "parsers", "templates"):
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    git = [program("git"), "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call(*git, "init")
    call(*git, "add", ".")
    call(*git, "commit", "--no-gpg-sign", "--message", "The working tree")
    return copy


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def environment(request, repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    source = f"git+{repository.as_uri()}"
    if request.param == "wheel":
        call(sys.executable, "-m", "build", "--outdir", folder, repository)  # an sdist, then the wheel from that
        (source,) = folder.glob("*.whl")
    call(sys.executable, "-m", "venv", "--without-pip", folder / "venv")
    call(sys.executable, "-m", "pip", "--python", folder / "venv/bin/python", "install", "--no-compile", source)
    return folder / "venv"


@pytest.fixture(scope="module")
def hung(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("job")) as sandbox:
        start_job(sandbox, SCENARIO)
        yield sandbox


def test_it_collects_and_reports(environment, hung, tmp_path):
    command = environment / "bin" / "postmortem"

    hung.run([command, "collect", "--pid-all"], cwd=tmp_path, check=True)
    printed = call(command, "report", "dumps", cwd=tmp_path)
    report = json.loads(call(command, "report", "dumps", "--format", "json", cwd=tmp_path))

    assert not mistakes(report["verdict"], SCENARIO.expected())
    assert {group["kind"] for group in report["stack_groups"]} == {"python", "native"}
    assert "publish" in printed
    assert "publish" in (tmp_path / "report.html").read_text()


def test_all_that_it_installs_lies_under_one_name(environment):
    (site_packages,) = environment.glob("lib/*/site-packages")
    (record,) = site_packages.glob("pod_postmortem-*.dist-info/RECORD")

    tops = {line.partition("/")[0] for line in record.read_text().splitlines()}

    assert tops == {"..", "postmortem", record.parent.name}  # ".." leads to the command
    assert not [*site_packages.glob("parsers*"), *site_packages.glob("templates*")]


def test_no_file_of_the_package_is_left_out(environment, repository):
    (installed,) = environment.glob("lib/*/site-packages/postmortem")
    sources = call("find", "-L", ".", "-type", "f", cwd=repository / "postmortem").splitlines()

    assert len(sources) > 50
    assert [name for name in sources if not (installed / name).is_file()] == []
