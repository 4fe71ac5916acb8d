#!/usr/bin/env bash
# Usage: cases.sh CASE. Uses Tenon as an outside project would; CMakeLists.txt sets the variables.

set -euo pipefail
unset LD_LIBRARY_PATH CMAKE_PREFIX_PATH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$(dirname "$0")"/{consumer,parent,plugin,slips.cpp} "$scratch"
cd "$scratch"
prefix=$scratch/moved

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# Fails if the standard input names the checkout, its build folder or the pinned packages.
expect_no_trace() {
  if grep -F -e "$TENON_SOURCE/" -e "$TENON_BUILD/" -e "$TENON_DEPENDENCY_DIR/"; then
    fail "$1 refers to the place where Tenon was built"
  fi
}

run_self_contained() {
  ldd "$1" | expect_no_trace "$1"
  "$@"
}

check_prefix() {
  local libdir=$prefix/$TENON_LIBDIR pair
  cat "$libdir"/cmake/tenon/* "$libdir"/pkgconfig/* | expect_no_trace "the package"
  [[ -s $prefix/share/licenses/tenon/LICENSE ]] || fail "Tenon's licence is missing"
  for pair in dnnl:onednn openblas:libopenblas hwy:libhwy onnx:libonnx protobuf:libprotobuf; do
    if compgen -G "$libdir/tenon/libtenon-${pair%:*}.so*" >/dev/null; then
      [[ -s $prefix/share/licenses/tenon/${pair#*:}/LICENSE ]] || fail "${pair#*:} has no licence"
    fi
  done
  if [[ -e $prefix/bin/tenon ]]; then run_self_contained "$prefix/bin/tenon" info; fi
}

install_and_move() {
  "$CMAKE" --install "$1" --prefix "$scratch/installed" >/dev/null
  mv installed "$prefix"
  check_prefix
}

# Usage: build PROJECT [CMAKE_OPTION...]
build() {
  "$CMAKE" -S "$1" -B "$1/build" "${@:2}"
  "$CMAKE" --build "$1/build" --parallel "$(nproc)"
}

use_through_cmake() {
  build consumer -DCMAKE_PREFIX_PATH="$prefix"
  run_self_contained consumer/build/consumer
}

use_through_pkg_config() {
  export PKG_CONFIG_PATH=$prefix/$TENON_LIBDIR/pkgconfig
  local flags
  pkg-config --exists 'tenon >= 0.1' || fail "it does not pass for a later version than 0.1"
  if pkg-config --exists tenon-onnx; then
    read -ra flags <<<"-DWITH_ONNX $(pkg-config --cflags --libs tenon-onnx)"
  else
    read -ra flags <<<"$(pkg-config --cflags --libs tenon)"
  fi
  if pkg-config --exists tenon-mpi; then
    read -ra flags <<<"-DWITH_MPI $(pkg-config --libs tenon-mpi) ${flags[*]}"
  fi
  "$CXX" -std=c++20 consumer/main.cpp "${flags[@]}" -o program
  run_self_contained ./program
}

case_find_package() {
  install_and_move "$TENON_BUILD"
  use_through_cmake
}

case_pkg_config() {
  install_and_move "$TENON_BUILD"
  use_through_pkg_config
}

case_plugin() {
  install_and_move "$TENON_BUILD"
  build plugin -DCMAKE_PREFIX_PATH="$prefix"
  ldd plugin/build/libplugin.so | expect_no_trace "the plugin"
  plugin/build/host plugin/build/libplugin.so
}

# A host may bring another BLAS, oneDNN or protobuf. This one has every function and variable that
# Tenon's copies have in their public form, and each of them is a trap.
case_rival_libraries() {
  install_and_move "$TENON_BUILD"
  build consumer -DCMAKE_PREFIX_PATH="$prefix"
  local name
  for name in dnnl openblas hwy onnx protobuf absl_base; do
    nm -D --defined-only --just-symbols --without-symbol-versions \
      "$TENON_DEPENDENCY_DIR"/environment-*/lib/lib$name.so
  done | grep -E '^(dnnl_|cblas_|openblas_|[sd]gemm|Absl|_ZNK?(4dnnl|3hwy|4onnx|6google|4absl))' |
    sort -u | sed 's/.*/.globl &\n&: .quad 0/' >rival.s
  grep -q cblas_dgemm rival.s || fail "found no symbols to rival"
  "$CXX" -shared -Wa,--noexecstack -x assembler <(echo .data && cat rival.s) -o rival.so
  LD_PRELOAD=$PWD/rival.so consumer/build/consumer
}

case_warnings() {
  local flags=(-std=c++20 -fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Wconversion
    -I"$TENON_SOURCE/include")
  (cd "$TENON_SOURCE/include" && find tenon -type f | sed 's/.*/#include <&>/') >headers.cpp
  "$CXX" "${flags[@]}" -Werror headers.cpp
  LC_ALL=C "$CXX" "${flags[@]}" slips.cpp 2>log
  diff <(grep -n '// slip$' slips.cpp | cut -d: -f1) <(grep ': warning:' log | cut -d: -f2 | uniq) ||
    fail "the warnings are not those of the slips: $(cat log)"
}

