"""Runs a job under watch."""

import contextlib
import math
import os
import resource
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from postmortem.model.errors import PostmortemError, UsageError
from postmortem.probe.options import NATIVE_WAYS
from postmortem.schema.run import REPORT
from postmortem.watch.settings import Alert, CannotStart, Settings, say

__all__ = ["Settings", "check_settings", "exit_as", "judge", "run_command"]


def run_command(command: Sequence[str], settings: Settings) -> int:
    """Runs `command` as `postmortem run` does, and returns its exit status, negative for a signal.

    It forks, and takes over this process's signals and children, so it is for a program that does nothing else.
    """
    check_settings(settings)
    if not command or not command[0]:
        raise UsageError("Say what to run: postmortem run -- torchrun train.py")
    from postmortem.watch.supervisor import supervise

    try:
        return supervise(command, settings, judge)
    except CannotStart as cause:
        error = PostmortemError(str(cause))
        error.exit_code = cause.exit_code
        raise error from cause


def exit_as(status: int) -> NoReturn:
    """Ends this process with an exit code, or by the signal that a negative status names."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # our core could overwrite the job's
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)


def check_settings(settings: Settings) -> None:
    """Raises `UsageError` for a wrong call."""
    if not sys.platform.startswith("linux"):
        raise PostmortemError("Watching a job needs Linux. Run it on the job's host.")
    if not 0 < settings.stall < math.inf:
        raise UsageError("--stall is a number of seconds, above 0.")
    if settings.native not in NATIVE_WAYS:
        raise UsageError("--native is gdb, attach or none.")
    if not settings.output:
        raise UsageError("-o is empty. Pass a folder.")


def judge(captures: Sequence[str]) -> Alert:
    """The verdict on one job's captures, ready to be published."""
    # These take longer to import than the rest of `run` takes to start a job.
    from postmortem.api.diagnose import diagnose
    from postmortem.api.render import RedactedReport

    diagnosis = diagnose(captures)

    def publish(output: str) -> str | None:
        report, path = RedactedReport(diagnosis), os.path.join(output, REPORT)
        try:
            report.save(path)
        except PostmortemError as error:
            say(str(error))
            return None
        finally:
            with contextlib.suppress(OSError, ValueError, AttributeError):
                report.show(sys.stderr)
        say(f"Wrote {path}")
        return path

    verdict = diagnosis.verdict
    return Alert(verdict.outcome, verdict.cause, verdict.summary, publish, verdict.action, verdict.hosts)
