"""`read_page`: the readable text of a web page or a PDF."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from functools import partial

import httpx2
from langchain_core.messages import BaseMessage
from pydantic import Field, NonNegativeInt

from stepwell.errors import PassingToolError, ToolError, phrase
from stepwell.settings import Settings
from stepwell.text import examine, storable
from stepwell.tools.contract import Args, Conduct, Effect, Hints, Impact, Result, Tool
from stepwell.tools.shapes import Arguments, one_call, page_of, shorten
from stepwell.tools.web import addresses
from stepwell.tools.web.article import read_article
from stepwell.tools.web.http import MAX_BYTES, Fetched, fetch
from stepwell.tools.web.provenance import Origin, origin_of
from stepwell.tools.workspace.child import in_thread
from stepwell.tools.workspace.documents import kinds
from stepwell.tools.workspace.documents.document import Unreadable
from stepwell.tools.workspace.documents.pages import page_of_document
from stepwell.tools.workspace.documents.shelf import Shelf

MOST_REDIRECTS = 10
MAX_PDF_BYTES = 30 * 2**20
PLAIN_TEXT = re.compile(r"text/|application/(.+\+)?(json|xml)")

_example = partial(one_call, "read_page", rank=30)
EXAMPLES = [
    _example("What does https://example.org/faq say?", "faq", url="https://example.org/faq"),
    _example("http://a.example/t 上写了什么？", "网页", url="http://a.example/t"),
]


class Visit(Arguments):
    url: str = Field(max_length=addresses.MAX_URL_CHARS)
    offset: NonNegativeInt = 0


def make_tool(settings: Settings) -> Tool:
    async def read_page(url: str, offset: int = 0) -> Result:
        final_url, reply = await _download(addresses.parse_url(url), settings.private_hosts)
        if _is_pdf(reply):
            return await in_thread(_read_pdf, settings, reply.body, final_url, offset)
        if len(reply.body) > MAX_BYTES:
            raise ToolError(f"{final_url.host} sent more than the limit of {MAX_BYTES:,} bytes.")
        title, text, note = await asyncio.to_thread(_extract, reply, str(final_url))
        source = {"title": shorten(title, 150) or final_url.host, "url": str(final_url)}
        facts: Result = {"sources": [source]} | ({"note": note} if note else {})
        return page_of(text, offset, facts, settings.tool_result_chars)

    return Tool(
        name="read_page",
        description="Read a web page that the user or a search gave.",
        args_schema=Visit,
        coroutine=read_page,
        hints=Hints(EXAMPLES),
        # A site gets nothing but a URL that was vetted, so it has none of the model's text to echo.
        conduct=Conduct(main_field="content", vet=_vet, is_independent=True),
    )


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


def _read_pdf(settings: Settings, data: bytes, url: httpx2.URL, offset: int) -> Result:
    try:
        document = Shelf(settings, settings.current_workspace().resolve()).read_download(data)
    except Unreadable as error:
        raise ToolError(f"The PDF {error}") from None
    title = shorten(url.path.rpartition("/")[2], 150) or url.host
    facts = {"sources": [{"title": title, "url": str(url)}]}
    return page_of_document(document, offset, facts, settings.tool_result_chars)


def _extract(reply: Fetched, url: str) -> tuple[str, str, str]:
    """The page's title, its text, and any doubt about its encoding."""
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
    return title, text, note
