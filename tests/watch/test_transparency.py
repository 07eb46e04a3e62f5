"""Under `run`, a job behaves as it would without."""

import fcntl
import json
import os
import select
import signal
import struct
import subprocess
import sys
import termios

import pytest

from tests.support import POSTMORTEM
from tests.support.polling import wait_for
from tests.support.runtimes import runtime_python
from tests.watch.running import commands, script, stored, under_run

COUNTS_SIGNALS = """
    import os, signal, sys, time
    got = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda number, _: got.append(number))
    signal.signal(signal.SIGUSR2, lambda *_: sys.exit(print("got", got)))
    signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"size %d %d\\n" % os.get_terminal_size(1)))
    print("ready", os.getpid(), *map(os.isatty, (0, 1, 2)), flush=True)
    while True:
        time.sleep(0.02)
        if got:
            open(f"got-{len(got)}", "w").close()
"""


def test_input_output_and_arguments_pass_through_untouched(sandbox):
    command = ["sh", "-c", 'cat; printf "%s|" "$@" >&2', "sh", "--kill", "a b", "$HOME", "", "--"]
    given = bytes(range(256)) * 4096

    done = sandbox.run(under_run(command), input=given, text=False)

    assert (done.returncode, done.stdout == given, done.stderr) == (0, True, b"--kill|a b|$HOME||--|")
    assert not (sandbox.folder / "dumps" / "report.html").exists()


def test_outputs_that_are_one_keep_their_order(sandbox):
    command = ["sh", "-c", "for i in $(seq 300); do echo out $i; echo err $i >&2; done"]

    done = sandbox.run(under_run(command), stderr=subprocess.STDOUT)

    assert done.stdout == "".join(f"out {i}\nerr {i}\n" for i in range(1, 301))


@pytest.mark.parametrize(("ending", "status"), [("exit 7", 7), ("kill -ABRT $$", -signal.SIGABRT)])
def test_it_ends_as_the_job_did_and_leaves_no_process(sandbox, ending, status):
    caller = f"import subprocess; print(subprocess.call({list(map(str, under_run(['sh', '-c', ending])))!r}))"
    before = sandbox.pids()

    done = sandbox.run([sys.executable, "-c", caller])

    assert int(done.stdout) == status
    assert sandbox.pids() == before


def test_each_signal_arrives_once_whether_sent_to_us_or_to_the_group(sandbox):
    job = sandbox.start(under_run(script(sandbox, COUNTS_SIGNALS)))
    job.wait_for_output("ready")
    sent = [
        (job.pid, signal.SIGUSR1),
        (-job.pid, signal.SIGUSR1),
        (-job.pid, signal.SIGTERM),
        (job.pid, signal.SIGTERM),
    ]

    for count, (target, number) in enumerate(sent, 1):
        sandbox.kill(target, number)
        wait_for((sandbox.folder / f"got-{count}").exists, f"signal {count}")
        # Two of a kind that are pending together are one, with or without us.
        wait_for(lambda: not int(sandbox.status(job.pid)["ShdPnd"], 16), "the signal to be taken")
    sandbox.kill(job.pid, signal.SIGUSR2)

    assert job.wait() == 0
    assert f"got {[int(number) for _, number in sent]}" in job.output()


