"""What is left of a job that has died under `run`."""

import signal

import pytest

from postmortem.schema.layout import capture_name
from postmortem.watch.folders import KEPT_OF_EARLIER_RUNS, prune
from tests.support.capture import report_on
from tests.support.polling import wait_for
from tests.support.runtimes import runtime_python
from tests.watch.running import PROGRAMS, blame, commands, script, stored, under_run, verdict


def phases(sandbox, *names):
    return [sandbox.python("torch"), PROGRAMS / "phases.py", 3, *names]


def test_a_segfault_points_to_the_rank_and_the_line_and_is_not_mixed_with_the_next_run(sandbox):
    done = sandbox.run(under_run(phases(sandbox, "segfaults")))

    found = verdict(sandbox)
    assert done.returncode == 1
    assert blame(found) == ("crash", "signal", [1])
    assert found["location"]["function"] == "segfaults"
    assert "ctypes.string_at(0)" in (sandbox.folder / "dumps" / "report.html").read_text()

    again = sandbox.run(under_run(script(sandbox, "raise KeyError('second')")))

    assert "KeyError" in again.stderr and "SIGSEGV" not in again.stderr
    assert blame(verdict(sandbox))[:2] == ("crash", "exception")


def test_a_bare_python_that_dies_at_once_still_leaves_its_stack(sandbox):
    dies = """
        import os
        def load():
            os.abort()
        load()
    """

    sandbox.run(under_run(script(sandbox, dies, python=runtime_python("python3.8"))))

    found = verdict(sandbox)
    assert (found["cause"], found["location"]["function"], found["location"]["line"]) == ("signal", "load", 4)


def test_the_place_of_a_death_is_that_of_the_fatal_stack_and_not_of_an_earlier_sample(sandbox):
    dies = """
        import ctypes, glob, time
        def warm_up():
            while not glob.glob("dumps/*/pid-*/sample-1/py-spy.json"):
                time.sleep(0.05)
        def load():
            ctypes.string_at(0)
        warm_up()
        load()
    """

    sandbox.run(under_run(script(sandbox, dies)), env={"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "localhost"})

    assert verdict(sandbox)["location"]["function"] == "load"


def test_the_users_own_fault_handler_keeps_its_place(sandbox):
    done = sandbox.run(under_run(script(sandbox, "import os; os.abort()")), env={"PYTHONFAULTHANDLER": "1"})

    assert done.stderr.startswith("Fatal Python error: Aborted")
    assert verdict(sandbox)["cause"] == "signal"


@pytest.mark.slow
def test_each_ranks_exit_is_recorded_in_its_order(sandbox):
    sandbox.run(under_run(phases(sandbox, "raises")))

    ranks = [history for history in stored(sandbox, "*/pid-*/history.json") if history["rank"] is not None]
    ended = {history["rank"]: history["ended"] for history in ranks}
    assert ended[1] < min(ended[0], ended[2]) + 0.01  # On a busy host, the watcher may see all three at one look.
    assert blame(verdict(sandbox)) in (("crash", "exception", [1]), ("crash", "exception", []))


@pytest.mark.slow
def test_a_death_by_memory_shows_as_a_curve(sandbox):
    sandbox.run(under_run(phases(sandbox, "leaks")))

    (history,) = (history for history in stored(sandbox, "*/pid-*/history.json") if history["rank"] == 1)
    sizes = [size for _, size in history["memory"]]
    assert history["exit_status"] == -signal.SIGKILL
    assert sizes[-1] - sizes[0] > 150 << 20 and len(set(sizes)) > 4
    assert verdict(sandbox)["culprits"] == [1]
    assert "<polyline" in (sandbox.folder / "dumps" / "report.html").read_text()


def test_sigterm_takes_a_last_capture_and_blames_nobody_in_a_job_that_advances(sandbox):
    job = sandbox.start(
        under_run(["sh", "-c", 'trap "trap - TERM; kill 0" TERM; "$@" & wait', "sh", *phases(sandbox, "trains")])
    )
    wait_for((sandbox.folder / "began-trains").exists)

    sandbox.kill(job.pid, signal.SIGTERM)
    job.wait()

    report = report_on(sandbox.folder / "dumps")
    assert blame(report["verdict"]) == ("crash", "terminated", [])
    assert [rank["rank"] for rank in report["ranks"]] == [0, 1, 2]
    assert "phases.py" in next(sandbox.folder.glob("dumps/*/pid-*/sample-1/py-spy.json")).read_text()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_job_that_the_scheduler_ends_while_it_hangs_had_hung(sandbox, number):
    job = sandbox.start(under_run(phases(sandbox, "spins")))
    wait_for(lambda: any(run["stalled"] for run in stored(sandbox, "*/run.json")))
    wait_for(lambda: len(stored(sandbox, "*/pid-*/sample-2/state.json")) >= 3)

    for pid in (pid for pid, line in commands(sandbox).items() if "phases.py" in line):
        sandbox.run(["kill", f"-{int(number)}", pid])
    job.wait()

    assert blame(verdict(sandbox)) == ("hang", "missed-collective", [1])


def test_only_the_oldest_captures_of_this_hosts_ended_runs_are_removed(tmp_path):
    def make(host, started, by_run=True):
        folder = tmp_path / capture_name(host, started)
        folder.mkdir()
        (folder / ("run.json" if by_run else "manifest.json")).touch()
        return folder.name

    spared = [make("w0", 0, by_run=False), make("w1", 1), live := make("w0", 2)]
    own = [make("w0", 10 + started) for started in range(KEPT_OF_EARLIER_RUNS + 5)]

    prune(str(tmp_path), "w0", {live})

    assert {path.name for path in tmp_path.iterdir()} == {*spared, *own[5:]}


@pytest.mark.parametrize("to_a_file", [False, True])
def test_a_first_failure_is_kept_though_megabytes_follow_it(sandbox, to_a_file):
    fails = """
        import subprocess, sys
        filler = "".join(f"a line of no interest, number {number}\\n" for number in range(100_000))
        print(filler, end="", flush=True)
        subprocess.run([sys.executable, "-c", "raise KeyError('the first')"], stderr=1)
        print(filler, end="", flush=True)
        sys.exit(1)
    """
    command = under_run(script(sandbox, fails))

    sandbox.start(command).wait() if to_a_file else sandbox.run(command)

    report = report_on(sandbox.folder / "dumps")
    assert "KeyError: 'the first'" in report["verdict"]["summary"]
    assert any("middle of the job's output" in gap["what"] for gap in report["gaps"])


def test_output_that_could_not_be_written_is_no_success(sandbox):
    done = sandbox.run(["sh", "-c", '"$@" > /dev/full', "sh", *under_run(["echo", "the result"])])

    assert done.returncode == 1 and "No space left on device" in done.stderr
