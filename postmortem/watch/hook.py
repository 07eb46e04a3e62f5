"""The user's `--on-failure` command."""

from __future__ import annotations

import os
import signal
import subprocess

from postmortem.watch.settings import Alert, say

_SECONDS = 300.0


def call_hook(command: str, alert: Alert, report: str | None, output: str, strangers: set[int]) -> None:
    """What came from the job reaches it only as variables. Its session is added to `strangers`."""
    told = {"REPORT": report or "", "DIR": output, "OUTCOME": alert.outcome, "CAUSE": alert.cause}
    for name, text in (("ACTION", alert.action), ("HOSTS", ",".join(alert.hosts)), ("SUMMARY", alert.summary)):
        told[name] = text.replace("\0", "").encode(errors="replace").decode()
    environment = {**os.environ, **{f"POSTMORTEM_{name}": value for name, value in told.items()}}
    hook = subprocess.Popen(command, shell=True, env=environment, stdin=subprocess.DEVNULL, start_new_session=True)
    strangers.add(hook.pid)
    try:
        if hook.wait(_SECONDS):
            say(f"The --on-failure command exited with status {hook.returncode}.")
    except subprocess.TimeoutExpired:
        os.killpg(hook.pid, signal.SIGKILL)
        hook.wait()
        say(f"The --on-failure command was ended after {_SECONDS:.0f} s.")
