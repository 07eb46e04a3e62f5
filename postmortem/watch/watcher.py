"""Watches one host's part of a job, and reports when it stalls or dies."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import threading
import time
from dataclasses import replace
from typing import Callable, Iterator

from postmortem.probe.capture import capture
from postmortem.probe.options import NothingFound, Options, ProbeError
from postmortem.probe.parallel import within
from postmortem.watch import folders
from postmortem.watch.family import Family, Member
from postmortem.watch.journal import Journal
from postmortem.watch.log import Log
from postmortem.watch.monitor import Monitor
from postmortem.watch.peers import CAPTURED, CAPTURING, ENDED, Peers
from postmortem.watch.progress import Pace
from postmortem.watch.settings import Finding, Judge, Settings, say

KEPT_CAPTURES = 4
_STILL = (Pace.WAITING.value, Pace.STILL.value)
_LAST_CAPTURE = Options(native="none", samples=2, interval=0.5, timeout=2.5)
_SECONDS_BETWEEN_WRITINGS = 60.0
_SECONDS_FOR_PEERS = 90.0
_SECONDS_FOR_THE_HOOK = 300.0
_SECONDS_OF_A_HANG = 10.0
"""A job that ends after standing still for this long, though not for `--stall`, had hung."""
_SECONDS_TO_HEED_A_SIGNAL = 900.0
_GROWTH = 1.1


class Watcher:
    def __init__(
        self, family: Family, settings: Settings, judge: Judge, log: Log, answer: Callable[[str], None]
    ) -> None:
        """`answer` hears "captured" once a SIGTERM may be passed on, and "killing" before we end the job."""
        self._family, self._judge, self._answer = family, judge, answer
        self._settings = replace(settings, output=os.path.abspath(settings.output))
        self._monitor = Monitor(family, settings.stall)
        self.journal = Journal(self._settings.output, family, self._monitor.looker, log)
        self.is_suspended: Callable[[], bool] = lambda: False
        self._run, self._peers = self.journal.run, Peers(self._settings.output, self.journal.run.id)
        self._captures: list[str] = []
        self._wake = threading.Event()
        family.on_death = self._wake.set
        self._leaving = self._terminated = self._captured = self._reported = False
        self._written = self._memory_written = self._moved = 0.0
        self._mourned: set[Member] = set()
        self._complaints: set[str] = set()

    def signalled(self, number: int, when: float) -> None:
        """From any thread, as are `job_ended` and `leave`."""
        if number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU):
            self._run.signal, self._run.signalled = signal.Signals(number).name, round(when, 3)
            self._terminated |= number == signal.SIGTERM
            self._wake.set()

    def job_ended(self, status: int) -> None:
        self._run.exit_status, self._run.ended = status, True
        self._wake.set()

    def leave(self) -> None:
        self._leaving = True

    def watch(self) -> None:
        self._family.start()
        with self._surviving():
            self._announce(Pace.WORKING.value)
            folders.prune(self._settings.output, self._run.host, self._peers.tidy())
        due = time.monotonic() + min(0.5, self._settings.stall)
        while not (self._run.ended or self._leaving):
            self._wake.wait(min(0.5, max(0.0, due - time.monotonic())))
            self._wake.clear()
            with self._surviving():
                if self._terminated:
                    self._take_last_capture()
                elif self._family.adopter is None and not self._family.living():
                    self._run.ended = True
                elif not self._run.ended and (self._has_new_failure() or time.monotonic() >= due):
                    try:
                        self._check()
                    finally:
                        due = time.monotonic() + self._monitor.seconds_to_next_check()
                elif not self._run.ended:
                    self._write_if_memory_grew()
        with self._surviving():
            self._conclude()
        self._announce(ENDED)

    @contextlib.contextmanager
    def _surviving(self) -> Iterator[None]:
        """Each kind of trouble is told once, and we go on."""
        try:
            yield
        except Exception as error:
            kind = type(error).__name__
            if kind not in self._complaints:
                self._complaints.add(kind)
                told = str(error) if isinstance(error, ProbeError) else f"Watching failed: {kind}: {error}."
                say(told if self._run.ended else f"{told} The job goes on.")

    def _has_new_failure(self) -> bool:
        failed = {member for member in self._family.members() if member.failed}
        new, self._mourned = failed - self._mourned, failed
        self._written = 0.0 if new else self._written
        return bool(new) and not self._monitor.still_looks

    def _check(self) -> None:
        monitor, peers = self._monitor, self._peers
        listens = monitor.pace is not Pace.STEPPING
        monitor.check(awaited=listens and peers.any_in(Pace.WAITING.value, CAPTURING, CAPTURED))
        if self.is_suspended() or (
            monitor.still_looks
            and peers.any_in(Pace.WORKING.value, Pace.PAUSING.value)
            and monitor.pace is not Pace.PAUSING
        ):
            monitor.restart_clock()
        if monitor.pace is Pace.STEPPING:
            self._moved = time.time()
        if monitor.pace is Pace.STEPPING or (not monitor.still_looks and not self._reported):
            self._resume()
        self._note_stillness()
        if not self._captured:
            if self._is_whole():
                peers.stand_alone()
            with self._surviving():
                self._write_if_due()
        self._announce(CAPTURED if self._captured else monitor.pace.value)
        if monitor.is_still and not self._captured and (monitor.is_stalled or peers.any_in(CAPTURING, CAPTURED)):
            self._capture_stall()
        if monitor.is_stalled and not self._reported and not self._run.ended:
            self._report_stall()

    def _resume(self) -> None:
        if self._reported:
            say("The job advances again.")
        if self._captured:
            self.journal.turn_page()
            self._written = 0.0
        self._captured = self._reported = False

    def _note_stillness(self) -> None:
        """Stillness that began with a death is that death's doing."""
        monitor, run = self._monitor, self._run
        run.still_seconds = round(monitor.still_seconds, 1)
        run.stalled = self._captured or (
            monitor.is_still and run.still_seconds >= min(self._settings.stall, _SECONDS_OF_A_HANG)
        )
        if run.signalled and self._moved > run.signalled + _SECONDS_TO_HEED_A_SIGNAL:
            run.signal = run.signalled = None

    def _is_whole(self) -> bool:
        noted = [member.notes.facts.get("world_size", 0) for member in self._family.living()]
        sizes = list(filter(None, self.journal.recorded_cores() or noted))
        return bool(sizes) and len(sizes) >= max(sizes)

    def _write_if_due(self) -> None:
        """More often while the job is young, and once more when it has come to stand still."""
        spacing = min(_SECONDS_BETWEEN_WRITINGS, time.time() - self._run.started - 1) / (1 if self._written else 1e9)
        if time.monotonic() - self._written > spacing / 2 + 1 or self._monitor.still_looks == 3:
            self._written, self._memory_written = time.monotonic(), self._memory()
            self.journal.write()

    def _memory(self) -> float:
        return sum(member.memory[-1][1] for member in self._family.living() if member.memory)

    def _write_if_memory_grew(self) -> None:
        """Running out of memory may end us with the job."""
        if self._written and not self._captured and self._memory() > _GROWTH * self._memory_written:
            self._memory_written = self._memory()
            self.journal.write(only_memory=True)

    def _announce(self, state: str) -> None:
        self._peers.announce(state, self._own_captures())

    def _own_captures(self) -> list[str]:
        return list(
            filter(os.path.isdir, [*self._captures, *([self.journal.folder.path] if self.journal.folder else [])])
        )

    def _capture(self, options: Options) -> None:
        pids = [member.pid for member in self._family.living()]
        with contextlib.suppress(NothingFound):
            self._captures.append(capture(replace(options, output=self._settings.output, pids=pids)).folder)
            self.journal.stamp(self._captures[-1])
        while len(self._captures) > KEPT_CAPTURES:
            shutil.rmtree(self._captures.pop(0), ignore_errors=True)

    def _take_last_capture(self) -> None:
        self._terminated = False
        try:
            if self._monitor.still_looks:
                self._note_stillness()
            if not self._captured:
                self._capture(_LAST_CAPTURE)
        finally:
            self._answer("captured")
        self._captured = self._run.stalled
        self.journal.write(as_last_seen=True)
        if not self._captured:
            self.journal.turn_page()

    def _capture_stall(self) -> None:
        self._captured = self._run.stalled = True
        self._announce(CAPTURING)
        with self._surviving():
            self.journal.write()
            self._capture(Options(native=self._settings.native, logs=self._settings.logs))
        self._announce(CAPTURED)

    def _report_stall(self) -> None:
        self._peers.await_none_in((*_STILL, CAPTURING), _SECONDS_FOR_PEERS)
        finding = None
        with self._surviving():
            finding = self._find() if self._captures else None
        if finding and finding.outcome in ("healthy", "slow"):
            self._monitor.restart_clock(more_patient=True)
            shutil.rmtree(self._captures.pop(), ignore_errors=True)
            self._resume()
            return
        self._reported = True
        say(f"The job has made no progress for {self._monitor.still_seconds:.0f} s.")
        if finding:
            with self._surviving():
                self._publish(finding)
        if self._settings.kill and not finding:
            say("With no verdict to confirm that it hangs, the job is left as it is.")
        elif self._settings.kill and not self._run.ended:
            self._kill()

    def _kill(self) -> None:
        self._monitor.check(awaited=True)
        if self._monitor.pace is Pace.STEPPING:
            self._resume()
            return
        say("Ending the job, as --kill asks.")
        self._answer("killing")
        left = self._family.end_all()
        if left:
            say(f"Even SIGKILL does not end pid {', '.join(map(str, left))}: it is stuck in the kernel.")
        self._leaving = True

    def _conclude(self) -> None:
        run = self._run
        self._family.refresh()
        failed = [member for member in self._family.members() if member.failed and (member.ended or 0) > self._moved]
        cleanly = (
            run.ended
            and not run.exit_status
            and not run.signal
            and not any(m.is_rank or m.notes.fatal_stack or run.exit_status is None for m in failed)
        )
        if cleanly:
            self._resume()
            run.stalled = False
        if self._reported:
            return
        if not self._captured:
            self._announce(CAPTURING)
            self.journal.write(as_last_seen=run.stalled)
        if run.ended and not cleanly and run.signal != "SIGINT":
            within(_SECONDS_FOR_PEERS, lambda: self.journal.add_surroundings(self._settings.logs))
            self._announce(ENDED)
            self._peers.await_none_in([CAPTURING], _SECONDS_FOR_PEERS / 3)
            self._publish(self._find())

    def _find(self) -> Finding:
        return self._judge([*self._own_captures(), *self._peers.captures()])

    def _publish(self, finding: Finding) -> None:
        report, command = finding.publish(), self._settings.on_failure
        if not command:
            return
        told = {"REPORT": report or "", "DIR": self._settings.output, "SUMMARY": finding.summary.replace("\0", "")}
        told.update(OUTCOME=finding.outcome, CAUSE=finding.cause)
        environment = {**os.environ, **{f"POSTMORTEM_{name}": value for name, value in told.items()}}
        hook = subprocess.Popen(command, shell=True, env=environment, stdin=subprocess.DEVNULL, start_new_session=True)
        try:
            if hook.wait(_SECONDS_FOR_THE_HOOK):
                say(f"The --on-failure command exited with status {hook.returncode}.")
        except subprocess.TimeoutExpired:
            os.killpg(hook.pid, signal.SIGKILL)
            say(f"The --on-failure command was ended after {_SECONDS_FOR_THE_HOOK:.0f} s.")
