"""The manual's pages, and the Python examples in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


class Example(NamedTuple):
    page: Path
    line: int
    source: str

    @property
    def file(self):
        """Its name, if it is a whole file. Otherwise it is a snippet."""
        return named[1] if (named := re.match(r"# (\w+\.py)\n", self.source)) else None


def examples(*pages):
    for page in pages or PAGES:
        text = page.read_text()
        for block in re.finditer(r"^```(?:python|py)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            yield Example(page, text.count("\n", 0, block.start(1)), block[1])


def read(name):
    return (ROOT / name).read_text()
