"""`collect --logs` and `collect --core`."""

import gzip
import math
import os
import pickle
import zipfile
from pathlib import Path

import pytest

from postmortem.probe import kernel
from postmortem.probe.folder import Folder
from postmortem.probe.logs import LogCopier
from tests.probe.helpers import QUICK, RANK, STUCK, collect, start_steady, start_stuck
from tests.support.capture import report_on

SECRET = {"DB_PASSWORD": "env-value-77b3"}


def test_logs_are_copied_less_their_secrets_with_no_process_left(sandbox):
    logs = sandbox.folder / "logs"
    (logs / "rank1").mkdir(parents=True)
    line = "step 3 password=hunter2xyz\n"
    (logs / "rank1" / "out.txt").write_text(line)
    (logs / "windows.log").write_text(line, encoding="utf-16")
    (logs / "old.log.gz").write_bytes(gzip.compress(line.encode()))
    (logs / "cut.gz").write_bytes(gzip.compress(os.urandom(9000).hex().encode())[:6000])
    recorder = pickle.dumps({"version": "2.10", "pg_config": {}, "entries": []}, protocol=2)
    (logs / "trace_rank_1").write_bytes(recorder)
    os.mkfifo(logs / "pipe")
    with zipfile.ZipFile(logs / "all.zip", "w") as archive:
        archive.writestr("out.txt", line)

    dump = collect(sandbox, "--logs", "logs", "missing.log")

    copies = dump.folder / "logs" / "logs"
    assert {(copies / name).read_text() for name in ("rank1/out.txt", "windows.log", "old.log")} == {
        "step 3 password=<hidden>\n"
    }
    assert (copies / "trace_rank_1").read_bytes() == recorder
    assert "hunter2xyz" not in dump.everything()
    assert all(words in dump.gaps for words in ("all.zip on w0: it is not text", "missing.log", "cut.gz"))


def test_a_secret_that_the_job_holds_is_struck_from_its_log(sandbox):
    job = start_stuck(sandbox, "sleep", env=SECRET)
    (sandbox.folder / "job.log").write_text("connecting with env-value-77b3\n")
    dump = collect(sandbox, "--pid", job.pid, "--logs", "job.log", *QUICK)
    assert (dump.folder / "logs" / "job.log").read_text() == "connecting with <hidden>\n"


def test_a_long_log_keeps_its_start_and_its_end_in_whole_lines(tmp_path):
    lines = [f"line {number} of the log" for number in range(10000)]
    (tmp_path / "long.log").write_text("\n".join(lines))
    folder = Folder(str(tmp_path / "dumps"), "w0")
    LogCopier(folder, set(), math.inf).copy(str(tmp_path / "long.log"), "long.log", most_bytes=8000)
    folder.close()
    kept = Path(folder.path, "long.log").read_text().splitlines()
    assert (kept[0], kept[-1]) == (lines[0], lines[-1])
    assert set(kept) <= set(lines)
    assert len(kept) < 500
    assert folder.manifest.gaps[0]["why"] == "it is too long to copy whole"


def test_the_kernels_record_is_dated_and_cut_to_what_bears_on_a_job(tmp_path, monkeypatch):
    killed = "Out of memory: Killed process 90 (python)"
    monkeypatch.setattr(kernel, "_messages", lambda: [(5.0, killed), (60.5, "eth0: renamed"), (61.25, killed)])
    folder = Folder(str(tmp_path), "w0")
    kernel.copy_record(folder, since=60, with_deaths=True)
    assert Path(folder.path, kernel.FILE).read_text() == f"1970-01-01T00:01:01.250000+00:00 w0 kernel: {killed}\n"


def test_a_core_gives_both_stacks_and_the_rank(sandbox):
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core":
        pytest.skip("this machine sends its cores elsewhere")
    command = ["sh", "-c", 'ulimit -c unlimited; exec "$@"', "sh", sandbox.python("python3.8"), STUCK, "abort"]
    job = sandbox.start([*command, "--wandb", "option-value-51aa"], env={**RANK, **SECRET, "RANK": "1"})
    job.wait()
    (core,) = sandbox.folder.glob("core*")
    (sandbox.folder / "cut").write_bytes(core.read_bytes()[:300])

    dump = collect(sandbox, "--core", core, "cut", STUCK)

    assert dump.statuses == {job.pid: "seen"}
    assert "-value-" not in dump.everything()
    assert "Program terminated with signal SIGABRT" in dump.last(job.pid, "gdb.txt").read_text()
    assert dump.json(dump.last(job.pid, "py-spy.json"))[0]["frames"][0]["name"] == "abort"
    assert dump.json(dump.last(job.pid, "memory.json"))["versions"]["python"].startswith("3.8.")
    assert len(dump.manifest["gaps"]) == 2
    (dump.folder / kernel.FILE).unlink(missing_ok=True)  # it tells of the whole machine
    verdict = report_on(dump.folder)["verdict"]
    assert (verdict["outcome"], verdict["cause"], verdict["culprits"]) == ("crash", "signal", [1])


@pytest.mark.parametrize(("option", "message"), [("--core", "Cannot read nothing"), ("--logs", "no file or folder")])
def test_nothing_to_read(sandbox, option, message):
    done = sandbox.postmortem("collect", option, "nothing")
    assert done.returncode == 1
    assert message in done.stderr


@pytest.mark.slow
def test_a_core_of_a_forked_rank_tells_its_number_from_memory(sandbox):
    job, pids = start_steady(sandbox)
    pid = next(pid for pid in pids if pid != job.pid)
    quickly = ["gdb", "-nx", "-batch", "-iex", "set auto-solib-add off", "-p", pid]
    sandbox.run([*quickly, "-ex", "gcore core"], check=True)
    sandbox.kill(-job.pid)
    dump = collect(sandbox, "--core", "core", "--native", "none")
    (sandbox.folder / "core").unlink()
    assert (1, pid) in [(rank["rank"], rank["pid"]) for rank in report_on(dump.folder)["ranks"]]
