"""Make sample_dumps/ again from real jobs: `python -m tests.samples.make [SAMPLE...]`."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import ROOT, awaiting, bugs
from tests.support.capture import capture
from tests.support.catalogue import SCENARIOS
from tests.support.faults import FAULTS
from tests.support.runtimes import runtime_python
from tests.support.sandbox import Sandbox

FOLDER = ROOT / "sample_dumps"
EXPECTED = Path(__file__).with_name("expected.json")
"""The right answers as they were when each sample was made: lines move as the jobs are edited."""

SAMPLES = {
    "xla-stuck-core": "xla-sleep",
    "xla-uneven-batches": "xla-fewer-batches",
    "xla-master-only-save": "xla-lone-save",
    "xla-hidden-exception": "tpu-raise",
    "xla-recompiling": "xla-recompile",
    "tpu-other-graph": "pod-other-graph",
    "tpu-spmd": "spmd-sleep",
    "tpu-jax": "jax-pod-sleep",
    "torch-stuck-rank": "torch-sleep",
    "torch-mesh": "torch-mesh",
    "torch-group-order": "torch-group-order",
    "torch-other-collective": "torch-other-op",
    "torch-skipped-batch": "nan_skip",
    "torch-blocked-loader": "torch-loader",
    "torch-file-lock": "torch-file-lock",
    "torch-thread-deadlock": "torch-deadlock",
    "torch-gil": "torch-gil",
    "torch-stopped": "torch-sigstop",
    "torch-startup": "torch-never-joins",
    "torch-straggler": "torch-straggler",
    "torch-healthy": "torch-healthy",
    "torch-exception": "torch-raise",
    "torch-segfault": "torch-segfault",
    "nccl-other-collective": "nccl-other-op",
    "nccl-stuck-gpu": "nccl2-stuck-gpu",
    "jax-stuck-process": "jax-sleep",
    "jax-teardown": "jax-teardown",
    "ray-cycle": "cycle",
    "ray-async-actor": "awaits",
    "ray-dead-task": "dead_filler",
    "ray-placement": "placement",
    "ray-train": "train loader",
    "ray-rank-awaits-actor": "ranks buffer",
}
"""Each is of a scenario, of one of the bugs, or of a job on Ray."""


def traces_of_this_machine(runtime):
    """What the sandbox does not hide, each with its replacement."""
    ask = "import sys, sysconfig; print(sys.base_prefix); print(sysconfig.get_config_var('abs_srcdir'))"
    done = subprocess.run([runtime_python(runtime), "-c", ask], capture_output=True, text=True, check=True)
    installed_in, built_in = done.stdout.splitlines()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    traces = {built_in: "/usr/src/python", boot: "00000000-0000-4000-8000-000000000000"}
    return traces if installed_in == "/usr" else {**traces, installed_in: "/usr/local"}


def scrub(folder, replacements):
    for index in list(folder.rglob("index.json")):  # It would no longer fit the files.
        index.unlink()
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
        if path.is_file():
            content = path.read_bytes()
            for trace, replacement in replacements.items():
                content = content.replace(trace.encode(), replacement.encode())
            path.write_bytes(content)


def make_of_scenario(name, scenario):
    capture(scenario, FOLDER / name, *(() if FAULTS[scenario.fault].moves else ("--samples", "2")))
    scrub(FOLDER / name, traces_of_this_machine(scenario.runtime))
    return scenario.expected()


def make_of_bug(name, script):
    with tempfile.TemporaryDirectory() as folder, Sandbox(folder) as sandbox:
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        shutil.copytree(bugs.dump_of(sandbox, script), FOLDER / name)
    scrub(FOLDER / name, traces_of_this_machine(bugs.BUGS[script].runtime))
    return bugs.expected(script)


def make_on_ray(name, job):
    with tempfile.TemporaryDirectory() as folder, Sandbox(folder) as sandbox:
        shutil.rmtree(FOLDER / name, ignore_errors=True)
        options = ("--samples", "2", "--native", "none", "--no-output-tail")
        shutil.copytree(awaiting.ray_dump(sandbox, job, options=options), FOLDER / name)
    scrub(FOLDER / name, traces_of_this_machine("ray"))
    return awaiting.expected(job)


def make(name):
    job = SAMPLES[name]
    if job in SCENARIOS:
        expected = make_of_scenario(name, SCENARIOS[job])
    else:
        expected = (make_of_bug if job in bugs.BUGS else make_on_ray)(name, job)
    answers = json.loads(EXPECTED.read_text()) if EXPECTED.exists() else {}
    EXPECTED.write_text(json.dumps({**answers, name: expected}, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SAMPLES):
        sys.exit(f"There is no sample {', '.join(sorted(unknown))}. Choose from: {', '.join(SAMPLES)}")
    for sample in sys.argv[1:] or SAMPLES:
        print(sample, flush=True)
        make(sample)
