"""A real hung Gloo job on an emulated AArch64 host, which has no network device."""

import base64
import io
import json
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from tests.probe.helpers import Dump, frames_by_thread
from tests.support import ROOT
from tests.support.capture import report_on
from tests.support.runtimes import installed, program

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent


def pack(folder, archive):
    subprocess.run(f"find . | {program('cpio')} -o -H newc --quiet", shell=True, cwd=folder, stdout=archive, check=True)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The folder with what the host wrote."""
    runtime, folder = installed("arm64"), tmp_path_factory.mktemp("arm64")
    ours = folder / "ours"
    shutil.copytree(ROOT / "postmortem", ours / "opt" / "postmortem")
    shutil.copy(HERE / "hung_job.py", ours / "opt")
    shutil.copy(HERE / "init.sh", ours / "init")
    with (folder / "initrd").open("ab") as archive:
        pack(runtime / "root", archive)
        pack(ours, archive)
    machine = ["-M", "virt", "-cpu", "cortex-a72", "-m", "4096", "-nic", "none", "-nographic", "-no-reboot"]
    boot = ["-kernel", runtime / "vmlinuz", "-initrd", folder / "initrd", "-append", "console=ttyAMA0 quiet panic=-1"]
    command = [program("qemu-system-aarch64"), *machine, *boot]
    console = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=1800).stdout
    (folder / "initrd").unlink()
    packed = base64.b64decode("".join(re.findall(r"^RESULT (\S+)", console, re.MULTILINE)))
    assert packed, console
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(folder, filter="data")
    return folder


def test_the_verdict_rests_on_numbers_from_memory(results):
    verdict = report_on(results / "dumps")["verdict"]

    assert (verdict["cause"], verdict["culprits"], verdict["confidence"]) == ("missed-collective", [1], "high")
    assert "all_reduce #6" in verdict["summary"] and verdict["location"]["function"] == "publish"


def test_nothing_is_missing_and_the_job_is_as_it_was(results):
    dump = Dump(results / "dumps")

    assert [gap for gap in dump.manifest["gaps"] if "it ends early" not in gap["why"]] == []
    assert not [path for path in dump.folder.rglob("memory.json") if json.loads(path.read_text()).get("gaps")]
    assert (results / "status.txt").read_text().split() == ["State:", "S", "(sleeping)", "TracerPid:", "0"]


def test_our_native_stacks_are_those_of_gdb(results):
    ours = Dump(results / "dumps").last((results / "ready-0").read_text(), "gdb.txt").read_text()

    assert "c10d::Work::wait(" in ours
    assert frames_by_thread(ours) == frames_by_thread((results / "plain-gdb.txt").read_text())
