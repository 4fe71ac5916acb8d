"""Checks the manual's links, the paths that it names, and its quotations of the source."""

import re
import sys

from pages import PAGES, ROOT, blocks, prose

LINK = re.compile(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)")
PATH = re.compile(r"`((?:\.ci|benchmarks|cmake|docs|examples|include|python|src|tests)/[\w./-]*)`")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def unindented(code):
    return "".join(f"\n{line.strip()}" for line in code.splitlines()) + "\n"


def faults(page):
    for path, anchor in LINK.findall(prose(page)):
        target = page.parent / path if path else page
        if not target.exists():
            yield f"links to {path}, which does not exist"
        elif anchor and anchor not in anchors(target):
            yield f"links to {path}#{anchor}, which is no heading"

    for path in PATH.findall(prose(page)):
        if not (ROOT / path).exists():
            yield f"names {path}, which does not exist"

    # A quotation may leave lines out where it has an empty one.
    for block in blocks(page):
        if block.source:
            source = unindented((ROOT / block.source).read_text(encoding="utf-8"))
            for part in block.code.partition("\n")[2].split("\n\n"):
                if unindented(part) not in source:
                    yield f"quotes what {block.source} does not hold:\n{part}"

    if page != PAGES[0] and f"](docs/{page.name})" not in prose(PAGES[0]):
        yield "is missing from the README's table"


def main():
    found = [f"{page.relative_to(ROOT)} {fault}" for page in PAGES for fault in faults(page)]
    print("\n".join(found) or f"{len(PAGES)} pages are in order")
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
