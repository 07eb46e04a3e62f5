"""What goes to a host: a short shell script that finds its Python, our code, and py-spy where it has none."""

import functools
import importlib
import importlib.util
import re
import zlib
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

from postmortem.fleet.errors import WrongCall
from postmortem.probe import elf, tools

GREETING = b"POSTMORTEM-IS-LISTENING"
"""The script prints it, and then reads the program. Nothing is sent before, as a tool may start the script again."""
NO_PYTHON = "it has no Python 3.8 or newer"
MARK = "POSTMORTEM_HELPER"
"""In a command line, it tells the probe that the process is ours."""

_PACKAGES = (
    "postmortem.activity",
    "postmortem.knowledge",
    "postmortem.secrecy",
    "postmortem.probe",
    "postmortem.schema",
    "postmortem.fleet.remote",
)
_PYTHONS = (
    *("python3", "/usr/bin/python3", "python"),
    *(f"python3.{minor}" for minor in range(14, 7, -1)),
    *("/usr/libexec/platform-python", "/opt/conda/bin/python3"),
)
_SECONDS_FOR_THE_PROGRAM = 300
_MACHINES = {elf.EM_X86_64: "x86_64", elf.EM_AARCH64: "aarch64", 21: "ppc64le"}
_HOSTS_WORTH_XZ = 32
"""xz saves a third of py-spy's bytes, and takes seconds."""


@functools.cache
def program() -> bytes:
    sources = {"postmortem/__init__.py": "", "postmortem/fleet/__init__.py": ""}
    for package in _PACKAGES:
        sources.update(_sources(resources.files(package), package.replace(".", "/")))
    return zlib.compress(f"{sources['postmortem/fleet/remote/loader.py']}\nrun({sources!r})".encode(), 9)


def _sources(folder: Any, path: str) -> Iterator[tuple[str, str]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry, f"{path}/{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{path}/{entry.name}", entry.read_text("utf-8")


def script(python: str | None, sudo: bool) -> str:
    """For `sh -c`. It holds no text of the user's but `python`, which is checked.

    It has no single quote, backslash, `!` or newline, so that in single quotes every login shell leaves it alone. It
    never exits with 255, at which gcloud would run it again. The last resort is the interpreter of a running process,
    if that is the user's own and is the same file outside its container.
    """
    if python is not None and not re.fullmatch(r"(~/)?[\w./][\w./+@-]*", python, re.ASCII):
        raise WrongCall("--remote-python takes a plain path, of letters, digits and ./+@-_")
    boot = (
        f"import signal,sys,zlib;signal.alarm({_SECONDS_FOR_THE_PROGRAM});print(sys.argv[1].upper(),flush=True);"
        f"exec(zlib.decompress(sys.stdin.buffer.read({len(program())})))#{MARK}"
    )
    fits = '"$1" -I -S -B -c "import sys,zlib;sys.exit(sys.version_info<(3,8))" </dev/null >/dev/null 2>&1'
    # By its full path, as sudo has a PATH of its own.
    run = f'$s "$(command -v "$1")" -I -S -B -c "{boot}" {GREETING.decode().lower()}'
    running = (
        'for d in /proc/[0-9]*; do [ -O "$d" ] && p=$(readlink "$d/exe") && [ "$p" -ef "$d/exe" ] && '
        'case "$p" in */python3*) try "$p";; esac; done; '
    )
    return (
        ('s="sudo -n"; [ "$(id -u)" = 0 ] && s=; ' if sudo else "s=; ")
        + f"try() {{ {fits} || return; {run}; exit 0; }}; "
        + f'for p in {python or " ".join(_PYTHONS)}; do try "$p"; done; '
        + ("" if python else running)
        + f'echo "{NO_PYTHON}" >&2; exit 1'
    )


class PySpies:
    """The py-spy binaries at hand, by the architecture that each runs on."""

    def __init__(self, named: Sequence[str], hosts: int) -> None:
        self._hosts = hosts
        self._packed: dict[tuple[str, str], bytes] = {}
        own = tools.find_py_spy()
        self._paths = {machine: own} if own and (machine := _machine_of(own)) else {}
        for path in named:
            if not (machine := _machine_of(path)):
                raise WrongCall(f"--py-spy {path} is not a readable program for 64-bit Linux. Pass py-spy's binary.")
            self._paths[machine] = path

    def packed_for(self, machine: str, has_xz: bool) -> tuple[str, bytes]:
        """The module that unpacks it, and its bytes: none if we have no binary for that machine."""
        xz = has_xz and self._hosts >= _HOSTS_WORTH_XZ and importlib.util.find_spec("_lzma")
        module = "lzma" if xz else "zlib"
        if machine in self._paths and (machine, module) not in self._packed:
            with open(self._paths[machine], "rb") as file:
                self._packed[machine, module] = importlib.import_module(module).compress(file.read())
        return module, self._packed.get((machine, module), b"")


def _machine_of(path: str) -> str | None:
    try:
        return _MACHINES.get(elf.Elf(path).machine)
    except (OSError, elf.ElfError):
        return None
