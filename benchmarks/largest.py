"""A report on 131,072 ranks, from a log and from indexed captures. Writing those takes 8 GB and ten minutes."""

import tempfile
from pathlib import Path

from benchmarks.made_up import CULPRIT, logs, stacks
from benchmarks.timed_report import report_on, show_floor

RANKS = 131_072


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        log, dumps = Path(scratch, "job.log"), Path(scratch, "dumps")
        logs.write_timeouts(log, RANKS)
        print(f"A log of timeouts, {log.stat().st_size / 1e6:.0f} MB: {report_on(log).blaming(CULPRIT)}")
        show_floor(log.parent, log.name)
        stacks.write_captures(dumps, RANKS)
        print(f"Whole captures: {report_on(dumps).blaming(CULPRIT)}")
        show_floor(dumps, "*/*.json")
