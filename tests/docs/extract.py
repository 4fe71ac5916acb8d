"""Writes the manual's C++ and C examples as one file of tests: extract.py OUTPUT

A page is one test, whose blocks run in order in nested scopes. Its fixture is the struct in
setups.hpp that bears its name, as CApiPage for c-api.md, or else an empty folder.
"""

import re
import sys
from pathlib import Path

from pages import PAGES, examples

INCLUDE = re.compile(r"^#include .*", re.MULTILINE)
SETUPS = (Path(__file__).parent / "setups.hpp").read_text(encoding="utf-8")


def test_of(page, blocks):
    fixture = page.stem.title().replace("-", "") + "Page"
    text = "" if f"struct {fixture} " in SETUPS else f"struct {fixture} : Page {{}};\n"
    text += f"TEST_F({fixture}, ExamplesRun) {{\n"
    for block in blocks:
        body = INCLUDE.sub("", block.code).replace("int main() {", "{")
        text += f'{{\n#line {block.line} "{page}"\n{body}'
    return text + "}" * len(blocks) + "}\n"


def main():
    includes = ['#include "docs/setups.hpp"']
    tests = []
    for page in PAGES:
        if blocks := examples(page, "cpp", "c"):
            includes += [line for block in blocks for line in INCLUDE.findall(block.code)]
            tests.append(test_of(page, blocks))
    text = "\n".join([*includes, "namespace manual {", *tests, "}\n"])

    # An edit of the prose alone need not compile anything.
    output = Path(sys.argv[1])
    if not output.exists() or output.read_text(encoding="utf-8") != text:
        output.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
