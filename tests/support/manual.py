"""The README and the docs, as tests read them."""

import re

from tests.support.commands import SOURCE

PAGES = [SOURCE / "README.md", SOURCE / "CHANGELOG.md", *sorted(SOURCE.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (SOURCE / page).read_text(), re.DOTALL | re.MULTILINE)


def block_with(text, page, language):
    (found,) = [block for block in blocks(page, language) if text in block]
    return found
