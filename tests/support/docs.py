"""The examples in the manual, for the tests that run them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def examples(page, language):
    """The fenced blocks of one language on a page such as `docs/tools.md`."""
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", text, flags=re.MULTILINE | re.DOTALL)
    assert blocks, f"{page} has no {language} example"
    return blocks
