"""What this host lets us collect, and what to install or run for the rest."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass

from postmortem.probe import limits, procfs, tools

_CAP_SYS_PTRACE = 1 << 19
_OLDEST_PY_SPY = (0, 4, 2)
_ENOUGH_MEMORY = 256 << 20
_INSTALL_GDB = {
    "apt-get": "apt-get update && {sudo}apt-get install -y gdb",
    "dnf": "dnf install -y gdb",
    "yum": "yum install -y gdb",
    "zypper": "zypper install -y gdb",
    "apk": "apk add gdb",
}


@dataclass
class Check:
    name: str
    ok: bool
    detail: str
    remedy: str = ""


def examine(py_spy: str | None = None) -> list[Check]:
    return [_check_py_spy(py_spy), _check_gdb(), check_tracing(), _check_memory()]


def install_py_spy() -> str:
    return f"Run: {shlex.quote(sys.executable)} -m pip install --upgrade py-spy"


def install_gdb() -> str:
    sudo = "sudo " if os.geteuid() else ""
    manager = next((name for name in _INSTALL_GDB if shutil.which(name, path=os.defpath + ":/sbin")), None)
    return f"Run: {sudo}{_INSTALL_GDB[manager].format(sudo=sudo)}" if manager else "Install gdb, and put it on PATH."


def _check_py_spy(given: str | None) -> Check:
    path = tools.find_py_spy(given)
    if path is None:
        return Check("py-spy", False, "not installed, so there will be no Python stacks", install_py_spy())
    output = tools.run([path, "--version"], 10)
    version = re.search(rb"(\d+)\.(\d+)\.(\d+)", output.stdout)
    if version is None:
        return Check("py-spy", False, f"{path} does not run: {tools.complaint(output)}", install_py_spy())
    if tuple(map(int, version.groups())) < _OLDEST_PY_SPY:
        return Check("py-spy", False, f"{version[0].decode()} cannot read the newer Pythons", install_py_spy())
    return Check("py-spy", True, f"{version[0].decode()} at {path}")


def _check_gdb() -> Check:
    path = tools.find_gdb()
    if path is None:
        return Check("gdb", False, "not installed, so there will be no native stacks", install_gdb())
    output = tools.run([path, "--version"], 10)
    if output.status != 0 or not output.stdout.split():
        return Check("gdb", False, f"{path} does not run: {tools.complaint(output)}", install_gdb())
    return Check("gdb", True, f"{output.stdout.splitlines()[0].decode('utf-8', 'replace')} at {path}")


def check_tracing() -> Check:
    capable = int(procfs.read_table("/proc/self/status").get("CapEff", "0"), 16) & _CAP_SYS_PTRACE
    scope = procfs.read_text("/proc/sys/kernel/yama/ptrace_scope").strip() or "0"
    if scope == "3":
        remedy = "Reboot with a lower kernel.yama.ptrace_scope. Until then, pass the job's logs to `postmortem report`."
        return Check("tracing", False, "kernel.yama.ptrace_scope is 3, which lets nobody look into a process", remedy)
    if capable:
        return Check("tracing", True, "any process may be inspected")
    if scope == "0":
        return Check("tracing", True, "your own processes may be inspected, and no other user's")
    return Check(
        "tracing", False, f"kernel.yama.ptrace_scope is {scope}, and we lack CAP_SYS_PTRACE", _gain_the_right()
    )


def explain_refusal() -> tuple[str, str]:
    """Why we may not look into some process, and the remedy."""
    check = check_tracing()
    if not check.ok:
        return check.detail, check.remedy
    return "we may not trace it: it is another user's, or a security policy forbids it", _gain_the_right()


def _gain_the_right() -> str:
    if os.geteuid():
        return f"Run it again as root: sudo {shlex.quote(sys.executable)} -m postmortem collect --pid-all"
    return (
        "Give the container CAP_SYS_PTRACE (docker run --cap-add SYS_PTRACE; kubectl debug --profile=general), "
        "or collect from the host."
    )


def _check_memory() -> Check:
    spare = limits.spare_bytes()
    if spare < _ENOUGH_MEMORY:
        detail = f"only {limits.spell_bytes(spare)} can be spared, so native stacks may be cut down or left out"
        return Check("memory", False, detail, "Collect from outside the job's cgroup, or free some memory.")
    return Check("memory", True, f"{limits.spell_bytes(spare)} can be spared")
