#!/usr/bin/env bash
# Run the tests that need no runtime, no system package and no root. Arguments go to pytest.
source "$(dirname "$0")/common.sh"

[ -x .venv/bin/pytest ] || install_project '.[dev]'
.venv/bin/pytest --numprocesses auto --quiet \
  tests/analysis tests/catalogue tests/released tests/samples tests/xla/test_rings.py \
  tests/crash --ignore tests/crash/test_real_crashes.py \
  tests/reading --ignore tests/reading/test_real_tools.py --ignore tests/reading/test_mangling.py \
  tests/report/test_{graph_layout,labels,redaction}.py "$@"
