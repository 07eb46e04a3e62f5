"""Reading with workers gives what reading without them gives. Each runs in a new process, which has one thread."""

import subprocess
import sys

import pytest

SCRIPT = """
import contextlib, os, sys, threading
from postmortem.evidence.reading import parallel, read

folder, mode = sys.argv[1:]
alone = list(read([folder]))
parallel.MIN_WORK, parallel._LEAST_WORK_OF_A_BATCH = 0, 20_000
os.sched_getaffinity = lambda pid: range(3)
forks, parent, parse = [], os.getpid(), parallel.parse_entry
os.register_at_fork(before=lambda: forks.append(1))
if mode == "a worker dies":
    parallel.parse_entry = lambda entry, verbatim: (
        os._exit(1) if "/2" in entry.name and os.getpid() != parent else parse(entry, verbatim)
    )
if mode == "the caller has threads":
    threading.Thread(target=threading.Event().wait, daemon=True).start()
if mode == "the caller stops early":
    next(read([folder]))
    forks.clear()
together = list(read([folder]))
assert together == alone
assert len({id(parsed.findings[0].threads[0].frames) for parsed in together}) == 2
with contextlib.suppress(ChildProcessError):
    sys.exit(f"a child is left: {os.waitpid(-1, os.WNOHANG)}")
print(len(forks))
"""


@pytest.mark.parametrize(
    ("mode", "forks"),
    [("plain", 2), ("a worker dies", 2), ("the caller stops early", 2), ("the caller has threads", 0)],
)
def test_workers(tmp_path, mode, forks):
    for number in range(40):
        (tmp_path / str(number)).write_text(f"Thread {number} (idle)\n    f (a.py:{1 + number % 2})\n")
    done = subprocess.run([sys.executable, "-c", SCRIPT, tmp_path, mode], capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == (f"{forks}\n", "")
