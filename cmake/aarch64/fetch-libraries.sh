#!/usr/bin/env bash
# Puts aarch64 builds of Tenon's dependencies into build/aarch64-libraries, and with --onnx those of
# the importer too. It needs Debian's apt, micromamba and pip, and installs nothing on the system.
set -euo pipefail

here=$(realpath "$(dirname "$0")")
root=$(realpath -m "$here/../../build/aarch64-libraries")
conda=(micromamba create --yes --quiet --override-channels --channel conda-forge)
protobuf=libprotobuf=6.33.5
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fetch_core() {
  mkdir -p {lists,archives}/partial
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "APT::Sandbox::User=$(id -un)" -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD"
    -o Dir::State::status=/dev/null)
  "${apt[@]}" update
  "${apt[@]}" download libopenblas0-openmp libopenblas-openmp-dev libgfortran5 nlohmann-json3-dev \
    libgtest-dev libgmock-dev librapidcheck-dev
  for package in *.deb; do dpkg-deb --extract "$package" "$root"; done

  # Debian 12's are too old. These need the libgcc and the libstdc++ that come with them.
  rm -rf "$root/conda"
  "${conda[@]}" --prefix "$root/conda" --platform linux-aarch64 libhwy=1.3.0 "$protobuf"
  "${conda[@]}" --prefix "$PWD/headers" "$(grep ^dlpack "$here/../../third_party/packages.txt")"
  cp -a headers/include/dlpack "$root/conda/include"
}

# Neither Debian 12 nor the channel has a recent build of it for Arm.
build_onnx() {
  local version
  version=$(sed -n 's/^libonnx=//p' "$here/../../third_party/packages.txt")
  python3 -m pip download --quiet --disable-pip-version-check --no-deps --no-binary onnx \
    "onnx==$version"
  tar -xf "onnx-$version.tar.gz"
  "${conda[@]}" --prefix "$PWD/host" "$protobuf" "cmake>=3.26"
  PATH=$PWD/host/bin:$PATH
  # Left alone, it would link the library that lies beside this machine's protoc, and hide
  # functions that the importer calls.
  printf '%s\n' 'find_package(Protobuf CONFIG REQUIRED)' 'add_compile_options(-fvisibility=default)' \
    >first.cmake
  cmake -S "onnx-$version" -B onnx --toolchain "$here/toolchain.cmake" -DBUILD_SHARED_LIBS=ON \
    -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX="$root/conda" \
    -DONNX_CUSTOM_PROTOC_EXECUTABLE="$PWD/host/bin/protoc" -DCMAKE_PROJECT_INCLUDE="$PWD/first.cmake" \
    -DONNX_USE_PROTOBUF_SHARED_LIBS=ON
  cmake --build onnx --parallel "$(nproc)" --target install
}

# Usage: once FUNCTION. Runs it in a scratch folder, unless this script has done so to its end.
once() {
  if cmp -s "$here/fetch-libraries.sh" "$root/$1.done"; then return; fi
  mkdir -p "$root" "$scratch/$1"
  cd "$scratch/$1"
  "$1"
  cp "$here/fetch-libraries.sh" "$root/$1.done"
}

once fetch_core
if [[ ${1:-} == --onnx ]]; then once build_onnx; fi
