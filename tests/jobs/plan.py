"""What an example job is told on its command line: which fault to have, on which ranks, at which step."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

ENDLESS = 10**7
"""The steps in an epoch that no test outlasts."""
RUN_AHEAD = 500
"""More steps than a host can enqueue on a GPU that has stopped."""


@dataclass
class Plan:
    fault: str
    culprits: list[int]
    step: int
    size: int
    launcher: str
    style: str
    pace: float
    process_id: int | None

    def has(self, fault, rank):
        return self.fault == fault and rank in self.culprits

    def strikes(self, rank, step):
        """The fault's name on a culprit at the chosen step, and None at every other place."""
        return self.fault if rank in self.culprits and step == self.step else None

    def batches(self, rank):
        """How many batches this rank's share of the data holds."""
        if self.fault == "fewer-batches":
            return self.step if rank in self.culprits else self.step + 1
        if self.fault == "skip-step":
            return self.step + 3
        return self.step if self.fault in ("teardown", "epoch-end") else ENDLESS

    def begin_step(self, rank, step):
        if self.step - 1 <= step < self.step + RUN_AHEAD:
            self.announce(rank, step)

    def announce(self, rank, step=0):
        """Tell the test that this rank is about to meet the fault. It returns, so no stack shows it."""
        Path("ready").mkdir(exist_ok=True)
        Path("ready", f"{rank}-{os.getpid()}-{os.uname().nodename}").write_text(str(step))


def read_plan():
    parser = argparse.ArgumentParser()
    parser.add_argument("--fault", default="healthy")
    parser.add_argument("--on", dest="culprits", type=int, nargs="*", default=[], help="the ranks that have the fault")
    parser.add_argument("--step", type=int, default=5)
    parser.add_argument("--size", type=int, default=2, help="the number of ranks")
    parser.add_argument("--launcher", default="torchrun")
    parser.add_argument("--style", default="plain", help="how the training loop is written")
    parser.add_argument("--pace", type=float, default=0.0, help="seconds that a step takes at least")
    parser.add_argument("--process-id", type=int)
    return Plan(**vars(parser.parse_args()))
