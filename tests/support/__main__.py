"""Hold a real hung job, to try things on by hand."""

import argparse
import os
from pathlib import Path

from tests.support.catalogue import SCENARIOS
from tests.support.launch import start_job
from tests.support.polling import wait_for
from tests.support.sandbox import SAFE_ENVIRONMENT, Sandbox

HELD = ".held"
"""While this file exists the job is held. Its lines are the words that enter the sandbox."""


def list_scenarios():
    for name, job in SCENARIOS.items():
        print(f"{name:34} {job.launcher:16} {job.size} ranks, {job.fault} on {list(job.culprits)}")


def hold(scenario, folder):
    """Start a scenario's job, and keep it until `end` or Ctrl-C."""
    with Sandbox(folder) as sandbox:
        job = start_job(sandbox, SCENARIOS[scenario])
        held = sandbox.folder / HELD
        held.write_text("\n".join(sandbox.enter(Path.cwd())))
        print(f"ready; the ranks' pids are {job.pids}", flush=True)
        try:
            wait_for(lambda: not held.exists(), timeout=float("inf"), interval=0.5)
        finally:
            held.unlink(missing_ok=True)


def run(folder, command):
    """Run a command beside a held job, once the job is ready."""
    held = Path(folder, HELD)
    words = wait_for(lambda: held.exists() and held.read_text().splitlines(), f"a job to be held in {folder}")
    os.execvpe(words[0], words + command, {**os.environ, **SAFE_ENVIRONMENT, "PATH": os.environ["PATH"]})


def end(folder):
    """End a held job."""
    Path(folder, HELD).unlink(missing_ok=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.support", description=__doc__)
    commands = parser.add_subparsers(required=True)
    commands.add_parser("list", help="List the scenarios.").set_defaults(action=list_scenarios)
    for action in (hold, run, end):
        command = commands.add_parser(action.__name__, help=action.__doc__)
        command.set_defaults(action=action)
        if action is hold:
            command.add_argument("scenario", choices=SCENARIOS, metavar="SCENARIO")
        command.add_argument("folder")
        if action is run:
            command.add_argument("command", nargs="+")
    options = vars(parser.parse_args())
    options.pop("action")(**options)


if __name__ == "__main__":
    main()
