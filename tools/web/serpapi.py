"""One request to SerpApi, through its blocking client."""

import asyncio
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from stepwell.errors import PassingToolError, ToolError
from stepwell.scope import current_call
from stepwell.settings import Settings
from stepwell.tools.language import google_locale
from stepwell.tools.web.http import Fetched

# A search takes seconds, and must not hold up the few threads that everything else shares.
_threads = ThreadPoolExecutor(64, "serpapi")


async def ask_serpapi(settings: Settings, **params: str) -> dict[str, Any]:
    """The reply's blocks, of which there are none when nothing was found."""
    question = current_call.get().question or params["q"]
    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(_threads, _search, settings, params, question)


def _search(settings: Settings, params: dict[str, str], question: str) -> dict[str, Any]:
    import requests
    from serpapi import SerpApiClient

    assert settings.serpapi_api_key
    logging.getLogger("urllib3.connectionpool").addFilter(_hide_key)
    key = {"api_key": settings.serpapi_api_key.get_secret_value(), "output": "json"}
    client = SerpApiClient(
        params | google_locale(question) | key, timeout=settings.tool_timeout_seconds
    )
    client.BACKEND = settings.serpapi_url
    try:
        response = client.get_response()
    except requests.RequestException as error:
        # The error's own text holds the address, and so the key.
        raise PassingToolError(f"SerpApi cannot be reached ({type(error).__name__}).") from None
    if response.status_code >= 500:
        raise PassingToolError(f"SerpApi is busy or down (HTTP {response.status_code}).")
    body = Fetched("SerpApi", response.status_code, response.headers, response.content).json()
    error_text = settings.redact(str(body.get("error") or ""))
    if response.ok and (not error_text or "any results" in error_text):
        return body
    raise ToolError(_explain(response.status_code, error_text))


def _explain(status: int, error: str) -> str:
    if re.search("run out|credit|exhausted", error, re.IGNORECASE):
        return "The SerpApi quota is used up. The user must top up the account."
    if status == 429:
        return "SerpApi's hourly quota is used up. Searching works again later."
    if status in (401, 403) or "api key" in error.lower():
        return "SerpApi refused the key. The user must check SERPAPI_API_KEY."
    return f"SerpApi refused the search (HTTP {status}): {error[:200]}"


def _hide_key(record: logging.LogRecord) -> bool:
    """urllib3 logs each address that it requests."""
    record.msg, record.args = re.sub(r"api_key=[^&\s]+", "api_key=[key]", record.getMessage()), ()
    return True
