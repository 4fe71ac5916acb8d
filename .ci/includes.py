"""Checks that includes run the way docs/architecture.md lays down: includes.py FILE..."""

import functools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

CORE = {"core"}
RUNTIME = CORE | {"runtime"}
OPS = RUNTIME | {"ops"}

# The folders of src/ that each may include, besides itself and the public headers.
MAY_INCLUDE: dict[str, set[str]] = {
    "core": {"threads"},
    "threads": CORE,
    "runtime": CORE,
    "io": CORE,
    "ops": RUNTIME,
    "backends/onednn": OPS,
    "backends/native": OPS,
    "functions": OPS,
    "autograd": OPS,
    "compile": OPS,
    "builtin": OPS
    | {"backends/onednn", "backends/native", "functions", "autograd", "compile", "io"},
    "text": set(),
    "onnx": {"text"},
    "decoder": set(),
    "mpi": set(),
    "c_api": set(),
    "cli": {"text"},
}

# Dependencies whose headers only one folder of src/ may see.
OWNERS = {
    r"(oneapi/dnnl/|dnnl)": "backends/onednn",
    r"(cblas\.h|hwy/)": "backends/native",
    r"(onnx/|google/protobuf/)": "onnx",
    r"mpi\.h$": "mpi",
}

# The operating system's headers, and the only folders of src/ that may include them.
SYSTEM_HEADERS = r"(sys/|linux/|(unistd|fcntl|sched|malloc|dlfcn)\.h)"
SYSTEM_CALLERS = ("core/platform", "threads", "cli")


@functools.cache
def includes(file: Path) -> list[tuple[str, Path | None]]:
    """Lists the names that a file includes, each with its path if it is one of the project's."""
    names = re.findall(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', file.read_text(), re.MULTILINE)
    folders = [*file.parents, Path("include"), Path("src"), Path("tests"), Path("examples")]
    result = []
    for name in names:
        paths = (Path(os.path.normpath(folder / name)) for folder in folders)
        result.append((name, next((path for path in paths if path.is_file()), None)))
    return result


def may_call_the_system(file: Path) -> bool:
    return any(file.is_relative_to(Path("src", name)) for name in SYSTEM_CALLERS)


def layer(file: Path) -> str | None:
    return next((name for name in MAY_INCLUDE if file.is_relative_to(Path("src", name))), None)


def faults(file: Path) -> Iterator[str]:
    is_public = file.is_relative_to("include")
    own = layer(file)
    if file.is_relative_to("src") and own is None:
        yield "its folder is not listed in .ci/includes.py"
    if own is None and not is_public:
        return
    for name in re.findall(r'(?m)^#define HWY_TARGET_INCLUDE "(.*)"', file.read_text()):
        if Path("src", name) != file:
            yield f"HWY_TARGET_INCLUDE must name this file, not {name}"
    allowed = {own} | MAY_INCLUDE[own] if own else set()
    for name, path in includes(file):
        if path is None:
            if re.match(SYSTEM_HEADERS, name) and not may_call_the_system(file):
                yield f"only src/core/platform may include {name}"
            for pattern, owner in OWNERS.items():
                if re.match(pattern, name) and own != owner:
                    yield f"only src/{owner} may include {name}"
        elif not path.is_relative_to("include") and layer(path) not in allowed:
            yield f"{own or 'a public header'} may not include {path}"


def main() -> int:
    messages = [f"{name}: {fault}" for name in sys.argv[1:] for fault in faults(Path(name))]
    for message in messages:
        print(message)
    return 1 if messages else 0


if __name__ == "__main__":
    sys.exit(main())
