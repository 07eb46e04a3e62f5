"""A stall is a lack of progress: not silence, and not cured by noise."""

import signal
import time

import pytest

from tests.support import POSTMORTEM
from tests.support.polling import wait_for
from tests.watch.running import PROGRAMS, blame, commands, script, stored, under_run, verdict

SHORT = ("--stall", "0.5")
HUNG = ("hang", "missed-collective", [1])


def phases(sandbox, *names, size=2):
    return [sandbox.python("torch"), PROGRAMS / "phases.py", size, *names]


def test_long_work_is_left_alone_and_a_noisy_poll_is_ended(sandbox):
    before = sandbox.pids()
    hook = 'echo "$POSTMORTEM_OUTCOME $POSTMORTEM_CAUSE" > told; cp "$POSTMORTEM_REPORT" sent.html'
    command = phases(sandbox, "saves", "counts", "polls")

    done = sandbox.run(under_run(command, *SHORT, "--kill", "--on-failure", hook), env={"HEARTBEAT": "1"}, timeout=90)

    assert done.returncode == 124, done.stderr
    assert sandbox.pids() == before
    assert "polls(), phases.py" in " ".join(done.stderr.split())
    assert blame(verdict(sandbox)) == HUNG
    assert (sandbox.folder / "told").read_text() == "hang missed-collective\n"
    assert (sandbox.folder / "sent.html").read_bytes() == (sandbox.folder / "dumps" / "report.html").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    "phase", ["sleeps", "saves", "saves_shards", "counts", "evaluates", "imports", "runs_a_compiler"]
)
def test_work_that_holds_up_the_peers_is_not_even_captured(sandbox, phase):
    job = sandbox.start(under_run(phases(sandbox, phase), *SHORT, "--kill"), env={"PHASE_SECONDS": "8"})
    captures = set()

    wait_for(lambda: captures.update(sandbox.folder.glob("dumps/w0-*")) or job.popen.poll() is not None)

    assert (job.wait(), len(captures)) == (0, 1), job.output()
    assert "postmortem" not in job.output()
    assert blame(verdict(sandbox)) == ("healthy", "none", [])


def test_a_silent_job_with_a_slow_start_and_slow_steps_is_left_alone(sandbox):
    slow = """
        import time
        time.sleep(2)
        step = 0
        while step < 2:
            time.sleep(1.5)
            step += 1
    """

    done = sandbox.run(under_run(script(sandbox, slow), "--stall", "0.2", "--kill"))

    assert (done.returncode, done.stderr) == (0, "")


def test_without_kill_a_job_is_reported_once_and_goes_on(sandbox):
    waits = """
        import signal, threading
        go = threading.Event()
        signal.signal(signal.SIGUSR1, lambda *_: go.set())
        go.wait()
    """
    job = sandbox.start(under_run(script(sandbox, waits), *SHORT))
    job.wait_for_output("report.html")

    sandbox.kill(job.pid, signal.SIGUSR1)

    assert job.wait() == 0
    assert job.output().count("postmortem verdict") == 1


@pytest.mark.slow
def test_runs_on_two_hosts_give_one_report(sandbox):
    """Rank 0's host must hold off while rank 1 saves, and rank 1's must learn that its spinning holds another up."""
    on_host = ["unshare", "--uts", "sh", "-c", 'hostname "host$RANK"; exec "$@"', "sh"]
    command = [*on_host, *under_run(phases(sandbox, "saves", "spins"), *SHORT, "--kill")]
    hosts = [sandbox.start(command, env={"RANK": str(rank)}) for rank in (0, 1)]

    statuses = [host.wait() for host in hosts]

    assert statuses == [124, 124]
    assert blame(found := verdict(sandbox)) == HUNG
    assert found["location"]["function"].startswith("spins") and found["culprit_ids"][0].startswith("host1/")
    assert "Rank 1 never reached" in (sandbox.folder / "dumps" / "report.html").read_text()


@pytest.mark.slow
def test_a_job_that_is_suspended_as_a_whole_is_not_hung(sandbox):
    job = sandbox.start(under_run(phases(sandbox, "trains"), *SHORT, "--kill"))
    wait_for((sandbox.folder / "began-trains").exists)

    sandbox.kill(-job.pid, signal.SIGSTOP)
    time.sleep(6)  # a dozen times --stall: here the passing of time is the input
    sandbox.kill(-job.pid, signal.SIGCONT)
    sandbox.kill(job.pid, signal.SIGTERM)

    job.wait_for_output("report.html")
    assert "no progress" not in job.output()
    assert not any(run["stalled"] for run in stored(sandbox, "*/run.json"))


def test_watch_reports_a_running_job_and_leaves_it_as_it_is(sandbox):
    job = sandbox.start(phases(sandbox, "polls"))
    wait_for((sandbox.folder / "began-polls").exists)
    before = commands(sandbox)

    watch = sandbox.start([POSTMORTEM, "watch", "--pid-all", *SHORT])
    watch.wait_for_output("report.html")
    sandbox.kill(watch.pid, signal.SIGINT)

    assert watch.wait() == 0
    assert blame(verdict(sandbox)) == HUNG
    assert "still waiting" in next(sandbox.folder.glob("dumps/*/job.log")).read_text()
    assert commands(sandbox) == before and job.popen.poll() is None
    assert "T" not in sandbox.thread_states().values()


def test_watch_ends_with_its_job_and_reports_a_crash(sandbox):
    dies = """
        import os, time
        while not os.path.exists("go"):
            time.sleep(0.05)
        {}["missing"]
    """
    job = sandbox.start(script(sandbox, dies))
    watch = sandbox.start([POSTMORTEM, "watch", "--pid", job.pid])
    wait_for(lambda: stored(sandbox, "*/manifest.json"))

    (sandbox.folder / "go").touch()

    assert watch.wait() == 0
    assert "KeyError" in watch.output()
    assert blame(verdict(sandbox))[:2] == ("crash", "exception")


@pytest.mark.parametrize(("choice", "status"), [(["--pid-all"], 1), (["--pid", "99999"], 1), ([], 2)])
def test_watch_says_when_there_is_nothing_to_watch(sandbox, choice, status):
    done = sandbox.postmortem("watch", *choice)

    assert done.returncode == status
    assert "--pid" in done.stderr and "Traceback" not in done.stderr
    assert not (sandbox.folder / "dumps").exists()
