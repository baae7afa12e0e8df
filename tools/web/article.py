"""The readable text of an HTML page, with the markup that carries meaning written out."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from stepwell.errors import ToolError
from stepwell.tools.web.addresses import MAX_URL_CHARS

if TYPE_CHECKING:
    from lxml.html import HtmlElement as Element

# lxml reads these, but refuses a changed text that holds one.
NOT_XML = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#0*(?:[0-8]|1[124-9]|2\d|3[01]|6553[45])(?!\d);?"
    r"|&#x0*(?:[0-8bcef]|1[\da-f]|fff[ef])(?![\da-f]);?",
    re.I,
)
RAISED = ("<sup>", "</sup>")
LOWERED = ("<sub>", "</sub>")
STRUCK = ("~~", "~~ ")
BY_TAG = {"sup": RAISED, "sub": LOWERED, "del": STRUCK, "s": STRUCK, "strike": STRUCK}
BY_TAG |= {"q": ("“", "”"), "rt": ("(", ")"), "msqrt": ("√(", ")")}
BY_TAG |= {f"h{level}": ("#" * level + " ", "") for level in range(1, 7)}
BY_STYLE = {
    re.compile(r"text-decoration[^;]*line-through|(?<!\S)line-through(?!\S)", re.I): STRUCK,
    re.compile(r"vertical-align: *super", re.I): RAISED,
    re.compile(r"vertical-align: *sub", re.I): LOWERED,
}
# What joins the parts of a MathML element.
JOINTS = {"mfrac": ["/"], "msup": ["^"], "msub": ["_"], "msubsup": ["_", "^"], "mroot": ["^1/"]}
SPACES = re.compile(r"[ \t\r\n]+")
BLOCKS = ("br", "p", "div", "ul", "ol", "li", "dl", "dt", "dd")
CONTAINERS = (*BLOCKS[1:], "table", "pre", "blockquote", "section")
IN_MAIN = "(.//main | .//article | .//*[@role='main'])//"
LINE_END = "\u2028"
# A longer cell lays out a page, and keeps its paragraphs.
LONGEST_DATA_CELL = 1_000
MARKED_LINK = re.compile(r"⦃([^⦃⦄]*)⦄(\d+)⦄")
# These lead to the rest of the text, but are marked up as a menu is.
PAGING_LINKS = """.//a[contains(@rel, 'next') or
    ancestor-or-self::*[position() < 5][not(self::body)]
    /@class[contains(., 'pagina') or contains(., 'pager') or starts-with(., 'next')]]"""
OWN_TEXT = """.//text()[not(parent::script or parent::style or parent::title
    or ancestor::template or ancestor::nav)]"""
HIDING_STYLE = re.compile(r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)", re.I)
# Hidden text that is longer, and is most of the page, waits for a script to show it.
LONGEST_HIDDEN_NOTICE = 200


def read_article(html: str, url: str) -> tuple[str, str]:
    """The page's title and its text."""
    warnings.filterwarnings("ignore", "SOCKS support")  # For its downloader, which is not used.
    import trafilatura
    from trafilatura.settings import Extractor

    # It refuses a fragment, but accepts a document wrapped twice.
    tree = trafilatura.load_html(f"<html>{NOT_XML.sub(' ', html)}</html>")
    if tree is not None:
        title = tree.findtext(".//title") or ""
        _drop_hidden(tree)
        _write_out(tree)
        links = _mark_links(tree, url)
        paging = "".join(anchor.text_content() for anchor in tree.xpath(PAGING_LINKS))
        _keep_link_lists(tree)
        _keep_main_text(tree)
        options = Extractor(fast=True, recall=True)
        # Below this size it falls back on a dump of the page, which a short page does not need.
        shown = _chars_in(tree)
        options.min_extracted_size = min(options.min_extracted_size, shown // 2 + 1)
        if content := trafilatura.extract(tree, options=options):
            lost = [m[0] for m in MARKED_LINK.finditer(paging) if f"⦄{m[2]}⦄" not in content]
            return title, _with_links("\n".join([content, *lost]), links)
    raise ToolError("The page has no readable text. It may need JavaScript.")


def _drop_hidden(tree: Element) -> None:
    total = _chars_in(tree)
    for element in tree.xpath(".//*[@hidden or @style] | .//template[not(@shadowrootmode)]"):
        is_hidden = element.get("hidden", "until-found").lower() != "until-found"
        if element.tag == "template":
            element.drop_tree()
        elif is_hidden or HIDING_STYLE.search(element.get("style", "")):
            is_page = _chars_in(element) > min(total - 1, max(total / 2, LONGEST_HIDDEN_NOTICE))
            if is_page or element.xpath("self::body | self::*[@role='tabpanel'] | .//main"):
                element.set("style", "")
            else:
                element.drop_tree()


def _mark_links(tree: Element, url: str) -> dict[str, str]:
    """By number, since trafilatura drops whole sections of some pages when it keeps links."""
    links: dict[str, str] = {}
    base = _target(url, tree.xpath("string(.//base/@href)")) or url
    for anchor in tree.xpath(".//a[@href][not(ancestor::pre)]"):
        target = _target(base, anchor.get("href"))
        if target not in ("", url) and anchor.text_content().strip():
            links[number := str(len(links))] = target
            _wrap(anchor, "⦃", f"⦄{number}⦄")
    return links


def _keep_link_lists(tree: Element) -> None:
    """trafilatura drops a block that is mostly links. It still knows a menu by its tag or class."""
    for anchor in tree.xpath(f"{IN_MAIN}a[starts-with(@href, '#')]"):
        anchor.tag = "span"
    for anchor in tree.xpath(".//a[contains(., '⦄')][not(ancestor::header)]"):
        anchor.tag = "span"
        anchor.attrib.clear()
        # It also drops headings that no text follows, as in an index of titles.
        for heading in anchor.iterancestors("h2", "h3", "h4", "h5", "h6"):
            heading.tag = "p"


def _keep_main_text(tree: Element) -> None:
    """Where a page names its main part, trafilatura would still drop these from it."""
    # An id is often the section's title, in which "related" or "cookie" marks no clutter.
    for section in tree.xpath(f"{IN_MAIN}section[@id][.//p]"):
        del section.attrib["id"]
    for footnote in tree.xpath(f"{IN_MAIN}aside[descendant-or-self::*[@role='note']]"):
        footnote.tag = "div"
    for line in tree.xpath(f"{IN_MAIN}div[text()[normalize-space()]]"):
        if next(line.iterdescendants(*CONTAINERS), None) is None:
            line.tag = "p"


def _target(base: str, href: str) -> str:
    try:
        target = urljoin(base, href.strip()).partition("#")[0].replace(" ", "%20")
    except ValueError:
        return ""
    return target if re.match("(?i)https?://", target) and len(target) <= MAX_URL_CHARS else ""


def _with_links(content: str, links: dict[str, str]) -> str:
    def spell(link: re.Match[str]) -> str:
        return f"[{link[1]}]({links[link[2]]})" if link[2] in links else ""

    return re.sub(rf"{MARKED_LINK.pattern}|⦃|⦄\d+⦄", spell, content)


def _write_out(tree: Element) -> None:
    """As text: trafilatura's Markdown escapes what a page says, and its fallbacks drop markup."""
    _fold_spaces(tree)
    for formula in tree.xpath(".//math[not(@alttext or .//annotation)]"):
        _flatten_formula(formula)
    for element in tree.xpath(".//rp"):
        element.drop_tree()
    for element in list(tree.iter("*")):
        style = f"{element.get('style', '')} {element.get('class', '')}"
        styled = (marks for pattern, marks in BY_STYLE.items() if pattern.search(style))
        marks = BY_TAG.get(element.tag) or next(styled, None)
        if marks and element.text_content().strip():
            _wrap(element, *marks)
            if element.tag in ("rt", "del", "s", "strike"):
                element.tag = "span"
    for element in tree.iter("time", "label", "output"):
        element.tag = "span"
    for element in tree.iter("form", "fieldset", "legend"):
        element.tag = "div"
    for code in tree.xpath(".//pre[contains(., '# ')][not(ancestor::pre)]"):
        _wrap(code, "```\n", "\n```")  # Or a comment would pass for a heading.
    for listing in tree.iter("ol"):
        _number(listing)
    for cell in [each for each in tree.iter("td", "th") if each.find(".//table") is None]:
        _name_pictures(cell)
        _join_lines(cell)
    _part_numbers(tree)


def _chars_in(element: Element) -> int:
    return sum(len(text.strip()) for text in element.xpath(OWN_TEXT))


def _fold_spaces(tree: Element) -> None:
    verbatim = {inner for block in tree.iter("pre", "code") for inner in block.iter()}
    for element in tree.iter("*"):
        if element.text and element not in verbatim:
            element.text = SPACES.sub(" ", element.text)
        if element.tail and element.getparent() not in verbatim:
            element.tail = SPACES.sub(" ", element.tail)


def _wrap(element: Element, before: str, after: str) -> None:
    element.text = before + (element.text or "")
    if len(element):
        element[-1].tail = (element[-1].tail or "") + after
    else:
        element.text += after


def _flatten_formula(formula: Element) -> None:
    for element in reversed(list(formula.iter(*JOINTS))):
        for part in element:
            if not re.fullmatch(r"[\w.]+", part.text_content().strip()):
                _wrap(part, "(", ")")
        for part, joint in zip(element, JOINTS[element.tag], strict=False):
            part.tail = joint
        if element.tag == "mfrac":
            _wrap(element, "(", ")")
    for root in formula.iter("msqrt"):
        _wrap(root, *BY_TAG["msqrt"])
    text, tail = formula.text_content(), formula.tail
    formula.clear()
    formula.tag, formula.text, formula.tail = "span", text, tail


def _number(listing: Element) -> None:
    items = listing.findall("li")
    step = -1 if "reversed" in listing.attrib else 1
    number = _whole(listing.get("start"), len(items) if step < 0 else 1)
    for item in items:
        number = _whole(item.get("value"), number)
        if item.text_content().strip():
            first = item[0] if len(item) and not (item.text or "").strip() else item
            _wrap(first if first.tag == "p" else item, f"{number}. ", "")
        number += step


def _whole(written: str | None, default: int) -> int:
    return int(written) if written and re.fullmatch(r"-?[0-9]{1,9}", written) else default


def _name_pictures(cell: Element) -> None:
    """A tick or a flag is often all that a cell holds."""
    if not cell.text_content().strip():
        names = cell.xpath(".//img/@alt | .//*[not(self::img)]/@aria-label")
        cell.text = " ".join(names)


def _join_lines(cell: Element) -> None:
    """A row is one line, and a space would make 12 and 345 one figure."""
    lines = list(cell.iter(*BLOCKS))
    if not lines or len(cell.text_content()) > LONGEST_DATA_CELL or cell.find(".//pre") is not None:
        return
    for line in lines:
        _wrap(line, LINE_END, LINE_END)
        line.tag = "span"
    has_text = is_due = False
    for text in cell.xpath(".//text()"):
        written = ""
        for piece in re.split(f"({LINE_END})", text):
            if piece == LINE_END:
                is_due = has_text
            elif piece.strip():
                written += f"; {piece.lstrip()}" if is_due else piece
                has_text, is_due = True, False
            elif not is_due:
                written += piece
        setattr(text.getparent(), "tail" if text.is_tail else "text", written)


def _part_numbers(tree: Element) -> None:
    """A style sheet sets such figures apart, as in <span>19</span><span>99</span>."""
    for element in tree.xpath(".//*[self::span or self::small or self::ins][not(ancestor::pre)]"):
        previous = element.getprevious()
        if previous is None:
            before = element.getparent().text if element.tag != "span" or element.attrib else ""
        else:
            is_alike = (previous.tag, previous.attrib) == (element.tag, element.attrib)
            before = previous.tail or ("" if is_alike else previous.text_content())
        if (before or "")[-1:].isdigit() and element.text_content()[:1].isdigit():
            _wrap(element, " ", "")
