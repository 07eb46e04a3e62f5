"""Starts the job as a shell would have, and the two small programs that stand by it."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import time
from typing import Iterable, Mapping, NoReturn, Sequence

from postmortem.probe import procfs
from postmortem.watch.settings import CannotStart

_NOT_FOUND, _NOT_EXECUTABLE = 127, 126
_PLAIN_ENVIRONMENT = {"PATH": os.defpath + os.pathsep + os.environ.get("PATH", "")}
_SECONDS_BETWEEN_DELIVERIES = 0.1
_SECONDS_TO_LEAVE = 0.3


def fill_closed_streams() -> None:
    """Keeps our own files off the numbers 0 to 2. The job still finds them closed."""
    while True:
        spare = os.open(os.devnull, os.O_RDWR)
        if spare > 2:
            os.close(spare)
            return


def was_open(number: int) -> bool:
    return os.get_inheritable(number)


def start_job(
    command: Sequence[str], environment: Mapping[str, str], outputs: Mapping[int, int], blocked: Iterable[int]
) -> int:
    """The job's pid. It shares our process group, and so our terminal, and has all that we inherited."""
    failure, tell_failure = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            for number, stand_in in outputs.items():
                os.dup2(stand_in, number)
            for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
                signal.signal(ignored_by_python, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            _execute(command, environment)
        except OSError as error:
            os.write(tell_failure, b"%d" % (error.errno or 0))
        finally:
            os._exit(_NOT_FOUND)
    os.close(tell_failure)
    with open(failure, "rb") as pipe:
        answer = pipe.read()
    if answer:
        os.waitpid(pid, 0)
        raise _cannot_run(command[0], int(answer))
    return pid


def _execute(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC or "/" not in command[0]:
            raise
    os.execve("/bin/sh", ["sh", *command], environment)  # a script with no `#!`


def _cannot_run(program: str, number: int) -> CannotStart:
    if number in (errno.ENOENT, errno.ENOTDIR):
        why = "its interpreter was not found" if "/" in program and os.path.exists(program) else "command not found"
        return CannotStart(f"Cannot run {program}: {why}. Check its spelling, and PATH.", _NOT_FOUND)
    remedy = "Make it executable, or name its interpreter first."
    return CannotStart(f"Cannot run {program}: {os.strerror(number)}. {remedy}", _NOT_EXECUTABLE)


class Helper:
    """A system program that reads a pipe which only we hold, so that it learns of our death too.

    It is no Python and bears no name of ours, so that what ends us is unlikely to end it.
    """

    def __init__(self, command: Sequence[str], files: Mapping[int, int], own_session: bool) -> None:
        """The pipe is its standard input. It has no other file but `files`, and blocks the signals that we do."""
        waiting_end, self.lifeline = os.pipe()
        given = {0: waiting_end, **files}
        others = (number for number in procfs.list_numbers("/proc/self/fd") if number not in given)
        actions: list[tuple[int, ...]] = [(os.POSIX_SPAWN_DUP2, file, number) for number, file in given.items()]
        actions += [(os.POSIX_SPAWN_CLOSE, number) for number in others if number != 1]
        try:
            self.pid = os.posix_spawnp(
                command[0], list(command), _PLAIN_ENVIRONMENT, file_actions=actions, setsid=own_session
            )
        finally:
            os.close(waiting_end)

    def release(self) -> None:
        os.close(self.lifeline)

    def reap(self) -> None:
        """Gives one that was released or dismissed a moment to end."""
        deadline = time.monotonic() + _SECONDS_TO_LEAVE
        with contextlib.suppress(ChildProcessError):
            while not os.waitpid(self.pid, os.WNOHANG)[0] and time.monotonic() < deadline:
                time.sleep(0.002)

    def dismiss(self) -> None:
        with contextlib.suppress(OSError):
            os.write(self.lifeline, b"\n")
        self.release()


def standby_copier(source: int, target: int) -> Helper | None:
    """Takes over the copying of the job's output if we die, so that the job neither blocks nor gets SIGPIPE."""
    script = "trap '' HUP INT TERM USR1 USR2; read -r dismissed || exec cat <&3"
    with contextlib.suppress(OSError):
        return Helper(["/bin/sh", "-c", script], {1: target, 3: source}, own_session=True)
    return None


class Witness:
    """An idle member of our process group. A signal that is pending there was sent to the whole group or cgroup."""

    def __init__(self) -> None:
        self._seen: set[int] = set()
        self.helper = self._start()

    @staticmethod
    def _start() -> Helper | None:
        with contextlib.suppress(OSError):
            return Helper(["cat"], {}, own_session=False)
        return None

    def also_got(self, number: int) -> bool:
        if self.helper and number not in self._seen:
            time.sleep(_SECONDS_BETWEEN_DELIVERIES)
            pending = int(procfs.read_table(f"/proc/{self.helper.pid}/status").get("ShdPnd") or "0", 16)
            if pending:  # a signal stays pending for good, so the next one needs a new witness
                self._seen.update(bit + 1 for bit in range(64) if pending >> bit & 1)
                spent, self.helper = self.helper, self._start()
                spent.release()
        got = number in self._seen
        self._seen.discard(number)
        return got
