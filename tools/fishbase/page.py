"""Reading a species' summary page on the live site."""

import re
from typing import TypedDict

import lxml.html

from stepwell.errors import ToolError
from stepwell.text import decode
from stepwell.tools.fishbase.results import SYNC
from stepwell.tools.fishbase.spelling import plain

# Pages leave sections out and word their headings differently, so position means nothing.
_HEADINGS = {
    "classification": "classification",
    "environment": "environment",
    "distribution": "distribution",
    "(?:.*/ )?size": "size",
    "short description": "description",
    "biology": "biology",
    "life cycle": "life_cycle",
    "iucn": "IUCN Red List",
    "cites": "CITES",
    "cms": "CMS",
    "threat to humans": "threat_to_humans",
    "human uses": "human_uses",
    "estimates": "model_estimates",
}
_STATUSES = ("IUCN Red List", "CITES", "CMS")
_UNKNOWN = "not in the public version of fishbase"


class SpeciesPage(TypedDict):
    names: dict[str, str | int]
    sections: dict[str, str]


def parse_page(data: bytes) -> SpeciesPage | None:
    """None if the page says that there is no such species."""
    # The declared encoding is not always the true one.
    text = decode(data)
    parser = lxml.html.HTMLParser(encoding="utf-8", remove_comments=True)
    page = lxml.html.document_fromstring(f"{text}<br>".encode(), parser)
    for element in page.xpath("//script | //style"):
        element.drop_tree()
    for element in page.xpath("//br | //div"):
        element.text, element.tail = f" {element.text or ''}", f" {element.tail or ''}"
    title = "//*[@id='ss-sciname']"
    name = _text(page.xpath(f"{title}//span[contains(@class, 'sciname')]"))
    code = re.search(r"CommonNamesList\.php\?ID=(\d{1,9})", text, re.IGNORECASE)
    sections = _sections(page)
    if not (name and code and sections):
        if _UNKNOWN in _text([page]).lower():
            return None
        raise ToolError(f"The FishBase site sent no species page: {SYNC}.")
    names: dict[str, str | int] = {
        "name": name,
        "author": _text(page.xpath(f"{title}//h1")).removeprefix(name).strip(),
        "english_name": _text(page.xpath(f"{title}//span[contains(@class, 'sheader2')]")),
        "id": int(code[1]),
    }
    return {"names": names, "sections": sections}


def _sections(page: lxml.html.HtmlElement) -> dict[str, str]:
    found: dict[str, str] = {}
    section = None
    outermost = "div[contains(@class, 'smallSpace')]"
    for element in page.xpath(
        f"//h1[contains(@class, 'slabel')] | //{outermost}[not(ancestor::{outermost})]"
    ):
        if element.tag == "h1":
            heading = _text([element]).lower()
            section = next((s for start, s in _HEADINGS.items() if re.match(start, heading)), None)
        elif section == "model_estimates":
            found[section] = f"{found.get(section, '')} {_text([element])}".strip()
        elif section:
            # A second block under a heading holds only links.
            found.setdefault(section, _text([element]))
    statuses = [f"{name}: {text}" for name in _STATUSES if (text := found.pop(name, ""))]
    found["conservation"] = "; ".join(statuses)
    return {section: text for section, text in found.items() if text}


def _text(elements: list[lxml.html.HtmlElement]) -> str:
    text = plain(" ".join(element.text_content() for element in elements).replace("🛈", ""))
    return re.sub(" ?;+ ?(;|$)", r"\1", text).replace(" ;", ";")
