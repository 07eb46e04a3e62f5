"""What differs between x86-64 and AArch64 in the copying of a thread. The helper loads it: it imports none of ours."""

from __future__ import annotations

import os
from typing import NamedTuple


class Machine(NamedTuple):
    elf_number: int
    registers: int
    """How many words the kernel's `user_regs_struct` has."""
    pc: int
    sp: int
    frame_pointer: int
    thread_pointer: int
    """On AArch64 it is no part of that struct, and stands after it."""
    address_mask: int
    """Pointer authentication keeps its signature in the other bits of a return address."""
    signal_mark: bytes
    """Bytes that every signal frame holds."""
    signal_mark_at: int
    signal_sp_at: int
    """Both count from where that frame describes the alternate stack."""
    resumed_calls: frozenset[int]
    read_call: int


# The calls that the kernel always resumes after a pause, with the time that was left: futex and futex_waitv, the
# sleeps, the polls and selects, the waits for a child or for any signal, and restart_syscall, under which some go on.
X86_64 = Machine(
    elf_number=62,
    registers=27,
    pc=16,
    sp=19,
    frame_pointer=4,
    thread_pointer=21,
    address_mask=(1 << 64) - 1,
    signal_mark=b"\x33\0\0\0\0\0",  # the code segment
    signal_mark_at=168,
    signal_sp_at=144,
    resumed_calls=frozenset((202, 449, 35, 230, 7, 271, 23, 270, 61, 247, 34, 130, 219)),
    read_call=0,
)
AARCH64 = Machine(
    elf_number=183,
    registers=34,
    pc=32,
    sp=31,
    frame_pointer=29,
    thread_pointer=34,
    address_mask=(1 << 48) - 1,
    signal_mark=b"\x01\x80\x50\x46\x10\x02\0\0",  # the head of the floating-point registers
    signal_mark_at=448,
    signal_sp_at=416,
    resumed_calls=frozenset((98, 449, 101, 115, 73, 72, 260, 95, 133, 128)),
    read_call=63,
)
_BY_NAME = {"x86_64": X86_64, "aarch64": AARCH64}
IS_KNOWN = os.uname().machine in _BY_NAME
MACHINE = _BY_NAME.get(os.uname().machine, X86_64)
