"""Copies a job's output to where it would have gone, and into the log."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import termios
import threading
from typing import Sequence

from postmortem.watch import spawn
from postmortem.watch.log import JobOutput

_CHUNK = 1 << 16
_OUTPUT_FLAGS = 1
_MOST_HELD_BACK = 1 << 20
"""A pipe or a terminal holds no more than this."""


class OutputPipe:
    """A pipe, or a pseudo-terminal where the output was a terminal, that stands in for one or both of our outputs."""

    def __init__(self, numbers: Sequence[int], log: JobOutput) -> None:
        self.numbers, self._log = numbers, log
        self.failure: OSError | None = None
        """Why some of the job's output could not be passed on."""
        self._target, self._is_terminal = numbers[0], os.isatty(numbers[0])
        self._source, self.job_end = os.openpty() if self._is_terminal else os.pipe()
        if self._is_terminal:
            modes = termios.tcgetattr(self._target)
            modes[_OUTPUT_FLAGS] &= ~termios.OPOST  # the real terminal does that
            termios.tcsetattr(self.job_end, termios.TCSANOW, modes)
            self.copy_window_size()
        self._finish, self._ask_to_finish = os.pipe()
        self.standby = spawn.standby_copier(self._source, self._target)
        self._thread = threading.Thread(target=self._copy, daemon=True)

    def descriptors(self) -> list[int]:
        """Those that no other process of ours may keep open."""
        return [self._source, self.job_end, *([self.standby.lifeline] if self.standby else [])]

    def start(self) -> None:
        os.close(self.job_end)
        self._thread.start()

    def copy_window_size(self) -> bool:
        """Whether it has changed."""
        with contextlib.suppress(OSError):
            sizes = [fcntl.ioctl(end, termios.TIOCGWINSZ, bytes(8)) for end in (self._target, self._source)]
            fcntl.ioctl(self._source, termios.TIOCSWINSZ, sizes[0])
            return sizes[0] != sizes[1]
        return False

    def drain(self) -> None:
        """Passes on all that the job has written. What its orphans write later is left to the standby."""
        os.write(self._ask_to_finish, b"!")
        self._thread.join()

    def _copy(self) -> None:
        poll, left = select.poll(), _MOST_HELD_BACK
        poll.register(self._source, select.POLLIN)
        poll.register(self._finish, select.POLLIN)
        try:
            while True:
                ready = dict(poll.poll())
                if self._finish in ready and (self._source not in ready or left <= 0):
                    if self.standby:
                        self.standby.release()
                    return
                chunk = os.read(self._source, _CHUNK)
                if not chunk:
                    break
                left -= len(chunk) if self._finish in ready else 0
                self._log.append(chunk)
                self._pass_on(chunk)
        except OSError:  # the job has closed its terminal, or nobody reads any more, which the job must learn
            pass
        if self.standby:
            self.standby.dismiss()
        os.close(self._source)
        self._source = -1

    def _pass_on(self, chunk: bytes) -> None:
        while chunk:
            try:
                chunk = chunk[os.write(self._target, chunk) :]
            except BlockingIOError:
                select.select([], [self._target], [])
            except OSError as error:
                self.failure = error
                raise


def open_channels(log: JobOutput) -> list[OutputPipe]:
    """Outputs that are one keep their order in one channel. A regular file needs none, as we can read it back."""
    outputs: dict[tuple[int, int], list[int]] = {}
    for number in (1, 2):
        if spawn.was_open(number) and not log.follow(f"/proc/self/fd/{number}", from_start=False):
            status = os.fstat(number)
            outputs.setdefault((status.st_dev, status.st_ino), []).append(number)
    return [OutputPipe(numbers, log) for numbers in outputs.values()]


def pass_on_resize(channels: Sequence[OutputPipe]) -> None:
    """The job heard of the new size before its terminal had it, so it is told again."""
    if [channel for channel in channels if channel.copy_window_size()]:
        os.killpg(0, signal.SIGWINCH)
