# Sourced by the scripts in this folder.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Prints the folder that holds the pinned clang-format, clang-tidy and ruff.
tool_folder() { cmake -P .ci/tools.cmake; }

# Usage: list_files EXTENSIONS [PATH...]. Prints the files with one of the extensions (as in
# 'cpp|hpp') among the paths, or in the whole tree, whether committed yet or not. The programs of
# past releases are left out, since they are never edited.
list_files() {
  local extensions=$1 file
  shift
  git ls-files --cached --others --exclude-standard -- "$@" | while read -r file; do
    if [[ $file == tests/released/*/* ]]; then continue; fi
    if [[ -f $file && $file =~ \.($extensions)$ ]]; then echo "$file"; fi
  done
}

# Puts a virtual environment with the packages in requirements.txt first on PATH.
use_python_environment() {
  local environment=$PWD/build/venv
  if ! cmp -s .ci/requirements.txt "$environment/requirements.txt"; then
    python3 -m venv "$environment"
    "$environment/bin/pip" install --quiet --disable-pip-version-check -r .ci/requirements.txt
    cp .ci/requirements.txt "$environment"
  fi
  PATH=$environment/bin:$PATH
}
