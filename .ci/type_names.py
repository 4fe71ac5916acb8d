"""Checks that no type is defined twice under one name: type_names.py FILE...

Two such types link without complaint, and then share one copy of each inline member, destructor and
container. The files are expected as clang-format leaves them, with namespaces not indented.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

OPENING = re.compile(r"(?:inline )?namespace ([\w:]*) ?\{$")
CLOSING = re.compile(r"\}  // namespace")
DEFINITION = re.compile(
    r"(?:struct|class|union|enum(?: class)?) (?:TENON_API |alignas\(\w+\) |\[\[.*?\]\] )*"
    r"([\w:]+)(?: final)?(?: \{| :|$)"
)


def definitions(file: Path) -> Iterator[tuple[str, int]]:
    """Gives the full name and the line of each type that other files could define too."""
    namespaces: list[str] = []
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if opening := OPENING.match(line):
            namespaces.append(opening[1])
        elif CLOSING.match(line) and namespaces:
            namespaces.pop()
        elif namespaces and all(namespaces) and (definition := DEFINITION.match(line)):
            yield "::".join([*namespaces, definition[1]]), number


def main() -> int:
    places: dict[str, dict[str, int]] = defaultdict(dict)
    for file in sys.argv[1:]:
        for name, line in definitions(Path(file)):
            places[name][file] = line
    repeated = {name: files for name, files in places.items() if len(files) > 1}
    for name, files in sorted(repeated.items()):
        print(f"{name} is defined in", " and ".join(f"{f}:{n}" for f, n in files.items()))
    return 1 if repeated else 0


if __name__ == "__main__":
    sys.exit(main())
