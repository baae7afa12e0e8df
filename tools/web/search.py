"""`web_search`: Google through SerpApi, or else DeepSeek's search, or else Wikipedia."""

import html
import re
from urllib.parse import quote

from pydantic import Field

from stepwell.errors import ToolError
from stepwell.scope import current_call
from stepwell.settings import DEEPSEEK_URL, Settings
from stepwell.tools.contract import Conduct, Hints, Result, Tool
from stepwell.tools.language import language_of
from stepwell.tools.links import opening_a_link_in
from stepwell.tools.shapes import Arguments, without
from stepwell.tools.web import EXAMPLES
from stepwell.tools.web.digest import MOST_PAGES, digest_google, with_pages
from stepwell.tools.web.http import fetch
from stepwell.tools.web.serpapi import ask_serpapi

DEEPSEEK_QUERY_CHARS = 128
WIKIPEDIA_QUERY_CHARS = 300
SIGNPOST_BYTES = 900
"""A turn that reads pages searches in order to find more, and needs fewer snippets."""
WIKIPEDIA_LIMIT = "Wikipedia allows 10 requests a minute, or 200 once STEPWELL_CONTACT is set."

HINTS = Hints(
    EXAMPLES,
    is_general=True,
    view=without("engine", "cite"),
    for_call=opening_a_link_in("query"),
)


class Search(Arguments):
    query: str = Field(min_length=1, max_length=2_000)


def make_tool(settings: Settings, *, deepseek_url: str = DEEPSEEK_URL) -> Tool:
    """`deepseek_url` is no setting, because the key may go to no address but DeepSeek's."""

    async def web_search(query: str) -> Result:
        chars = settings.tool_result_chars
        if "read_page" in current_call.get().used:
            chars = min(chars, SIGNPOST_BYTES)
        if settings.serpapi_api_key:
            return digest_google(await ask_serpapi(settings, engine="google", q=query), chars)
        result = {"engine": "Wikipedia", "note": "It has no news or live prices."}
        if settings.deepseek_api_key:
            try:
                key = settings.deepseek_api_key.get_secret_value()
                pages = await _ask_deepseek(deepseek_url, key, query)
                return with_pages({"engine": "DeepSeek"}, pages, chars)
            except ToolError as error:
                result["note"] = f"{error} Wikipedia was used instead. {result['note']}"
        return with_pages(result, await _ask_wikipedia(settings, query), chars)

    is_whole_web = settings.serpapi_api_key or settings.deepseek_api_key
    scope = "the web for facts, news and prices" if is_whole_web else "Wikipedia for facts"
    return Tool(
        name="web_search",
        description=f"Search {scope}.",
        args_schema=Search,
        coroutine=web_search,
        hints=HINTS,
        conduct=Conduct(is_independent=True),
    )


async def _ask_deepseek(url: str, key: str, query: str) -> list[dict[str, object]]:
    reply = await fetch(
        "DeepSeek's search",
        f"{url}/v1/tools/search",
        method="POST",
        json={"query": query[:DEEPSEEK_QUERY_CHARS], "count": MOST_PAGES},
        headers={"Authorization": f"Bearer {key}"},
    )
    if reply.status != 200:
        causes = {401: "the key was refused", 402: "the balance is used up"}
        raise ToolError(f"DeepSeek's search failed: {causes.get(reply.status, reply.status)}.")
    pages = reply.json().get("results") or ()
    return [page | {"snippet": page.get("summary") or page.get("snippet")} for page in pages]


async def _ask_wikipedia(settings: Settings, query: str) -> list[dict[str, object]]:
    site = settings.wikipedia_url or f"https://{language_of(query)}.wikipedia.org"
    params = {"action": "query", "list": "search", "format": "json", "srlimit": MOST_PAGES}
    # Wikipedia reads a question mark as a wildcard.
    words = re.sub("[?？]", " ", query).strip()[:WIKIPEDIA_QUERY_CHARS]
    try:
        reply = await fetch("Wikipedia", f"{site}/w/api.php", params=params | {"srsearch": words})
    except ToolError as error:
        if settings.contact or "HTTP 429" not in str(error):
            raise
        # Not a passing fault: a retry within seconds would only use up more of the limit.
        raise ToolError(f"{error} {WIKIPEDIA_LIMIT}") from None
    body = reply.json()
    if reply.status != 200 or "error" in body:
        raise ToolError(f"Wikipedia refused the search: {body.get('error', reply.status)}"[:300])
    return [
        {
            "title": hit["title"],
            "url": f"{site}/wiki/{_escaped(hit['title'])}",
            "snippet": html.unescape(re.sub("<[^<>]*>", "", hit.get("snippet", ""))),
        }
        for hit in body.get("query", {}).get("search", ())
    ]


def _escaped(title: str) -> str:
    # Chinese stays as it is: escaped, it would cost a model nine tokens a character.
    return re.sub(r"[ -~]+", lambda run: quote(run[0].replace(" ", "_"), safe="/:,"), title)
