"""How fast `report` reads a long log, and in how much memory: 1 GB of each kind of output."""

import tempfile
from pathlib import Path

from benchmarks.made_up import CULPRIT, logs
from benchmarks.timed_report import Measured, fastest_report_on, first_release, report_on, seconds_to_decode

SIZE = 1 << 30
RUNS = 2
KINDS = {
    "Stamped and prefixed": logs.prefixed,
    "Progress bars": logs.progress_bars,
    "JSON lines": logs.json_lines,
    "NCCL's line for every call": logs.nccl_calls,
    "An error on every line": logs.errors,
}


def measure(name: str, line: logs.Line, path: Path) -> Measured:
    logs.write_log(path, line, SIZE // 10)
    tenth = report_on(path)
    logs.write_log(path, line, SIZE)
    # Where every rank has lost its peers before, the exception at the end explains nothing.
    whole = fastest_report_on(path, RUNS).blaming(*[CULPRIT] * (line is not logs.errors))
    print(f"{name}: {whole}; {whole.against_a_tenth(tenth)}; to read and decode: {seconds_to_decode([path]):.2f} s")
    return whole


def main() -> None:
    with first_release() as release, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.log")
        plain = measure("Plain", logs.plain, path)
        theirs = fastest_report_on(path, RUNS, release)
        print(f"  the first release: {theirs}, so {theirs.seconds / plain.seconds:.2f}x as long", flush=True)
        for name, line in KINDS.items():
            print(f"  {measure(name, line, path).seconds / plain.seconds:.1f}x a plain log", flush=True)
