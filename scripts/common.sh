# Sourced by the other scripts: goes to the top of the checkout, and defines how things are installed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# Install the Debian packages that are missing. No service starts, now or at the next boot.
install_packages() {
  local missing=() package
  if ! command -v apt-get >/dev/null; then
    echo "There is no apt-get here. See that these are installed: $*" >&2
    return
  fi
  for package in "$@"; do
    dpkg-query --show --showformat='${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  echo "installing ${missing[*]}"
  as_root apt-get update -qq
  (
    # Packages ask this file before they start a service. One that is already there is the administrator's.
    if [ ! -e /usr/sbin/policy-rc.d ]; then
      trap 'as_root rm /usr/sbin/policy-rc.d' EXIT
      printf '#!/bin/sh\nexit 101\n' | as_root install -m 755 /dev/stdin /usr/sbin/policy-rc.d
    fi
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
  )
  if [[ " ${missing[*]} " == *" openssh-server "* && -d /run/systemd/system ]]; then
    as_root systemctl disable --now ssh.service ssh.socket
  fi
  for package in "${missing[@]}"; do
    case $package in
    munge | slurmctld | slurmd) as_root rm -f "/etc/systemd/system/multi-user.target.wants/$package.service" \
      /etc/rc?.d/S??"$package" ;;
    esac
  done
}

# Install the checkout into .venv. The argument is "." or ".[EXTRA]".
install_project() {
  if [ ! -x .venv/bin/pip ]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv .venv
  fi
  .venv/bin/pip install --quiet --disable-pip-version-check --editable "$1"
  # As an ordinary install would. Where Python may not write bytecode, each of our commands would compile it anew.
  .venv/bin/python -m compileall -q postmortem/ parsers
}

# Install all that the tests need. The arguments are runtimes, beyond those that CI uses.
install_for_tests() {
  install_project '.[dev]'
  scripts/runtimes.sh torch torch-cuda xla jax pjrt-header ray python3.8 "$@" &
  local runtimes=$!
  install_packages binutils chromium elfutils g++ gdb git iproute2 openmpi-bin openssh-client openssh-server procps \
    sudo tcsh tmux util-linux
  wait "$runtimes"
}
