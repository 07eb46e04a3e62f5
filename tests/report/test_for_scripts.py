"""What a scheduler or a script acts on: the action, the exit code, and a good run beside a bad one."""

import json
import os
import shlex
import shutil
import subprocess

import pytest

import postmortem
from postmortem.cli.help import EXAMPLES
from postmortem.cli.main import COMMANDS
from tests.samples.make import FOLDER
from tests.support import POSTMORTEM

TRACEBACK = 'Traceback (most recent call last):\n  File "/job/fit.py", line 3, in fit\n{}\n'


def call(*arguments, **options):
    return subprocess.run([POSTMORTEM, *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("sample", "action"),
    [
        ("torch-exception", "fix"),
        ("torch-skipped-batch", "fix"),
        ("torch-blocked-loader", "restart"),
        ("torch-file-lock", "fix"),
        ("nccl-stuck-gpu", "restart-elsewhere"),
        ("torch-stopped", "investigate"),
        ("torch-straggler", "wait"),
        ("torch-healthy", "none"),
    ],
)
def test_the_action_on_a_capture(sample, action):
    assert postmortem.diagnose(FOLDER / sample).verdict.action == action


@pytest.mark.parametrize(
    ("log", "action"),
    [
        ("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-05-04T10:00:00 DUE TO PREEMPTION ***\n", "restart"),
        ("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-05-04T10:00:00 DUE TO TIME LIMIT ***\n", "restart"),
        ("slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-05-04T10:00:00 ***\n", "investigate"),
        (TRACEBACK.format("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."), "fix"),
        (TRACEBACK.format("RuntimeError: CUDA error: uncorrectable ECC error encountered"), "restart-elsewhere"),
        (TRACEBACK.format("OSError: [Errno 116] Stale file handle"), "restart"),
        (TRACEBACK.format("urllib3.exceptions.ReadTimeoutError: Read timed out."), "restart"),
        ("hello\n", "investigate"),
    ],
)
def test_the_action_on_a_log(log, action, tmp_path):
    (tmp_path / "job.log").write_text(log)

    assert postmortem.diagnose(tmp_path).verdict.action == action


@pytest.mark.parametrize(
    ("sample", "flags", "code"),
    [
        ("torch-mesh", (), 0),
        ("torch-mesh", ("--fail-on", "hang,crash"), 3),
        ("torch-straggler", ("--fail-on", "hang,crash"), 0),
    ],
)
def test_fail_on_changes_only_the_exit_code(sample, flags, code):
    done = call("report", FOLDER / sample, "--format", "json", *flags)

    assert done.returncode == code and json.loads(done.stdout)["verdict"]


def test_fail_on_refuses_what_is_no_outcome():
    done = call("report", FOLDER / "torch-mesh", "--fail-on", "hung")

    assert done.returncode == 2 and "'hung' is no outcome" in done.stderr


def run_log(host, nccl, day, more=""):
    steps = "".join(f"2026-05-0{day} 10:00:{n:02} step {n} loss {day / (n + 1):.3f}\n" for n in range(20))
    version = f"{host}:{day}41:{day}41 [0] NCCL INFO NCCL version {nccl}+cuda12.4"
    return f"{version}\nrun 4f9a{day}c77e1 on {host}\n{steps}{more}"


def test_against_gives_the_messages_that_differ_and_not_those_whose_numbers_do(tmp_path):
    warning = "[rank{}]: UserWarning: flash attention is not available, with HF_TOKEN=abcd1234efgh5678\n"
    (tmp_path / "good.log").write_text(run_log("ant1", "2.20.5", 3))
    bad = run_log("bee2", "2.21.5", 4, warning.format(0) + warning.format(1))

    done = call("report", "-", "--against", tmp_path / "good.log", "--format", "json", input=bad)

    against = json.loads(done.stdout)["against"]
    assert [(each["source"], each["times"]) for each in against["only_bad"]] == [("stdin:1", 1), ("stdin:23", 2)]
    assert ["2.20.5" in each["text"] for each in against["only_good"]] == [True]
    assert "abcd1234" not in done.stdout
    assert against["notes"] == ["Versions and variables were not compared, as neither run has a capture."]


@pytest.mark.parametrize("format", ["json", "text", "markdown", "html"])
def test_against_gives_the_versions_variables_hosts_and_arguments_that_differ(format, tmp_path):
    good = shutil.copytree(FOLDER / "torch-healthy", tmp_path / "good")
    edits = {"2.13.0": "2.12.1", '"OMP_NUM_THREADS": "1"': '"OMP_NUM_THREADS": "7"', '"w0"': '"w9"'}
    for path in good.rglob("*.json"):
        text = path.read_text()
        for old, new in edits.items():
            text = text.replace(old, new)
        path.write_text(text)

    done = call("report", FOLDER / "torch-stuck-rank", "--against", good, "--format", format, "-o", "-")

    assert all(word in done.stdout for word in ("2.12.1", "w9", "command line")), done.stderr
    if format == "json":
        changes = {each["label"]: each["good"] for each in json.loads(done.stdout)["against"]["changes"]}
        assert (changes["OMP_NUM_THREADS"], "MASTER_PORT" in changes, "memory" in changes) == ("7", False, False)


def test_a_good_run_that_cannot_be_read_is_named():
    done = call("report", FOLDER / "torch-mesh", "--against", "no-such-folder", "--format", "json")

    assert done.returncode == 1 and "after --against" in done.stderr


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_shows_no_type_and_has_an_example_of_its_own_flags(command):
    done = call(*command.split(), "--help", env={**os.environ, "COLUMNS": "100"})

    options, _, examples = done.stdout.partition("Examples:")
    assert done.returncode == 0 and not set("<{") & set(options)
    for line in EXAMPLES[command or "postmortem"]:
        flags = [word for word in shlex.split(line) if word.startswith("-") and command]
        assert f"postmortem {line}" in examples and all(flag in options for flag in flags)
