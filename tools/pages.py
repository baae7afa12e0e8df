"""`read_page`: the readable text of a web page."""

import asyncio
import contextlib
import re
import warnings

import httpx2
from pydantic import Field, NonNegativeInt

from stepwell.errors import PassingToolError, ToolError
from stepwell.settings import Settings
from stepwell.text import storable
from stepwell.tools import addresses
from stepwell.tools.contract import Conduct, Result, Tool
from stepwell.tools.http import Reply, fetch
from stepwell.tools.shapes import Arguments, page_of, shorten

MOST_REDIRECTS = 10
PLAIN_TEXT = re.compile(r"text/|application/(.+\+)?(json|xml)")


class Visit(Arguments):
    url: str = Field(max_length=addresses.MAX_URL_CHARS)
    offset: NonNegativeInt = 0


def make_tool(
    settings: Settings, *, is_allowed: addresses.AddressRule = addresses.is_public
) -> Tool:
    async def read_page(url: str, offset: int = 0) -> Result:
        final_url, reply = await _download(addresses.parse_url(url), is_allowed)
        title, text = await asyncio.to_thread(_extract, reply)
        source = {"title": shorten(title, 150) or final_url.host, "url": str(final_url)}
        return page_of(text, offset, {"sources": [source]}, settings.tool_result_chars)

    return Tool(
        name="read_page",
        description="Read a web page that the user or a search gave.",
        args_schema=Visit,
        coroutine=read_page,
        conduct=Conduct(
            main_field="content",
            vet=lambda args, messages: addresses.refuse_unless_given(str(args["url"]), messages),
        ),
    )


async def _download(url: httpx2.URL, is_allowed: addresses.AddressRule) -> tuple[httpx2.URL, Reply]:
    for _ in range(MOST_REDIRECTS + 1):
        reply = await _request(url, await addresses.resolve(url, is_allowed))
        if reply.status in (301, 302, 303, 307, 308) and "location" in reply.headers:
            url = addresses.parse_url(reply.headers["location"], url)
        elif reply.status >= 300:
            raise ToolError(f"{url.host} did not give the page (HTTP {reply.status}).")
        else:
            return url, reply
    raise ToolError(f"The page redirects more than {MOST_REDIRECTS} times.")


async def _request(url: httpx2.URL, checked: list[str]) -> Reply:
    """Connect to a checked address itself: a second look-up could give another answer."""
    if len(checked) > 1:
        with contextlib.suppress(PassingToolError):
            return await _request(url, checked[:1])
    return await fetch(
        url.host,
        url.copy_with(host=checked[-1]),
        # The pool knows a connection by its address, and must not lend it to another host there.
        headers={"Host": url.netloc.decode(), "Connection": "close"},
        extensions={"sni_hostname": url.raw_host.decode()},
        follow_redirects=False,
    )


def _extract(reply: Reply) -> tuple[str, str]:
    """The page's title and its text."""
    from w3lib.encoding import html_to_unicode

    declared = reply.headers.get("content-type", "text/html")
    kind = declared.partition(";")[0].strip().lower()
    if not PLAIN_TEXT.match(kind):
        raise ToolError(f"The page is not text, but {shorten(kind, 60)}.")
    _, text = html_to_unicode(declared, reply.body)
    return _article(storable(text)) if "html" in kind else ("", text)


def _article(html: str) -> tuple[str, str]:
    warnings.filterwarnings("ignore", "SOCKS support")  # For its downloader, which is not used.
    import trafilatura

    # It refuses a fragment, but accepts a document wrapped twice.
    tree = trafilatura.load_html(f"<html>{html}</html>")
    title = "" if tree is None else tree.findtext(".//title") or ""
    content = None if tree is None else trafilatura.extract(tree, fast=True)
    if not content:
        raise ToolError("The page has no readable text. It may need JavaScript.")
    return title, content
