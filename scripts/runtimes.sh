#!/usr/bin/env bash
# Install the runtimes that the tests hang and crash, each in an environment of its own.
# Usage: scripts/runtimes.sh NAME...      (an environment that is already complete is kept)
set -euo pipefail

home=${POSTMORTEM_RUNTIMES:-$HOME/.cache/postmortem-runtimes}

venv() { python3 -m venv "$prefix"; }
pip() { "$prefix/bin/python" -m pip install --quiet "$@"; }

torch_xla() {
  venv
  pip "torch==$1" absl-py numpy pyyaml requests
  pip --no-deps "torch_xla==$1"  # without libtpu
}

# What the pretend TPU is built against. Of the wheels, only TensorFlow's has it.
pjrt_header() {
  local header=tensorflow/include/xla/pjrt/c/pjrt_c_api.h
  venv
  "$prefix/bin/python" -m pip download --quiet --no-deps --only-binary :all: --dest "$prefix" tensorflow-cpu==2.20.0
  python3 -c 'import sys, zipfile; sys.stdout.buffer.write(zipfile.ZipFile(sys.argv[1]).read(sys.argv[2]))' \
    "$prefix"/*.whl "$header" >"$prefix/${header##*/}"
  rm "$prefix"/*.whl
}

# It borrows torch from that runtime.
ray() {
  "$0" torch
  venv
  pip "ray[train]$1" uvloop
  for packages in "$prefix"/lib/python3*/site-packages; do
    echo "../../../../torch/${packages#"$prefix/"}" >"$packages/torch-runtime.pth"
  done
}

install() {
  case $1 in
    torch) venv; pip torch==2.13.0 numpy tabulate ;;
    torch-cuda) venv; pip torch==2.14.1 numpy ;;
    jax) venv; pip jax==0.10.2 ;;
    xla) torch_xla 2.9.0 ;;
    xla2.*) torch_xla "${1#xla}.0" ;;
    pjrt-header) pjrt_header ;;
    ray) ray ==2.61.0 ;;
    ray2.*) ray "==${1#ray}.0" ;;
    torch-old) venv; pip torch==2.5.1 numpy ;;
    torch-new) venv; pip uv; "$prefix/bin/uv" pip install --quiet --no-cache --python "$prefix/bin/python" torch numpy ;;
    frameworks) venv; pip torch==2.13.0; pip numpy lightning transformers accelerate datasets
      pip --no-build-isolation deepspeed ;;
    free-threaded) micromamba create --quiet --yes --prefix "$prefix" -c conda-forge python-freethreading=3.13 ;;
    arm64) "$(dirname "$0")/arm64-root.sh" "$prefix" ;;
    python3.*) micromamba create --quiet --yes --prefix "$prefix" -c conda-forge "python=${1#python}" ;;
    *) echo "unknown runtime: $1" >&2; exit 2 ;;
  esac
}

for name in "$@"; do
  prefix=$home/$name
  [ -e "$prefix/.complete" ] && continue
  echo "installing the $name runtime"
  rm -rf "$prefix"
  mkdir -p "$home"
  install "$name"
  touch "$prefix/.complete"
done
