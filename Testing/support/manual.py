"""Read the examples out of the manual."""

import re

from .shared_data import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]


def read_code_blocks(page, language):
    """Return the code blocks in `language` of `page`, a path relative to the project root."""
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