class Terminal:
    """An interactive shell on a pseudo-terminal."""

    def __init__(self, sandbox):
        self.keyboard, own = os.openpty()
        self.resize(100, 30)
        shell = ["setsid", "--ctty", "sh", "-i"]
        sandbox.popen(shell, stdin=own, stdout=own, stderr=own, env={"PS1": "prompt>"})
        os.close(own)
        self.screen = ""

    def resize(self, columns, rows):
        fcntl.ioctl(self.keyboard, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def expect(self, text):
        def shows():
            while select.select([self.keyboard], [], [], 0)[0]:
                self.screen += os.read(self.keyboard, 4096).decode()
            return text in self.screen

        wait_for(shows, lambda: f"{text!r} in {self.screen!r}", timeout=60)
        before, _, self.screen = self.screen.partition(text)
        return before


def test_a_terminal_stays_a_terminal(sandbox):
    terminal = Terminal(sandbox)
    terminal.type(" ".join(map(str, under_run(script(sandbox, COUNTS_SIGNALS)))) + "\n")
    terminal.expect("ready ")
    pid = int(terminal.expect(" True True True\r\n"))

    terminal.resize(132, 43)
    terminal.expect("size 132 43\r\n")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    assert sandbox.status(pid)["State"].startswith("T")
    terminal.type("fg\n")
    wait_for(lambda: not sandbox.status(pid)["State"].startswith("T"), "the job to go on")
    terminal.type("\x03")
    wait_for((sandbox.folder / "got-1").exists, "Ctrl-C")
    sandbox.kill(int(sandbox.status(pid)["PPid"]), signal.SIGUSR2)

    terminal.expect(f"got [{int(signal.SIGINT)}]\r\n")
    terminal.expect("prompt>")
    assert "size 132 43" in next((sandbox.folder / "dumps").glob("*/job.log")).read_text()


@pytest.mark.parametrize("victims", ["the supervisor", "the watcher", "both"])
def test_the_job_goes_on_with_all_its_output_when_we_are_killed(sandbox, victims):
    command = ["sh", "-c", "echo ready; read go; seq 200000; echo done >&2; touch finished"]
    job = sandbox.popen(
        under_run(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    assert job.stdout.readline() == "ready\n"
    ours = wait_for(
        lambda: (pids := [pid for pid, line in commands(sandbox).items() if str(POSTMORTEM) in line])[1:] and pids
    )

    for pid in {"the supervisor": ours[:1], "the watcher": ours[1:2], "both": ours[:2]}[victims]:
        sandbox.kill(pid)
    output, errors = job.communicate("\n", timeout=60)

    assert output.split() == [str(number) for number in range(1, 200001)]
    assert "done\n" in errors
    assert wait_for((sandbox.folder / "finished").exists)
    assert victims != "the watcher" or (job.returncode == 0 and "The job goes on, unwatched" in errors)


def test_a_reader_that_goes_away_ends_the_job_as_it_would_have(sandbox):
    done = sandbox.run(
        ["bash", "-c", f"{POSTMORTEM} run yes 2>/dev/null | head -1; echo ${{PIPESTATUS[0]}}"], timeout=60
    )

    assert done.stdout.split() == ["y", str(128 + signal.SIGPIPE)]


def test_an_orphan_keeps_its_output_after_the_command_has_ended(sandbox):
    command = ["sh", "-c", "(while [ ! -e go ]; do sleep 0.05; done; echo late) &"]
    job = sandbox.popen(under_run(command), stdout=subprocess.PIPE, text=True)

    assert job.wait(60) == 0
    (sandbox.folder / "go").touch()
    assert job.stdout.read() == "late\n"


def test_a_bare_python_keeps_its_own_sitecustomize_and_settings(sandbox):
    own = sandbox.folder / "own"
    own.mkdir()
    (own / "sitecustomize.py").write_text("MARK = 'theirs'")
    shows = """
        import json, os, sitecustomize, sys
        hooked = sorted(name for name in ("_postmortem.xla", "postmortem", "typing") if name in sys.modules)
        sizes = [os.environ.get(name) for name in ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")]
        print(json.dumps([sitecustomize.MARK, hooked, sizes, [path for path in sys.path if "boot" in path]]))
    """
    command = under_run(script(sandbox, shows, python=runtime_python("python3.8")))

    ours = sandbox.run(command, env={"PYTHONPATH": str(own)}, check=True)
    theirs = sandbox.run(command, env={"PYTHONPATH": str(own), "TORCH_NCCL_TRACE_BUFFER_SIZE": "0"}, check=True)

    assert json.loads(ours.stdout) == ["theirs", ["_postmortem.xla"], ["2000", None], []]
    assert json.loads(theirs.stdout)[2] == [None, "0"]
    assert ours.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--", "no-such-launcher"], 127, "Cannot run no-such-launcher: command not found"),
        (["--", "/etc/passwd"], 126, "Permission denied"),
        (["-o", "/proc/dumps", "--", "touch", "started"], 1, "Cannot write to /proc/dumps"),
        (["--stall", "0", "--", "touch", "started"], 2, "--stall is a number of seconds"),
    ],
)
def test_a_job_that_cannot_start_gets_a_clear_message(sandbox, arguments, status, message):
    done = sandbox.postmortem("run", *arguments)

    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr and "Traceback" not in done.stderr
    assert not (sandbox.folder / "started").exists()


def test_a_disk_that_fills_costs_neither_the_job_nor_the_verdict(sandbox):
    sandbox.run(["sh", "-c", "mkdir small tmp && mount -t tmpfs -o size=256k tmpfs small"], check=True)
    fills = """
        import contextlib, ctypes
        with contextlib.suppress(OSError), open("small/ballast", "wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))
        print("went on", flush=True)
        ctypes.string_at(0)
    """
    temporary = {"TMPDIR": str(sandbox.folder / "tmp")}

    done = sandbox.run(under_run(script(sandbox, fills), "-o", "small/dumps"), env=temporary)

    assert done.stdout == "went on\n"
    assert "No space left on device" in done.stderr and "job.py:7" in done.stderr
    assert [path.name for path in sandbox.folder.glob("tmp/*/*.html")] == ["report.html"]


def test_the_log_is_bounded_and_has_no_secrets(sandbox):
    command = ["sh", "-c", "echo first $SERVICE_TOKEN; seq 1500000; echo last password=hunter2hunter2"]

    sandbox.run(under_run(command), env={"SERVICE_TOKEN": "correct-horse"}, check=True)

    (log,) = (path.read_text() for path in sandbox.folder.glob("dumps/*/job.log"))
    assert log.startswith("first <hidden>\n1\n") and log.endswith("1500000\nlast password=<hidden>\n")
    assert len(log) < 3 << 20
    assert "hunter2" not in json.dumps(stored(sandbox, "**/*.json"))
