"""Reading a sandbox's process from outside, and parsing what was read."""

import os
from pathlib import Path

from postmortem.parsers.memory_reading import DOCUMENT
from postmortem.probe import memory
from tests.support.polling import wait_for
from tests.support.sandbox import children_of


def outer_pid(sandbox, inner):
    """This machine's number for a process that the sandbox numbers `inner`."""
    waiting = [sandbox.init_pid, *(popen.pid for popen in sandbox._popens)]
    space = os.readlink(f"/proc/{sandbox.init_pid}/ns/pid")
    while waiting:
        pid = waiting.pop()
        status = Path(f"/proc/{pid}/status")
        if status.exists():
            numbers = next(line for line in status.read_text().splitlines() if line.startswith("NSpid:")).split()
            if int(numbers[-1]) == inner and os.readlink(f"/proc/{pid}/ns/pid") == space:
                return pid
            waiting += children_of(pid)
    raise LookupError(f"no process {inner} in the sandbox")


class Findings(list):
    def all(self, kind):
        return [finding for finding in self if isinstance(finding, kind)]

    def one(self, kind):
        (finding,) = self.all(kind)
        return finding


def findings_of(pid):
    findings = Findings()
    for name, data in memory.read(pid).items():
        assert DOCUMENT.recognises(data)
        findings += DOCUMENT.parse(data, name)
    return findings


def findings_once(pid, condition):
    """A reading taken after one has met a condition: that first one may have caught the change half-made."""
    last = []

    def met():
        for _ in range(2):
            last[:] = [findings_of(pid)]
            if not condition(last[0]):
                return False
        return True

    wait_for(met, lambda: f"another reading than {last}", timeout=30)
    return last[0]
