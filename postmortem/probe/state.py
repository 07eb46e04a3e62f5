"""One look at a process and its threads through `/proc`, which pauses nothing."""

from __future__ import annotations

import os
import re
import time

from postmortem.probe import pipes, procfs, syscalls
from postmortem.probe.secrets import scrub
from postmortem.schema.capture import StateRecord, TaskRecord

_LOCK = re.compile(r"^(\d+): +(-> +)?\w+ +\w+ +\w+ +(-?\d+) +\w+:\w+:(\d+) ", re.MULTILINE)
_MOST_DESCRIPTORS = 2000


def read_state(process: procfs.LiveProcess) -> StateRecord | None:
    """None once the process has been reaped."""
    pid, stat, now = process.pid, process.stat(), time.time()
    if stat is None:
        return None
    status, traffic = procfs.read_table(f"/proc/{pid}/status"), procfs.read_table(f"/proc/{pid}/io")
    nested = procfs.inner_id(status) is not None
    tasks = (_read_task(pid, tid, nested) for tid in procfs.list_numbers(f"/proc/{pid}/task"))
    return StateRecord(
        pid=pid,
        time=round(now, 3),
        state=stat.state,
        tracer=procfs.amount(status, "TracerPid") or None,
        exit_status=stat.exit_status if stat.state in procfs.ENDED_STATES else None,
        rss_bytes=procfs.amount(status, "VmRSS"),
        read_bytes=procfs.amount(traffic, "rchar"),
        written_bytes=procfs.amount(traffic, "wchar"),
        tasks=[task for task in tasks if task],
        held_locks=_held_locks(pid),
    )


def read_bare_state(process: procfs.LiveProcess) -> StateRecord | None:
    """Only what the kernel tells without the lock on the process's memory, which a stuck thread may hold."""
    stat = process.stat()
    if stat is None:
        return None
    tasks = (_read_bare_task(process.pid, tid) for tid in procfs.list_numbers(f"/proc/{process.pid}/task"))
    return StateRecord(process.pid, round(time.time(), 3), stat.state, tasks=list(filter(None, tasks)))


def _read_bare_task(pid: int, tid: int) -> TaskRecord | None:
    stat, channel = procfs.read_stat(f"/proc/{pid}/task/{tid}"), procfs.read_text(f"/proc/{pid}/task/{tid}/wchan")
    if stat is None:
        return None
    return TaskRecord(tid, stat.state, scrub(stat.name), stat.cpu_seconds, wait_channel=channel.lstrip("0") or None)


def _read_task(pid: int, tid: int, nested: bool) -> TaskRecord | None:
    folder = f"/proc/{pid}/task/{tid}"
    task = _read_bare_task(pid, tid)
    if task is None:
        return None
    if nested:
        task.inner_tid = procfs.inner_id(procfs.read_table(f"{folder}/status"))
    call = syscalls.current_call(folder, task.wait_channel)
    if call:
        task.syscall, task.sleeping, task.timeout = call.name, syscalls.is_sleep(call), syscalls.timeout(pid, call)
        task.target = scrub(syscalls.target(pid, call) or "") or None
        if call.name in ("flock", "fcntl"):
            task.lock_holder = _lock_holder(pid, call.arguments[0])
        if call.name.startswith("write") and task.target and task.target.startswith("pipe:"):
            task.pipe_reader = pipes.describe_reader(task.target)
    return task


def _lock_holder(pid: int, descriptor: int) -> int | None:
    """`/proc/locks` lists each waiter under the number of the lock that keeps it out."""
    locks = _LOCK.findall(procfs.read_text("/proc/locks"))
    inode = procfs.read_table(f"/proc/{pid}/fdinfo/{descriptor}").get("ino")
    awaited = {
        number
        for number, waits, owner, file in locks
        if waits and (owner == str(pid) or (owner == "-1" and file == inode)) and inode in (None, file)
    }
    owner = next((int(owner) for number, waits, owner, _ in locks if number in awaited and not waits), None)
    if owner is None or (owner > 0 and os.path.exists(f"/proc/{owner}")):
        return owner
    # The lock belongs to an open file, not to a process, or the process that took it has left it to a child.
    path = scrub(procfs.read_link(f"/proc/{pid}/fd/{descriptor}"))
    return next((other for other in procfs.list_numbers("/proc") if path in _held_locks(other)), None)


def _held_locks(pid: int) -> list[str]:
    links = (
        (number, procfs.read_link(f"/proc/{pid}/fd/{number}"))
        for number in procfs.list_numbers(f"/proc/{pid}/fd")[:_MOST_DESCRIPTORS]
    )
    return sorted(
        {
            scrub(path)
            for number, path in links
            if path.startswith("/") and "\nlock:" in procfs.read_text(f"/proc/{pid}/fdinfo/{number}")
        }
    )
