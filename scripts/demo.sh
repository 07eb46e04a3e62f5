#!/usr/bin/env bash
# Install postmortem into .venv, and show its verdict on a capture of a real hung job.
# Usage: scripts/demo.sh [SAMPLE]      (a folder of sample_dumps/)
source "$(dirname "$0")/common.sh"

install_project .
.venv/bin/postmortem report "sample_dumps/$(basename "${1:-xla-stuck-core}")"
command -v gdb >/dev/null || echo "For native stacks of your own jobs, install gdb too: .venv/bin/postmortem doctor says how." >&2
