"""Runs clang-tidy, skipping files that passed before: tidy.py TOOL_FOLDER BUILD_FOLDER FILE...

A pass is remembered outside the checkout, under a hash of the file, the project's headers that it
reaches, its flags and the configuration. A header is checked through the files that include it, and
a source through the file that the build joins it into.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from includes import includes

PASSES = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "tenon", "clang-tidy")
CONFIGURATION = [".clang-tidy", ".ci/tidy.py", ".ci/tools.txt", "third_party/packages.txt"]


def read_flags(build: Path) -> dict[Path, list[str]]:
    """Gives the flags of each compiled file that bear on its meaning; warnings are the build's."""
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace(" -isystem ", " -isystem"))
        wanted = [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std="))]
        flags[Path(os.path.relpath(entry["file"]))] = wanted
    return flags


def spare_flags(flags: dict[Path, list[str]]) -> list[str]:
    """Gives flags for a file that the build leaves out, such as a test's outside project."""
    library = next(words for file, words in flags.items() if file.is_relative_to("src"))
    nanobind = Path(sysconfig.get_path("purelib"), "nanobind", "include")
    python = sysconfig.get_path("include")
    return [*library, "-Ipython", f"-isystem{nanobind}", f"-isystem{python}"]


def reach(file: Path) -> set[Path]:
    """Gives the file and every file of the project that it includes, however indirectly."""
    reached = {file}
    pending = [file]
    while pending:
        found = (path for _, path in includes(pending.pop()) if path)
        new = {Path(os.path.relpath(path)) for path in found} - reached
        reached |= new
        pending += new
    return reached


def fingerprint(file: Path, flags: list[str]) -> str:
    digest = hashlib.sha256(f"{file} {flags}".replace(str(Path.cwd()), "").encode())
    for path in [*map(Path, CONFIGURATION), *sorted(reach(file))]:
        digest.update(hashlib.sha256(path.read_bytes().replace(bytes(Path.cwd()), b"")).digest())
    return digest.hexdigest()


def check(tools: Path, file: Path, flags: list[str]) -> bool:
    record = PASSES / fingerprint(file, flags)
    if record.exists():
        return True
    # Highway would have each vector loop checked once per instruction set.
    language = ["-xc++", "-w", "-DHWY_COMPILE_ONLY_STATIC"]
    command = [str(tools / "clang-tidy"), "--quiet", str(file), "--", *language, *flags]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        record.touch()
    else:
        print(result.stdout or f"{file}: {result.stderr}", end="", flush=True)
    return result.returncode == 0


def main() -> int:
    tools, build, *files = map(Path, sys.argv[1:])
    flags = read_flags(build)
    spare = spare_flags(flags)
    joined = {part: unit for unit in flags if unit.parent.name == "joined" for part in reach(unit)}
    sources = sorted({joined.get(file, file) for file in files if file.suffix == ".cpp"})
    covered = {path for source in sources for path in reach(source)}
    sources += [file for file in files if file not in covered]

    PASSES.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda file: check(tools, file, flags.get(file, spare)), sources))
    print(f"clang-tidy: {sum(passed)} of {len(passed)} units are clean")
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
