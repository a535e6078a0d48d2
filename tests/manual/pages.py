"""The manual's pages, and the blocks of code in them."""

import re
from typing import NamedTuple

from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


class Block(NamedTuple):
    language: str
    text: str

    def commands(self):
        """Of a shell block, without their comments."""
        lines = self.text.replace("\\\n", " ").splitlines()
        return [command for line in lines if (command := re.sub(r"(^|\s)# .*", "", line).strip())]


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.DOTALL | re.MULTILINE)
    return [Block(*block) for block in found if not languages or block[0] in languages]