case_exports() {
  install_and_move "$TENON_BUILD"
  local library
  for library in "$prefix/$TENON_LIBDIR"/libtenon*.so; do
    readelf -d "$library" | grep 'SONAME.*\.so\.[0-9]' || fail "$library has no versioned soname"
    nm -D --defined-only --demangle "$library" >symbols
    [[ -s symbols ]] || fail "$library exports nothing"
    if grep -v -E 'tenon(::|_)' symbols || grep -E 'dnnl::|hwy::|nlohmann::|protobuf::' symbols; then
      fail "$library exports more than the public interface"
    fi
    if [[ $TENON_CONFIG == Release ]]; then
      strip -o stripped "$library"
      (($(stat -c %s stripped) < 8000000)) || fail "$library has outgrown 8 MB"
    fi
  done
}

case_missing_onednn() {
  if "$CMAKE" -S "$TENON_SOURCE" -B build -DTENON_DEPENDENCIES=system \
    -DCMAKE_FIND_ROOT_PATH="$scratch" -DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY >log 2>&1; then
    fail "configure succeeded without oneDNN"
  fi
  grep onednn log || fail "the error does not name oneDNN: $(cat log)"
}

case_archive() {
  "$CPACK" --config "$TENON_BUILD/CPackConfig.cmake" -B "$scratch/packed"
  mkdir "$prefix"
  tar -xf packed/tenon-*.tar.gz -C "$prefix" --strip-components=1
  rm -r packed
  check_prefix
  local library=$prefix/$TENON_LIBDIR/libtenon.so
  if [[ -e $library ]] && (($(stat -L -c %s "$library") >= 8000000)); then
    fail "the stripped library has grown to 8 MB"
  fi
  use_through_cmake
}

case_static() {
  # With the main build's flags, ccache may have the objects already.
  "$CMAKE" -S "$TENON_SOURCE" -B static -DBUILD_SHARED_LIBS=OFF -DTENON_WERROR="$TENON_WERROR" \
    -DCMAKE_INSTALL_LIBDIR="$TENON_LIBDIR"
  "$CMAKE" --build static
  install_and_move static
  rm -r static
  [[ -e $prefix/$TENON_LIBDIR/libtenon.a ]] || fail "there is no static library"
  use_through_cmake
  use_through_pkg_config
}

# This one sees the last commit, not the working tree.
case_fetch_content() {
  build parent -DREPOSITORY="file://$TENON_SOURCE" \
    -DCOMMIT="$(git -C "$TENON_SOURCE" rev-parse HEAD)"
  parent/build/consumer
  [[ ! -e parent/build/_deps/tenon-build/tests ]] || fail "the parent project got Tenon's tests"
  [[ -z $(git -C parent/build/_deps/tenon-src status --porcelain --ignored) ]] ||
    fail "the build wrote into Tenon's sources"
}

# Runs pip in a clean virtual environment. Below one base, ccache sees the main build's paths.
clean_pip() {
  [[ -d venv ]] || python3 -m venv venv
  TMPDIR=$scratch CCACHE_BASEDIR=$scratch CMAKE_ARGS="${CMAKE_ARGS:-} -DTENON_WERROR=$TENON_WERROR" \
    venv/bin/pip --disable-pip-version-check "$@"
}

use_through_python() {
  unset PYTHONPATH
  PATH=$scratch/venv/bin:$PATH
  local package
  package=$(python -c 'import tenon; print(tenon.__path__[0])')
  [[ $package == "$scratch"/venv/* && $(command -v tenon) == "$scratch"/venv/* ]] ||
    fail "the package or its command is not in the environment"
  [[ -e $package/py.typed && -s $package/share/licenses/tenon/LICENSE ]] || fail "files are missing"
  ldd "$package"/_native*.so "$package/bin/tenon" | expect_no_trace "the package"
  python consumer/main.py
  tenon run relu.onnx -i x.npy -o y.npy
  python -c 'import numpy; assert numpy.load("y.npy").sum() == 4'
  if tenon info missing.onnx; then fail "the command hides its failure"; fi
}

# These two see the last commit as well.
case_wheel() {
  git clone --quiet "$TENON_SOURCE" checkout
  CCACHE_BASEDIR=$scratch/checkout CMAKE_ARGS="${CMAKE_ARGS:-} -DTENON_WERROR=$TENON_WERROR" \
    checkout/cmake/make-wheel.sh dist
  rm -rf checkout
  local abi
  abi=$(python3 -c 'import sys; print("cp312-abi3" if sys.version_info >= (3, 12) else "cp3*")')
  compgen -G "dist/tenon-*-$abi-manylinux_*.whl" || fail "the wheel's tags are wrong: $(ls dist)"
  clean_pip install --only-binary :all: dist/tenon-*.whl
  use_through_python
  # What any Linux has, and so all that manylinux lets a wheel take from the system.
  if ldd venv/lib/*/site-packages/tenon/{_native*.so,bin/tenon} | grep '=>' | grep -v -F "$scratch/" |
    grep -v -E '^\s*lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so'; then
    fail "the wheel needs more of the system"
  fi
  PATH=$scratch/venv/bin python consumer/main.py

  clean_pip install --quiet --no-compile "$(grep ^torch== "$TENON_SOURCE/.ci/requirements-torch.txt")"
  python consumer/beside_torch.py tenon torch
  python consumer/beside_torch.py torch tenon
}

case_pip_install() {
  git clone --quiet "$TENON_SOURCE" checkout
  clean_pip install ./checkout
  rm -rf checkout
  use_through_python
}

"case_$1"
