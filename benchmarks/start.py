"""Small inputs from a cold start, against the first release."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.made_up import CULPRIT, logs, stacks
from benchmarks.timed_report import CHECKOUT, first_release, report_on, show_floor

RUNS = 9


def main() -> None:
    with first_release() as release, tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "job.log")
        logs.write_log(log, logs.plain, 13_000_000)
        for name, path in {"A capture of 4 ranks": stacks.SAMPLE, "A plain log of 13 MB": log}.items():
            runs = [
                [report_on(path, code).blaming(CULPRIT).seconds for code in (CHECKOUT, release)] for _ in range(RUNS)
            ]
            ours, theirs = map(statistics.median, zip(*runs, strict=True))
            print(f"{name}: {ours:.2f} s; the first release: {theirs:.2f} s, so {theirs / ours:.2f}x as long")
            show_floor(path.parent, f"{path.name}/**/*" if path.is_dir() else path.name)
