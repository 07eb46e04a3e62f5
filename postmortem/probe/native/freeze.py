"""A program that copies each thread's registers and stack, for the pids that it is given.

It holds one thread at a time, with PTRACE_SEIZE and PTRACE_INTERRUPT. These send no signal, so however this program
dies, the kernel lets the thread run on, and a process that was stopped stays stopped. It never waits for a tracee:
that would take from the kernel a signal that the thread was about to receive.

A thread whose call a pause would cut short is not even seized. `/proc` tells the two registers that matter most.

For each pid it prints one marshalled `(pid, errno, threads, missed)`. A thread is `(tid, registers, pieces, held)`, a
piece is `(address, bytes)`, and `held` is for how many seconds it was paused, or None where it was not. `missed` are
the threads that could be copied in neither way.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import marshal
import os
import signal
import sys
import threading
import time
from typing import List, Optional, Tuple

from postmortem.probe.native.blocked_calls import Blocked, parse, resumes_unchanged
from postmortem.probe.native.machines import MACHINE
from postmortem.probe.native.stack_memory import Pieces, StackMemory

SECONDS_A_PROCESS = 10

Copy = Tuple[int, List[int], Pieces, Optional[float]]

_DETACH, _GETSIGINFO, _GETREGSET, _SEIZE, _INTERRUPT = 17, 0x4202, 0x4204, 0x4206, 0x4207
_NT_PRSTATUS, _NT_ARM_TLS = 1, 0x401
_EVENT_STOP = 128
_GONE = ("", "Z", "X")
_SECONDS_TO_STOP = {"D": 0.05, **dict.fromkeys(_GONE, 0.0)}
_SECONDS_TO_BE_SCHEDULED = 2.0
_SECONDS_FOR_A_SAFE_MOMENT = 0.3
_NANOSECONDS_OF_COMPUTING = 2_000_000
"""A thread that has run for this long without blocking is taken to be in no call that blocks."""


class _Copier:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.copies: list[Copy] = []
        self.missed: list[int] = []
        self.error = 0
        self.waiting = sorted(map(int, os.listdir(f"/proc/{pid}/task")), reverse=True)
        self._memory = StackMemory(pid)
        self._ptrace = ctypes.CDLL(None, use_errno=True).ptrace
        self._ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)

    def copy_all(self) -> None:
        # A thread that has not stopped cannot be detached, but by the exit of the thread that traces it.
        while self.waiting:
            tracer = threading.Thread(target=self._copy_until_one_stays_seized)
            tracer.start()
            tracer.join()
        self._memory.close()

    def _copy_until_one_stays_seized(self) -> None:
        while self.waiting:
            tid = self.waiting.pop()
            if self._await_safe_moment(tid) and self._seize(tid) and not self._copy_paused(tid):
                return

    def _await_safe_moment(self, tid: int) -> bool:
        """False where the thread has been dealt with: it was copied with no pause, was missed, or has gone."""
        deadline, began = time.monotonic() + _SECONDS_FOR_A_SAFE_MOMENT, None
        while time.monotonic() < deadline:
            state, blocked = self._state(tid), self._blocked(tid)
            if state in _GONE:
                return False
            if blocked is None:
                now = self._turn_on_the_cpu(tid)
                began = began if began and began[0] == now[0] else now
                if now[1] - began[1] >= _NANOSECONDS_OF_COMPUTING:
                    return True
            elif state != "D" and resumes_unchanged(self.pid, blocked):
                return True
            elif (state != "D" or self._stays_in_state_d(tid)) and self._copy_unpaused(tid, blocked):
                return False
            time.sleep(0.0005)
        self.missed.append(tid)
        return False

    def _turn_on_the_cpu(self, tid: int) -> tuple[bytes, int]:
        """How often it has blocked, and for how many nanoseconds it has run."""
        blocks = self._read_task(tid, "status").partition(b"\nvoluntary_ctxt_switches:")[2].partition(b"\n")[0]
        run = int(self._read_task(tid, "schedstat").partition(b" ")[0] or 0)
        ticks = self._read_task(tid, "stat").rpartition(b") ")[2].split()[11:13]
        return blocks, run or sum(map(int, ticks)) * 10_000_000

    def _stays_in_state_d(self, tid: int) -> bool:
        """A busy thread passes through it at each page fault."""
        for _ in range(5):
            time.sleep(0.001)
            if self._state(tid) != "D":
                return False
        return True

    def _seize(self, tid: int) -> bool:
        """Another collector may hold the thread for a moment."""
        for _ in range(20):
            if not self._ptrace(_SEIZE, tid, None, None):
                return True
            failure = ctypes.get_errno()
            if failure == errno.ESRCH or self._state(tid) in _GONE:
                return False
            time.sleep(0.005)
        self.error, self.waiting = failure, []
        return False

    def _copy_paused(self, tid: int) -> bool:
        """Whether the thread is free again."""
        began, blocked = time.monotonic(), self._blocked(tid)
        if blocked and not resumes_unchanged(self.pid, blocked):
            self._copy_unpaused(tid, blocked)
            return False
        self._ptrace(_INTERRUPT, tid, None, None)
        while not (registers := self._registers(tid)):
            waited = time.monotonic() - began
            if waited > 0.002 and waited > _SECONDS_TO_STOP.get(self._state(tid), _SECONDS_TO_BE_SCHEDULED):
                self._copy_unpaused(tid, self._blocked(tid))
                return False
            time.sleep(0.00002 if waited < 0.002 else 0.0005)
        pieces = self._memory.read(registers[MACHINE.sp], registers[MACHINE.thread_pointer])
        # It may have stopped for a signal of its own first, which it must then be given.
        signal_info = (ctypes.c_int * 32)()
        for_signal = not self._ptrace(_GETSIGINFO, tid, None, signal_info) and signal_info[2] >> 8 != _EVENT_STOP
        detached = not self._ptrace(_DETACH, tid, None, signal_info[0] if for_signal else 0)
        self.copies.append((tid, registers, pieces, time.monotonic() - began))
        return detached

    def _registers(self, tid: int) -> list[int]:
        """Empty until it has stopped."""
        registers = self._register_set(tid, _NT_PRSTATUS, MACHINE.registers)
        if registers and MACHINE.thread_pointer == len(registers):
            registers += self._register_set(tid, _NT_ARM_TLS, 1) or [0]
        return registers

    def _register_set(self, tid: int, kind: int, count: int) -> list[int]:
        words = (ctypes.c_uint64 * count)()
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(words), ctypes.sizeof(words))
        return [] if self._ptrace(_GETREGSET, tid, kind, vector) else list(words)

    def _copy_unpaused(self, tid: int, blocked: Blocked | None) -> bool:
        """False where it has moved meanwhile, so that the copy is of no one moment."""
        pieces = self._memory.read(blocked.sp, 0) if blocked else []
        if blocked is None or self._blocked(tid) != blocked:
            return False
        registers = [0] * max(MACHINE.registers, MACHINE.thread_pointer + 1)
        registers[MACHINE.sp], registers[MACHINE.pc] = blocked.sp, blocked.pc
        self.copies.append((tid, registers, pieces, None))
        return True

    def _blocked(self, tid: int) -> Blocked | None:
        return parse(self._read_task(tid, "syscall"))

    def _state(self, tid: int) -> str:
        return self._read_task(tid, "stat").rpartition(b") ")[2][:1].decode()

    def _read_task(self, tid: int, name: str) -> bytes:
        with contextlib.suppress(OSError), open(f"/proc/{self.pid}/task/{tid}/{name}", "rb", buffering=0) as file:
            return file.read(4096)
        return b""


def main() -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    for pid in map(int, sys.argv[1:]):
        # Should a read block while we hold a thread, our death lets it go.
        signal.alarm(SECONDS_A_PROCESS)
        answer: tuple[int, int, list[Copy], list[int]]
        try:
            copier = _Copier(pid)
            copier.copy_all()
            answer = (pid, copier.error, copier.copies, copier.missed)
        except OSError as error:
            answer = (pid, error.errno or errno.ESRCH, [], [])
        sys.stdout.buffer.write(marshal.dumps(answer))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
