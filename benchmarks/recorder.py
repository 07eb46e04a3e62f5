"""A verdict from 512 Flight Recorder dumps, beside torchfrtrace."""

import sys
import tempfile
from pathlib import Path

from benchmarks.made_up import CULPRIT
from benchmarks.made_up.recorder import write_dumps
from benchmarks.timed_report import Measured, fastest_report_on, show_floor, timed
from tests.support.runtimes import HOME

RANKS = 512
PEER = HOME / "torch" / "bin" / "torchfrtrace"


def theirs(folder: Path) -> Measured:
    output = folder.with_suffix(".txt")
    with output.open("wb") as file:
        status, seconds, megabytes = timed([PEER, folder, "--prefix", "trace_"], stdout=file, stderr=file)
    if status or f"{{{CULPRIT}}}" not in output.read_text():
        sys.exit(f"torchfrtrace did not name {CULPRIT}:\n{output.read_text()[-2000:]}")
    return Measured(seconds, megabytes, {})


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "dumps")
        write_dumps(folder, RANKS)
        ours, peer = fastest_report_on(folder, 3).blaming(CULPRIT), theirs(folder)
        print(f"postmortem: {ours}; torchfrtrace: {peer}, so {peer.seconds / ours.seconds:.1f}x as long")
        show_floor(folder, "*")
