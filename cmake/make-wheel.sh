#!/usr/bin/env bash
# Usage: make-wheel.sh FOLDER. Builds a manylinux wheel for the python3 on PATH into that folder.
set -euo pipefail

source=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

python3 -m venv "$scratch/venv"
export PATH=$scratch/venv/bin:$PATH PIP_DISABLE_PIP_VERSION_CHECK=1
pip install --quiet auditwheel patchelf
# Installed libraries would make the wheel depend on this machine.
pip wheel --no-deps --wheel-dir "$scratch" -C cmake.define.TENON_DEPENDENCIES=pinned "$source"
# It adds libgomp, which a machine without a compiler may lack, and names the oldest glibc that serves.
auditwheel repair --wheel-dir "$1" "$scratch"/tenon-*.whl
