"""What tests share: the runtimes, a sandbox to run real jobs in, and polling."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
POSTMORTEM = str(Path(sys.executable).with_name("postmortem"))
"""The command under test."""
