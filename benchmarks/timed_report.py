"""Runs `postmortem report` as a user does, and measures it."""

import contextlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

CHECKOUT = Path(__file__).parents[1]
FIRST_RELEASE = "340a411"


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of its biggest process."""
    verdict: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"

    def blaming(self, *culprits: int) -> "Measured":
        if self.verdict["culprits"] != list(culprits):
            raise SystemExit(f"wrong verdict: {self.verdict['summary']}")
        return self

    def against_a_tenth(self, tenth: "Measured") -> str:
        time_ratio, memory_ratio = self.seconds / tenth.seconds, self.megabytes / tenth.megabytes
        return f"against a tenth, {time_ratio:.1f}x the time and {memory_ratio:.1f}x the memory"


@contextlib.contextmanager
def first_release() -> Iterator[Path]:
    """A folder with that commit's code. It and the checkout are compiled, as an installation is."""
    with tempfile.TemporaryDirectory() as folder:
        export = ["git", "archive", FIRST_RELEASE, "postmortem", "parsers", "templates"]
        subprocess.run(["tar", "-x", "-C", folder], input=subprocess.check_output(export, cwd=CHECKOUT), check=True)
        for code in (folder, CHECKOUT):
            subprocess.run([sys.executable, "-m", "compileall", "-q", "postmortem/", "parsers"], cwd=code, check=True)
        yield Path(folder)


def timed(command: Sequence[str | Path], **options: Any) -> tuple[int, float, float]:
    """Its exit status, its seconds, and the peak of its biggest process in megabytes. `options` are `Popen`'s."""
    start = time.perf_counter()
    process = subprocess.Popen(command, **options)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    return process.returncode, seconds, usage.ru_maxrss * 1024 / 1e6


def report_on(path: Path, code: Path = CHECKOUT) -> Measured:
    os.sync()  # Or writing the input out would compete with reading it.
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "postmortem", "report", str(path), "--format", "json"]
        status, seconds, megabytes = timed(command, stdout=output, cwd=code)
        if status:
            raise subprocess.CalledProcessError(status, command)
        output.seek(0)
        # Only the start is read: a child's peak is never below that of this process.
        head = output.read(8 << 20).decode(errors="ignore").partition('"verdict":')[2]
        return Measured(seconds, megabytes, json.JSONDecoder().raw_decode(head.lstrip())[0])


def fastest_report_on(path: Path, runs: int, code: Path = CHECKOUT) -> Measured:
    return fastest_in_turns(runs, (path, code))[0]


def fastest_in_turns(runs: int, *reports: tuple[Path, Path]) -> list[Measured]:
    """For each input and code. They take turns, so that a slow spell of the machine's falls on all alike."""
    rounds = [[report_on(path, code) for path, code in reports] for _ in range(runs)]
    return [min(each, key=lambda measured: measured.seconds) for each in zip(*rounds, strict=True)]


def seconds_to_decode(files: Iterable[Path]) -> float:
    """On one core, to do nothing but read each file and decode it: as JSON, as a pickle, or as UTF-8."""
    start = time.perf_counter()
    for path in files:
        with path.open("rb") as file:
            if path.suffix == ".json":
                msgspec.json.decode(file.read())
            elif path.name.startswith("trace_"):
                pickle.loads(file.read())
            else:
                while block := file.read(1 << 20):
                    block.decode(errors="replace")
    return time.perf_counter() - start


def show_floor(folder: Path, pattern: str) -> None:
    files = (path for path in folder.glob(pattern) if path.is_file())
    print(f"  to read and decode: {seconds_to_decode(files):.3f} s", flush=True)
