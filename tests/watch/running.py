"""Starting `postmortem run`, and reading what it left."""

import json
import sys
import textwrap
from pathlib import Path

from tests.support import POSTMORTEM
from tests.support.capture import report_on

PROGRAMS = Path(__file__).with_name("programs")


def script(sandbox, text, name="job.py", python=sys.executable):
    """The command that runs `text`."""
    (sandbox.folder / name).write_text(textwrap.dedent(text))
    return [python, name]


def under_run(command, *options):
    return [POSTMORTEM, "run", *options, "--", *command]


def verdict(sandbox):
    return report_on(sandbox.folder / "dumps")["verdict"]


def blame(found):
    return found["outcome"], found["cause"], found["culprits"]


def stored(sandbox, pattern):
    return [json.loads(path.read_text()) for path in sorted((sandbox.folder / "dumps").glob(pattern))]


def commands(sandbox):
    """The command line of each process in the sandbox, by pid."""
    found = {}
    for pid in sandbox.pids():
        try:
            found[pid] = (sandbox.proc / str(pid) / "cmdline").read_text().replace("\0", " ")
        except OSError:
            continue
    return found
