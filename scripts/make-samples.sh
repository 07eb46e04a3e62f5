#!/usr/bin/env bash
# Hang a real job for each folder of sample_dumps/, and capture it again.
# Usage: scripts/make-samples.sh [SAMPLE...]      (default: all)
source "$(dirname "$0")/common.sh"

install_for_tests
.venv/bin/python -m tests.samples.make "$@"
