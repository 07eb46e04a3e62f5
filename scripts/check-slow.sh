#!/usr/bin/env bash
# Run the tests that are too slow for CI: every scenario, other versions of torch and Python, the frameworks, the soak.
# Arguments go to pytest.
source "$(dirname "$0")/common.sh"

install_for_tests torch-old torch-new xla2.{7,8} frameworks ray2.44 python3.{9,10,12,13,14} free-threaded arm64
install_packages cpio fish munge qemu-system-arm slurm-client slurmctld slurmd
CI=true .venv/bin/pytest -m slow "$@"
