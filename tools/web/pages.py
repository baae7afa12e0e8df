"""`read_page`: the readable text of a web page or a PDF."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace

import httpx2
from langchain_core.messages import BaseMessage
from pydantic import Field, NonNegativeInt

from stepwell.errors import PassingToolError, ToolError, phrase
from stepwell.scope import current_call
from stepwell.settings import Settings
from stepwell.text import examine, storable
from stepwell.tools.contract import Args, Conduct, Effect, Hints, Impact, Result, Tool
from stepwell.tools.shapes import Arguments, shorten, size_of, without
from stepwell.tools.web import EXAMPLES, addresses
from stepwell.tools.web.article import read_article
from stepwell.tools.web.http import MAX_BYTES, Fetched, fetch
from stepwell.tools.web.passages import passages_on, weight_of
from stepwell.tools.web.provenance import Origin, origin_of
from stepwell.tools.workspace.child import in_thread
from stepwell.tools.workspace.documents import kinds
from stepwell.tools.workspace.documents.document import Document, Unreadable
from stepwell.tools.workspace.documents.pages import page_of_document
from stepwell.tools.workspace.documents.shelf import Shelf

MOST_REDIRECTS = 10
MAX_PDF_BYTES = 30 * 2**20
PLAIN_TEXT = re.compile(r"text/|application/(.+\+)?(json|xml)")
PASSAGES_CHARS = 2_900
PREVIEW_CHARS = 2_500
OPENING_CHARS = 1_200
FURTHER_PAGE_BYTES = 2_100

_READ_ON = "Only passages. Give an offset and no query to read from there."
_NO_MATCH = "No passage has the query's words, so this is the start. Use the page's own language."
_LONG = "A long page: give a query to get the passages on it, or an offset to read on."


class Visit(Arguments):
    url: str = Field(max_length=addresses.MAX_URL_CHARS)
    offset: NonNegativeInt = 0
    query: str = Field("", max_length=2_000)


def make_tool(settings: Settings) -> Tool:
    async def read_page(url: str, offset: int = 0, query: str = "") -> Result:
        final_url, reply = await _download(addresses.parse_url(url), settings.private_hosts)
        if _is_pdf(reply):
            title = final_url.path.rpartition("/")[2]
            document = await in_thread(_read_pdf, settings, reply.body)
        elif len(reply.body) > MAX_BYTES:
            raise ToolError(f"{final_url.host} sent more than the limit of {MAX_BYTES:,} bytes.")
        else:
            title, document = await asyncio.to_thread(_extract, reply, str(final_url))
        source = {"title": shorten(title, 150) or final_url.host, "url": str(final_url)}
        facts, chars = {"sources": [source]}, settings.tool_result_chars
        return await asyncio.to_thread(_part_of, document, offset, query.strip(), facts, chars)

    return Tool(
        name="read_page",
        description=(
            "Read a web page that the user or a tool gave. With query (keywords in the page's"
            " language), get just the passages on that."
        ),
        args_schema=Visit,
        coroutine=read_page,
        hints=Hints(EXAMPLES, is_source=True, view=without("sources")),
        # A site gets nothing but a URL that was vetted, so it has none of the model's text to echo.
        conduct=Conduct(main_field="content", vet=_vet, is_independent=True),
    )


def _part_of(document: Document, offset: int, query: str, facts: Result, chars: int) -> Result:
    """A result is paid for again in each later round, so a long page comes in brief at first."""
    text, brief = document.text, min(_room_for(document.text), chars)
    # A file is more often read through than a web page is.
    longest = max(chars, PASSAGES_CHARS) * (1 if document.kind == "html" else 2)
    if not query and (offset or weight_of(text) <= longest):
        return page_of_document(document, offset, facts, chars)
    if query and weight_of(text[offset:]) + size_of(facts) <= brief:
        return page_of_document(document, offset, facts, chars)
    if not query:
        return _preview(_noted(document, _LONG), facts, min(PREVIEW_CHARS, brief))
    result = page_of_document(_noted(document, _READ_ON), 0, facts, 0)
    result.pop("next_offset", None)
    if found := passages_on(text, query, brief - size_of(result | {"content": ""}), offset):
        return result | {"content": found}
    return page_of_document(_noted(document, _NO_MATCH), offset, facts, min(OPENING_CHARS, chars))


def _room_for(text: str) -> int:
    """A turn's further pages get less: it may go on to read many."""
    if "read_page" not in current_call.get().used:
        return PASSAGES_CHARS
    size = size_of(text) - len(text) + len(text.encode(errors="replace"))
    return FURTHER_PAGE_BYTES * weight_of(text) // size


