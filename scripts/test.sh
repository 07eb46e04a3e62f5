#!/usr/bin/env bash
# Install what the tests need, then run the linters and the tests. Arguments go to pytest.
source "$(dirname "$0")/common.sh"

install_for_tests
.venv/bin/ruff check
.venv/bin/ruff format --check
.venv/bin/mypy
.venv/bin/lint-imports
.venv/bin/pytest --durations=15 "$@"
