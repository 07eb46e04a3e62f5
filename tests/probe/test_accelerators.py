"""What only a GPU or TPU host has, against stand-ins."""

import os
import sys
from pathlib import Path

import pytest

from postmortem.schema import ring
from tests.probe.helpers import QUICK, collect, start_stuck
from tests.support.sandbox import SAFE_ENVIRONMENT

STAND_IN = Path(__file__).with_name("gpu_stand_in.py")
NVIDIA_SMI = """#!/bin/sh
[ "$1" = -L ] && printf 'GPU %s: NVIDIA H100 (UUID: GPU-1)\\n' 0 1 || echo '| NVIDIA-SMI 550.54.15 |'
"""


@pytest.mark.parametrize(("release", "answer"), [("new", "nccl-ras.json"), ("old", "nccl-ras.txt")])
def test_the_job_is_asked_only_under_a_flag(sandbox, release, answer):
    for name in ("trace_3", "trace_4"):
        (sandbox.folder / name).write_text("of an earlier run")
        os.utime(sandbox.folder / name, (0, 0))
    job = sandbox.start([sys.executable, STAND_IN, release])
    job.wait_for_output("ready")

    unasked = collect(sandbox, "--pid", job.pid, *QUICK, output="unasked")
    assert job.output() == "ready\n"
    assert not (unasked.folder / "flight-recorder").exists()

    asked = collect(sandbox, "--pid", job.pid, *QUICK, "--nccl-ras", "--dump-pipe")
    assert (job.output().count("dumping"), job.output().count("STATUS")) == (1, 1)
    assert (asked.folder / answer).exists()
    (copy,) = (asked.folder / "flight-recorder").iterdir()
    assert (copy.name, copy.read_bytes()) == ("trace_3", (sandbox.folder / "trace_3").read_bytes())


def test_a_job_that_cannot_answer_is_a_gap(sandbox):
    dump = collect(sandbox, "--pid", start_stuck(sandbox, "sleep").pid, *QUICK, "--nccl-ras", "--dump-pipe")
    assert "no rank has a dump pipe open" in dump.gaps
    assert "asking localhost:28028 failed" in dump.gaps


def test_the_drivers_words_and_the_devices_holders(sandbox):
    (sandbox.folder / "nvidia-smi").write_text(NVIDIA_SMI)
    (sandbox.folder / "nvidia-smi").chmod(0o755)
    own_devices = "mkdir dev; for n in null urandom; do touch dev/$n; mount --bind /dev/$n dev/$n; done"
    sandbox.run(["sh", "-ec", f"{own_devices}; touch dev/accel0 dev/accel1; mount --rbind dev /dev"], check=True)
    holders = [
        sandbox.start(
            ["sh", "-c", f"exec 7</dev/accel{n}; echo ready; exec sleep 86400"], env={"TPU_LOG_DIR": "/srv/run"}
        )
        for n in (0, 1)
    ]
    for holder in holders:
        holder.wait_for_output("ready")
        (sandbox.folder / f"tpu_driver.w0.someone.log.INFO.20250102-030405.{holder.pid}").write_text("started\n")
    ours, stranger = (holder.pid for holder in holders)

    dump = collect(sandbox, "--pid", ours, *QUICK, env={"PATH": f"{sandbox.folder}:{SAFE_ENVIRONMENT['PATH']}"})

    facts = dump.json("host.json")["facts"]
    assert facts["accelerator"] == "2 x NVIDIA H100"
    assert facts["accelerator holders"] == f"/dev/accel0: pid {ours}; /dev/accel1: pid {stranger} (not of the job)"
    assert "550.54.15" in (dump.folder / "nvidia-smi.txt").read_text()
    assert [log.name for log in (dump.folder / "tpu").iterdir()] == [f"tpu_driver.INFO.20250102-030405.{ours}"]


def test_a_recorders_ring_is_copied_from_its_own_process_alone(sandbox):
    header = ring.padded(ring.header({"tag": "token=hunter2xyz"}), ring.HEADER)
    (sandbox.folder / ring.file_name(0)).write_bytes(header)
    code = f"import mmap, os, time; file = open({ring.file_name(0)!r}, 'r+b'); kept = mmap.mmap(file.fileno(), 0)"
    job = sandbox.start([sys.executable, "-c", f"{code}; os.fork() or print('ready', flush=True); time.sleep(86400)"])
    job.wait_for_output("ready")
    dump = collect(sandbox, "--pid", job.pid, *QUICK)
    (copy,) = dump.folder.glob("pid-*/*.ring")
    assert copy.parent.name == f"pid-{job.pid}"
    assert [row["tag"] for _, row in ring.rows(copy.read_bytes())] == ["token=<hidden>"]