def _preview(document: Document, facts: Result, chars: int) -> Result:
    """The start, and the later passages that bear on the user's question."""
    result = page_of_document(document, 0, facts, _opening(document.text, chars))
    room = chars - weight_of(str(result)) - 20
    question, offset = current_call.get().question, result["next_offset"]
    if room > 400 and (found := passages_on(document.text, question, room, offset)):
        return result | {"passages": found}
    return page_of_document(document, 0, facts, chars * chars // weight_of(document.text[:chars]))


def _opening(text: str, chars: int) -> int:
    """It leaves half of the room to the passages, in any script."""
    start = text[:OPENING_CHARS]
    return min(OPENING_CHARS, chars // 2) * size_of(start) // weight_of(start)


def _noted(document: Document, note: str) -> Document:
    return replace(document, note="; ".join(filter(None, [document.note.rstrip("."), note])))


def _vet(args: Args, messages: Sequence[BaseMessage]) -> Impact | None:
    url = addresses.parse_url(written := str(args["url"]))
    origin = origin_of(url, written, messages, "read_page")
    if origin is Origin.MODEL:
        raise ToolError("Only a URL that the user gave or a tool found can be opened.")
    if origin is Origin.OUTSIDE:
        return None
    sentence = "The model may have written this link. Opening it sends all of it to {host}."
    return Impact(Effect.CHANGES, warning=phrase("own_link", sentence, host=url.host))


async def _download(url: httpx2.URL, private_hosts: Sequence[str]) -> tuple[httpx2.URL, Fetched]:
    for _ in range(MOST_REDIRECTS + 1):
        reply = await _request(url, await addresses.resolve(url, private_hosts))
        if reply.status in (301, 302, 303, 307, 308) and "location" in reply.headers:
            url = addresses.parse_url(reply.headers["location"], url)
        elif reply.status >= 300:
            raise ToolError(f"{url.host} did not give the page (HTTP {reply.status}).")
        else:
            return url, reply
    raise ToolError(f"The page redirects more than {MOST_REDIRECTS} times.")


async def _request(url: httpx2.URL, checked: list[str]) -> Fetched:
    if len(checked) > 1:
        with contextlib.suppress(PassingToolError):
            return await _request(url, checked[:1])
    return await fetch(url.host, max_bytes=MAX_PDF_BYTES, **addresses.pinned(url, checked[-1]))


def _is_pdf(reply: Fetched) -> bool:
    """Servers call a PDF anything, and call their error pages PDFs."""
    is_declared = "pdf" in reply.headers.get("content-type", "").lower()
    return bool(kinds.PDF.match(reply.body) or (is_declared and b"%PDF-" in reply.body[:1024]))


def _read_pdf(settings: Settings, data: bytes) -> Document:
    try:
        return Shelf(settings, settings.current_workspace().resolve()).read_download(data)
    except Unreadable as error:
        raise ToolError(f"The PDF {error}") from None


def _extract(reply: Fetched, url: str) -> tuple[str, Document]:
    """The page's title, and its text with any doubt about its encoding."""
    from w3lib import encoding

    declared = reply.headers.get("content-type", "text/html")
    kind = declared.partition(";")[0].strip().lower()
    if not PLAIN_TEXT.match(kind):
        raise ToolError(f"The page is not text, but {shorten(kind, 60)}.")
    in_header = encoding.http_content_type_encoding(declared)
    if in_header or encoding.html_body_declared_encoding(reply.body):
        text, note = encoding.html_to_unicode(declared, reply.body)[1], ""
    else:
        found = examine(reply.body)
        text, note = found.text, found.note
    title, text = read_article(storable(text), url) if "html" in kind else ("", text)
    return title, Document(text, "html" if "html" in kind else "text", note=note)
