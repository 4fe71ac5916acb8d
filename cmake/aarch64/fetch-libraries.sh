#!/usr/bin/env bash
# Unpacks aarch64 builds of the core's dependencies into build/aarch64-libraries. It needs Debian's
# apt and micromamba, and installs nothing on the system.
set -euo pipefail

root=$(realpath -m "$(dirname "$0")/../../build/aarch64-libraries")
if [[ -f $root/complete ]]; then exit; fi
rm -rf "$root"
mkdir -p "$root"/scratch/{lists,archives}/partial
cd "$root/scratch"

apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
  -o "APT::Sandbox::User=$(id -un)" -o "Dir::State::lists=$PWD/lists" -o "Dir::Cache=$PWD"
  -o Dir::State::status=/dev/null)
"${apt[@]}" update
"${apt[@]}" download libopenblas0-openmp libopenblas-openmp-dev libgfortran5 nlohmann-json3-dev \
  libgtest-dev libgmock-dev librapidcheck-dev
for package in *.deb; do dpkg-deb --extract "$package" "$root"; done

# Debian 12's Highway is too old. This one needs the libgcc that comes with it.
micromamba create --yes --quiet --prefix "$PWD/highway" --platform linux-aarch64 \
  --override-channels --channel conda-forge libhwy=1.3.0
cp -a highway/include/hwy "$root/usr/include"
cp -a highway/lib/{libhwy.so*,libgcc_s.so.1} "$root/usr/lib/aarch64-linux-gnu"

rm -rf "$root/scratch"
touch "$root/complete"
