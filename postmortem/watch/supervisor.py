"""The process that the user started: it stands in for the job, and leaves all that could go wrong to a child."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import select
import signal
import sys
import time
from typing import Any, Sequence

from postmortem.probe import procfs
from postmortem.watch import spawn, streams
from postmortem.watch.folders import check_output
from postmortem.watch.log import JobOutput
from postmortem.watch.scratch import Scratch
from postmortem.watch.settings import KILLED, Judge, Settings, say

_PASSED_ON = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2),
    *(signal.SIGALRM, signal.SIGXCPU, signal.SIGURG, signal.SIGPWR, signal.SIGTSTP),
}
_SECONDS_FOR_A_LAST_CAPTURE = 4.0
_SECONDS_FOR_A_REPORT = 900.0
_PR_SET_CHILD_SUBREAPER = 36
_OUTPUT_LOST = 1
_SI_KERNEL = 0x80


def supervise(command: Sequence[str], settings: Settings, judge: Judge) -> int:
    """Returns the job's exit status, negative for a signal."""
    spawn.fill_closed_streams()
    check_output(settings.output)
    try:
        scratch = Scratch.make()
    except OSError as error:
        scratch = Scratch()
        say(f"No temporary folder ({error.strerror}), so the torch_xla recorder is off. Set TMPDIR to a local folder.")
    try:
        return _Supervisor(scratch).run(command, settings, judge)
    finally:
        scratch.remove()


class _Supervisor:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch, self._log = scratch, JobOutput()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        heeded = {number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN}
        self._awaited = {*heeded, signal.SIGCHLD, signal.SIGWINCH}
        self._blocked_before = signal.pthread_sigmask(signal.SIG_BLOCK, self._awaited)
        self._job = self._watcher = 0
        self._status: int | None = None
        self._killed = self._told_to_stop = False

    def run(self, command: Sequence[str], settings: Settings, judge: Judge) -> int:
        # Orphans then come to us: we learn how they end, and none escapes `--kill`.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0)
        self._channels = streams.open_channels(self._log) if settings.keep_log else []
        self._witness = spawn.Witness()
        outputs = {number: channel.job_end for channel in self._channels for number in channel.numbers}
        environment = self._scratch.job_environment(_environment_as_given())
        self._job = spawn.start_job(command, environment, outputs, self._blocked_before)
        self._fork_watcher(command, settings, judge)
        for channel in self._channels:
            channel.start()
        while self._status is None:
            try:
                self._handle(signal.sigwaitinfo(self._awaited))
            except Exception as error:  # to exit would tell the scheduler that the job has ended
                say(f"A fault of ours: {error!r}. The job goes on.")
        self._finish()
        return KILLED if self._killed else self._status or self._status_of_its_output()

    def _status_of_its_output(self) -> int:
        """The job wrote to us, and so may have ended well without learning that its last output went nowhere."""
        for failure in filter(None, (channel.failure for channel in self._channels)):
            say(f"The job exited with 0, but not all of its output could be written: {failure.strerror}.")
            return _OUTPUT_LOST
        return 0

    def _fork_watcher(self, command: Sequence[str], settings: Settings, judge: Judge) -> None:
        orders, self._orders = os.pipe()
        self._answers, answers = os.pipe()
        os.set_blocking(self._orders, False)
        witness = self._witness.helper
        try:
            self._watcher = os.fork()
        except OSError as error:
            say(f"Cannot watch the job: {error.strerror}. It runs unwatched.")
        else:
            if self._watcher == 0:
                try:
                    held = [number for channel in self._channels for number in channel.descriptors()]
                    for number in (*held, self._orders, self._answers, *([witness.lifeline] if witness else [])):
                        os.close(number)
                    from postmortem.watch.watcher_process import WatcherPipes, watch_for_supervisor

                    link = WatcherPipes(orders, answers, self._job, {helper.pid for helper in self._helpers()})
                    watch_for_supervisor(link, command, settings, judge, self._scratch, self._log)
                    os._exit(0)
                finally:
                    os._exit(1)
        os.close(orders)
        os.close(answers)

    def _helpers(self) -> list[spawn.Helper]:
        return list(filter(None, (self._witness.helper, *(channel.standby for channel in self._channels))))

    def _handle(self, received: signal.struct_siginfo) -> None:
        if received.si_signo == signal.SIGCHLD:
            self._reap()
            self._stop_with_job()
        elif received.si_signo == signal.SIGWINCH:
            streams.pass_on_resize(self._channels)
        else:
            self._pass_on(received)

    def _pass_on(self, received: signal.struct_siginfo) -> None:
        """The job gets each signal once, whether it was sent to us alone or to our whole group."""
        number = received.si_signo
        to_group = self._witness.also_got(number)
        to_group |= received.si_code == _SI_KERNEL and number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)
        self._told_to_stop = number == signal.SIGTSTP
        has_it = to_group and os.getpgid(self._job) == os.getpgrp()
        witness = self._witness.helper
        self._tell(signal=number, time=time.time(), helper=witness and witness.pid)
        if number == signal.SIGTERM and not has_it:
            self._await_answer("captured", _SECONDS_FOR_A_LAST_CAPTURE)
        if not has_it:
            os.kill(self._job, number)
        self._stop_with_job()

    def _stop_with_job(self) -> None:
        """After Ctrl-Z the shell waits for us to stop, which we do once the job has."""
        stat = procfs.read_stat(f"/proc/{self._job}") if self._told_to_stop else None
        if stat and stat.state == "T":
            self._told_to_stop = False
            os.kill(os.getpid(), signal.SIGTSTP)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTSTP])
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTSTP])
            stat = procfs.read_stat(f"/proc/{self._job}")
            if stat and stat.state == "T":  # we alone were told to go on
                os.kill(self._job, signal.SIGCONT)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            for pid, raw in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
                status = -os.WTERMSIG(raw) if os.WIFSIGNALED(raw) else os.WEXITSTATUS(raw)
                if pid == self._watcher:
                    self._watcher = 0
                    if self._status is None:
                        say(f"Our watcher has ended, with status {status}. The job goes on, unwatched.")
                    continue
                self._status = status if pid == self._job else self._status
                self._tell(reaped=pid, status=status, time=time.time())

    def _finish(self) -> None:
        """Waits for the report. A further Ctrl-C gives it up."""
        for channel in self._channels:
            channel.drain()
        self._tell(ended=self._status)
        if self._witness.helper:
            self._witness.helper.release()
        deadline = time.monotonic() + _SECONDS_FOR_A_REPORT
        while self._watcher:
            received = signal.sigtimedwait({signal.SIGCHLD, signal.SIGINT}, max(0, deadline - time.monotonic()))
            if received is None or received.si_signo == signal.SIGINT:
                os.kill(self._watcher, signal.SIGKILL)
                break
            self._reap()
        self._await_answer("", 0)
        for helper in self._helpers():
            helper.reap()
        self._reap()

    def _tell(self, **order: Any) -> None:
        with contextlib.suppress(OSError):
            os.write(self._orders, json.dumps(order).encode() + b"\n")

    def _await_answer(self, wanted: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while select.select([self._answers], [], [], max(0, deadline - time.monotonic()))[0]:
            words = os.read(self._answers, 4096).decode().split()
            self._killed |= "killing" in words
            if not words or wanted in words:
                return


def _environment_as_given() -> dict[str, str]:
    """Less the locale that Python sets for itself where it finds none."""
    environment, at_exec = dict(os.environ), procfs.environment(os.getpid())
    if sys.flags.utf8_mode and at_exec and "LC_CTYPE" not in at_exec:
        environment.pop("LC_CTYPE", None)
    return environment
