"""A report on 16,384 ranks from each kind of input: against the first release, and against a tenth of the ranks."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.made_up import CULPRIT, logs, recorder, stacks
from benchmarks.timed_report import Measured, fastest_report_on, first_release, report_on, seconds_to_decode

RANKS = 16_384
RUNS = 2


def measure(name: str, write: Callable[[Path, int], None], path: Path) -> Measured:
    """It leaves the whole job at `path`."""
    small = path.with_name(f"tenth-{path.name}")
    write(small, RANKS // 10)
    write(path, RANKS)
    tenth, whole = (fastest_report_on(each, RUNS).blaming(CULPRIT) for each in (small, path))
    print(f"{name}: {whole}; {whole.against_a_tenth(tenth)}", flush=True)
    return whole


def compare_with_release(ours: Measured, path: Path, release: Path) -> None:
    theirs = fastest_report_on(path, RUNS, release)
    remark = "" if theirs.verdict["culprits"] == [CULPRIT] else ", and it misses the culprit"
    print(f"  the first release: {theirs}, so {theirs.seconds / ours.seconds:.1f}x as long{remark}", flush=True)


def show_floor(folder: Path, pattern: str) -> None:
    files = (path for path in folder.glob(pattern) if path.is_file())
    print(f"  to read and decode: {seconds_to_decode(files):.2f} s", flush=True)


def measure_captures(folder: Path, release: Path) -> None:
    indexed = measure("Whole captures", stacks.write_captures, folder)
    show_floor(folder, "*/*.json")
    for index in folder.glob("*/index.json"):
        index.unlink()
    compare_with_release(indexed, folder, release)
    print(f"Whole captures with no index: {report_on(folder).blaming(CULPRIT)}")
    show_floor(folder, "**/*")


def measure_timeouts(name: str, path: Path, release: Path, with_stacks: bool) -> None:
    ours = measure(name, lambda path, ranks: logs.write_timeouts(path, ranks, with_stacks), path)
    show_floor(path.parent, path.name)
    compare_with_release(ours, path, release)
    size = path.stat().st_size
    logs.write_log(path, logs.plain, size)
    plain = fastest_report_on(path, RUNS)
    print(f"  a plain log of the same {size / 1e6:.0f} MB: {plain}, so {ours.seconds / plain.seconds:.1f}x a plain log")


def main() -> None:
    with first_release() as release, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "dumps")
        for name, write in {"Recorder dumps": recorder.write_dumps, "Pasted stacks": stacks.write_bare_stacks}.items():
            ours = measure(name, write, folder)
            show_floor(folder, "*")
            compare_with_release(ours, folder, release)
            shutil.rmtree(folder)
            shutil.rmtree(folder.with_name("tenth-dumps"))
        measure_captures(folder, release)
        measure_timeouts("A log of timeouts", Path(scratch, "job.log"), release, with_stacks=False)
        measure_timeouts("The same with C++ stacks", Path(scratch, "job.log"), release, with_stacks=True)
