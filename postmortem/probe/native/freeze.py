"""A program that copies each thread's registers and stack, for the pids that it is given. It imports nothing of ours.

It holds one thread at a time, with PTRACE_SEIZE and PTRACE_INTERRUPT. These send no signal, so however this program
dies, the kernel lets the thread run on, and a process that was stopped stays stopped. It never waits for a tracee:
that would take from the kernel a signal that the thread was about to receive.

For each pid it prints one marshalled `(pid, errno, threads)`. A thread is `(tid, registers, pieces, held)`, a piece is
`(address, bytes)`, and `held` is for how many seconds it was paused, or None where it would not stop.
"""

from __future__ import annotations

import bisect
import ctypes
import errno
import marshal
import os
import signal
import struct
import sys
import threading
import time
from typing import List, Optional, Tuple

REGISTERS = struct.Struct("<27Q")
"""The kernel's `user_regs_struct` on x86-64."""
PC, SP, THREAD_POINTER = 16, 19, 21
SECONDS_A_PROCESS = 10

Pieces = List[Tuple[int, bytes]]
Copy = Tuple[int, bytes, Pieces, Optional[float]]

_GETREGS, _DETACH, _GETSIGINFO, _SEIZE, _INTERRUPT = 12, 17, 0x4202, 0x4206, 0x4207
_EVENT_STOP = 128
_RED_ZONE = 128
_MOST_STACK_BYTES = 2 << 20
_SECONDS_TO_STOP = {"D": 0.05, "Z": 0.0, "X": 0.0, "": 0.0}
_SECONDS_TO_BE_SCHEDULED = 2.0
# In the kernel's signal frame: from the alternate stack's address to the interrupted stack pointer.
_SIGNAL_FRAME = struct.Struct("<QQQ120xQ")


class _Copier:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.copies: list[Copy] = []
        self.error = 0
        self.waiting = sorted(map(int, os.listdir(f"/proc/{pid}/task")), reverse=True)
        self._memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
        with open(f"/proc/{pid}/maps", "rb") as maps:
            self._ends = [int(line[line.index(b"-") + 1 : line.index(b" ")], 16) for line in maps]
        self._ptrace = ctypes.CDLL(None, use_errno=True).ptrace
        self._ptrace.argtypes = (ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)

    def copy_all(self) -> None:
        # A thread that will not stop cannot be detached, but by the exit of the thread that traces it.
        while self.waiting:
            tracer = threading.Thread(target=self._copy_until_one_resists)
            tracer.start()
            tracer.join()
        os.close(self._memory)

    def _copy_until_one_resists(self) -> None:
        while self.waiting:
            tid = self.waiting.pop()
            if self._state(tid) == "D" and not self._leaves_state_d(tid):
                self._copy_unpaused(tid)
            elif self._seize(tid) and not self._copy_paused(tid):
                return

    def _seize(self, tid: int) -> bool:
        """Another collector may hold the thread for a moment."""
        for _ in range(20):
            if not self._ptrace(_SEIZE, tid, None, None):
                return True
            failure = ctypes.get_errno()
            if failure == errno.ESRCH or self._state(tid) in ("", "Z", "X"):
                return False
            time.sleep(0.005)
        self.error, self.waiting = failure, []
        return False

    def _leaves_state_d(self, tid: int) -> bool:
        """A busy thread passes through it at each page fault."""
        for _ in range(5):
            time.sleep(0.001)
            if self._state(tid) != "D":
                return True
        return False

    def _copy_paused(self, tid: int) -> bool:
        registers, signal_info = ctypes.create_string_buffer(REGISTERS.size), (ctypes.c_int * 32)()
        began = time.monotonic()
        self._ptrace(_INTERRUPT, tid, None, None)
        while self._ptrace(_GETREGS, tid, None, registers):
            waited = time.monotonic() - began
            if waited > 0.002 and waited > _SECONDS_TO_STOP.get(self._state(tid), _SECONDS_TO_BE_SCHEDULED):
                self._copy_unpaused(tid)
                return False
            time.sleep(0.00002 if waited < 0.002 else 0.0005)
        values = REGISTERS.unpack(registers.raw)
        pieces = self._read_stack(values[SP], values[THREAD_POINTER])
        # It may have stopped for a signal of its own first, which it must then be given.
        for_signal = not self._ptrace(_GETSIGINFO, tid, None, signal_info) and signal_info[2] >> 8 != _EVENT_STOP
        detached = not self._ptrace(_DETACH, tid, None, signal_info[0] if for_signal else 0)
        self.copies.append((tid, registers.raw, pieces, time.monotonic() - began))
        return detached

    def _copy_unpaused(self, tid: int) -> None:
        """Of a thread that is blocked in the kernel, `/proc` tells the two registers that matter most."""
        words = self._read_task(tid, "syscall").split()
        if len(words) >= 3 and self._state(tid) == "D":
            values = [0] * 27
            values[SP], values[PC] = int(words[-2], 16), int(words[-1], 16)
            self.copies.append((tid, REGISTERS.pack(*values), self._read_stack(values[SP], 0), None))

    def _read_stack(self, pointer: int, thread_pointer: int) -> Pieces:
        start, data = self._read_from(pointer, thread_pointer)
        interrupted = _interrupted_stack(start, data)
        return [(start, data)] + ([self._read_from(interrupted, thread_pointer)] if interrupted else [])

    def _read_from(self, pointer: int, thread_pointer: int) -> tuple[int, bytes]:
        index = bisect.bisect(self._ends, pointer)
        end = self._ends[index] if index < len(self._ends) else pointer
        # glibc keeps its record of a thread at the top of the thread's stack.
        end = min(thread_pointer if pointer < thread_pointer < end else end, pointer + _MOST_STACK_BYTES)
        for start in ((pointer - _RED_ZONE) & ~7, pointer & ~7):
            try:
                return start, os.pread(self._memory, end - start, start)
            except (OSError, OverflowError):
                continue
        return pointer, b""

    def _state(self, tid: int) -> str:
        return self._read_task(tid, "stat").rpartition(") ")[2][:1]

    def _read_task(self, tid: int, name: str) -> str:
        try:
            with open(f"/proc/{self.pid}/task/{tid}/{name}", "rb", buffering=0) as file:
                return file.read().decode("latin-1")
        except OSError:
            return ""


def _interrupted_stack(start: int, data: bytes) -> int | None:
    """For a thread in a signal handler on an alternate stack: where its own stack stands."""
    # The frame holds the code segment, 0x33, 24 bytes after the stack pointer that we want.
    at = data.find(b"\x33\0\0\0\0\0")
    while at >= 0:
        frame = at - 24 - (_SIGNAL_FRAME.size - 8)
        if frame >= 0 and at % 8 == 0:
            base, _, size, pointer = _SIGNAL_FRAME.unpack_from(data, frame)
            if (
                base <= start + _RED_ZONE < start + at < base + size < base + (64 << 20)
                and not 0 <= pointer - base < size
            ):
                return int(pointer)
        at = data.find(b"\x33\0\0\0\0\0", at + 1)
    return None


def main() -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    for pid in map(int, sys.argv[1:]):
        # Should a read block while we hold a thread, our death lets it go.
        signal.alarm(SECONDS_A_PROCESS)
        answer: tuple[int, int, list[Copy]]
        try:
            copier = _Copier(pid)
            copier.copy_all()
            answer = (pid, copier.error, copier.copies)
        except OSError as error:
            answer = (pid, error.errno or errno.ESRCH, [])
        sys.stdout.buffer.write(marshal.dumps(answer))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
