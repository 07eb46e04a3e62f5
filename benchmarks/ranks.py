"""A report on 16,384 ranks from each kind of input: against the first release, and against a tenth of the ranks."""

import os
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.made_up import CULPRIT, logs, recorder, stacks
from benchmarks.timed_report import CHECKOUT, fastest_in_turns, first_release, show_floor

RANKS = 16_384
RUNS = 3
RUNS_OF_A_LOG = 7


def compare(name: str, write: Callable[[Path, int], None], path: Path, release: Path) -> None:
    """It leaves the whole job at `path`."""
    small = path.with_name(f"tenth-{path.name}")
    write(small, RANKS // 10)
    write(path, RANKS)
    tenth, ours, theirs = fastest_in_turns(RUNS, (small, CHECKOUT), (path, CHECKOUT), (path, release))
    print(f"{name}: {ours.blaming(CULPRIT)}; {ours.against_a_tenth(tenth.blaming(CULPRIT))}")
    remark = "" if theirs.verdict["culprits"] == [CULPRIT] else ", and it misses the culprit"
    print(f"  the first release: {theirs}, so {theirs.seconds / ours.seconds:.1f}x as long{remark}", flush=True)


def measure_files(name: str, write: Callable[[Path, int], None], scratch: Path, release: Path) -> None:
    compare(name, write, scratch / "dumps", release)
    show_floor(scratch / "dumps", "*")


def measure_captures(scratch: Path, release: Path) -> None:
    """The first release wrote no index, and loses time on one as on any strange file. So it is timed on both forms."""
    indexed, bare = scratch / "dumps", scratch / "bare"
    compare("Whole captures", stacks.write_captures, indexed, release)
    show_floor(indexed, "*/*.json")
    shutil.copytree(indexed, bare, copy_function=os.link, ignore=shutil.ignore_patterns("index.json"))
    with_index, ours, theirs = fastest_in_turns(RUNS, (indexed, CHECKOUT), (bare, CHECKOUT), (bare, release))
    print(f"Whole captures with no index: {ours.blaming(CULPRIT)}; the first release: {theirs}")
    print(f"  that is {theirs.seconds / with_index.seconds:.1f}x as long as ours with the index, {with_index}")
    show_floor(bare, "**/*")


def measure_timeouts(name: str, with_stacks: bool, scratch: Path, release: Path) -> None:
    path, plain_path = scratch / "job.log", scratch / "plain.log"
    compare(name, partial(logs.write_timeouts, with_stacks=with_stacks), path, release)
    show_floor(scratch, path.name)
    size = path.stat().st_size
    logs.write_log(plain_path, logs.plain, size)
    ours, plain = fastest_in_turns(RUNS_OF_A_LOG, (path, CHECKOUT), (plain_path, CHECKOUT))
    print(f"  beside a plain log of the same {size / 1e6:.0f} MB: {ours}, against {plain}")
    print(f"  so {ours.seconds / plain.seconds:.1f}x a plain log", flush=True)


def main() -> None:
    measures: list[Callable[[Path, Path], None]] = [
        partial(measure_files, "Recorder dumps", recorder.write_dumps),
        partial(measure_files, "Pasted stacks", stacks.write_bare_stacks),
        measure_captures,
        partial(measure_timeouts, "A log of timeouts", False),
        partial(measure_timeouts, "The same with C++ stacks", True),
    ]
    with first_release() as release:
        for measure in measures:
            with tempfile.TemporaryDirectory() as scratch:
                measure(Path(scratch), release)
