#!/usr/bin/env bash
# Usage: make-wheel.sh FOLDER. Builds a manylinux wheel for the python3 on PATH into that folder.
set -euo pipefail

folder=${1:?name the folder for the wheel}
source=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 -m venv "$scratch/venv"
export PATH=$scratch/venv/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
pip install --quiet auditwheel patchelf
# Installed libraries would make the wheel depend on this machine, and one without a compiler may
# lack libgomp.
pip wheel --no-deps --wheel-dir "$scratch" -C cmake.define.TENON_DEPENDENCIES=pinned \
  -C cmake.define.TENON_CARRY_LIBGOMP=ON "$source"
# It checks what the wheel takes from the system, and names the oldest glibc that serves.
auditwheel repair --wheel-dir "$folder" "$scratch"/tenon-*.whl
