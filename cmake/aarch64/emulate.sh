#!/usr/bin/env bash
# Usage: emulate.sh PROGRAM [ARGUMENT...]. Runs an aarch64 program on the CPU that QEMU_CPU names.
set -euo pipefail

# A test that needs a fresh process starts its argv[0] again, which the kernel can only do for this
# script. It then comes here with options alone.
if [[ $1 != --* ]]; then
  export TENON_EMULATED_PROGRAM=$1
  shift
fi
root=$(realpath "$(dirname "$0")/../../build/aarch64-libraries")
exec qemu-aarch64 -0 "$(realpath "$0")" -L /usr/aarch64-linux-gnu \
  -E "LD_LIBRARY_PATH=$root/conda/lib:$root/usr/lib/aarch64-linux-gnu" "$TENON_EMULATED_PROGRAM" "$@"
