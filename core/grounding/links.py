"""Links in running text, and whether two of them are the same."""

import re
from collections.abc import Set
from functools import lru_cache
from urllib.parse import unquote

# Chinese runs straight on after a link, so it belongs to one only where a path segment starts.
# A wiki's 2008年 or C语言 is whole too. The next link ends it too, unless that is one of its
# path segments or values.
_LINK = re.compile(
    r"(?:https?://|(?<![a-z0-9])www\.)(?:(?!(?<![/=])https?://|(?<=[,;])www\.)"
    r"(?:(?<=/wiki/)(?:\d+|[a-z])[\u4e00-\u9fff]+|[!#-&(-;=?-Z_a-z~À-ɏͰ-ۿ])"
    r"|(?<=[/=_(])[\u3041-\u30ff\u4e00-\u9fff\uac00-\ud7a3]+)+",
    re.I,
)


def links_in(text: str) -> list[str]:
    return [_trim(link) for link in _LINK.findall(text)]


def without_links(text: str) -> str:
    """All else keeps its place."""
    return _LINK.sub(lambda link: " " * len(link[0]), text)


def address_of(link: str) -> str:
    host, _, path = unquote(link).partition("#")[0].split("//", 1)[-1].partition("/")
    return f"{host.lower().removeprefix('www.')}/{path}".rstrip("/")


@lru_cache(maxsize=8192)  # Each request to the model numbers all of its thread's sources.
def page_of(link: str) -> str:
    """The same for all links to one page. A fragment counts only where it is a route or a query."""
    fragment = link.partition("#")[2].partition(":~:")[0]
    return address_of(link) + (f"#{fragment}" if "/" in fragment or "=" in fragment else "")


def is_known(address: str, known: Set[str]) -> bool:
    """A bare site is known through any of its pages."""
    if "/" not in address:
        return any(other.partition("/")[0] == address for other in known)
    return address in known or any(_runs_on(*sorted((address, other), key=len)) for other in known)


def _runs_on(short: str, long: str) -> bool:
    rest = long.removeprefix(short)
    return not short[-1:].isascii() and bool(re.fullmatch("[\u4e00-\u9fff]+", rest))


def _trim(link: str) -> str:
    """Take off the punctuation of the sentence, or of the Markdown, around a link."""
    depth = 0
    for index, character in enumerate(link):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            link = link[:index]
            break
    return link.rstrip(".,;:!?*_")
