"""Reads the README and the pages in docs/."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SOURCE = re.compile(r"(?://|#) ([\w/]+/[\w-]+\.\w+)\n")


@dataclass
class Block:
    """A fenced block. One whose first line is a comment with a path quotes that file."""

    language: str
    code: str
    line: int
    source: str


def blocks(page):
    text = page.read_text(encoding="utf-8")
    for fence in FENCE.finditer(text):
        quoted = SOURCE.match(fence[2])
        line = text.count("\n", 0, fence.start(2)) + 1
        yield Block(fence[1], fence[2], line, quoted[1] if quoted else "")


def examples(page, *languages):
    """The blocks that are meant to run."""
    return [block for block in blocks(page) if block.language in languages and not block.source]


def prose(page):
    """The text outside fenced blocks and comments."""
    text = FENCE.sub("", page.read_text(encoding="utf-8"))
    return re.sub(r"<!--.*?-->", "", text, flags=re.DOTALL)
