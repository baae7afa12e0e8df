"""The HTML, and Excel's XML of 2003, that programs export under the name of a document."""

import re

from stepwell.tools.workspace.documents.document import LEFT, cell_of

START = re.compile(r"\s*<(\?xml|!doctype|!--|html|head|body|meta|style|table|div|p\b)", re.I)
BLOCKS = ("p", "div", "br", "li", "table", "caption", "title", *(f"h{n}" for n in range(1, 7)))
MOST_SPAN = 100


def is_markup(text: str) -> bool:
    return bool(START.match(text))


def read_markup(text: str) -> str:
    """Its text, with a line for each row."""
    from lxml import etree, html

    bare = re.sub(r"<\?xml.*?\?>|[\x00-\x08\x0e-\x1f]", "", " ".join(text.split()))
    tree = html.document_fromstring(f"<html>{bare}</html>", html.HTMLParser(huge_tree=True))
    etree.strip_elements(tree, "script", "style", "styles", etree.Comment, with_tail=False)
    for block in tree.iter(*BLOCKS):
        block.text, block.tail = f"\n{block.text or ''}", f"\n{block.tail or ''}"
    for row in reversed(list(tree.iter("tr", "row"))):
        cells: list[str] = []
        for cell in row.iterchildren("td", "th", "cell"):
            cells += [""] * (_count(cell.get("ss:index")) - 1 - len(cells))
            cells += [cell_of(cell.text_content()), *[LEFT] * (_count(cell.get("colspan")) - 1)]
        row.clear(keep_tail=True)
        row.text = f"\n| {' | '.join(cells)} |\n"
    return "\n".join(filter(None, map(str.strip, tree.text_content().split("\n"))))


def _count(written: str | None) -> int:
    return min(int(written), MOST_SPAN) if written and written.isdecimal() else 1
