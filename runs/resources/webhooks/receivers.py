"""Which URLs a webhook may have, and one try at sending to such a URL."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import ip_address
from typing import NamedTuple

import httpx2

from stepwell import __version__
from stepwell.errors import PassingToolError, ToolError
from stepwell.hosts import host_entry
from stepwell.runs.errors import Invalid
from stepwell.runs.resources.webhooks.section import UrlRules
from stepwell.tools.web import addresses
from stepwell.tools.web.http import certificates

TIMEOUT_SECONDS = 30


class Miss(NamedTuple):
    """Why a try failed, in words that hold nothing of the URL's path or the headers."""

    cause: str
    may_pass: bool
    wait_seconds: float = 0


async def check_url(written: str, rules: UrlRules, private_hosts: Collection[str]) -> None:
    try:
        await _locate(written, rules, private_hosts)
    except ToolError as error:
        raise Invalid(f"`webhook` is refused. {error}") from None


async def _locate(
    written: str, rules: UrlRules, private_hosts: Collection[str]
) -> tuple[httpx2.URL, list[str]]:
    if len(written) > rules.max_url_length:
        raise ToolError(f"It is longer than {rules.max_url_length} characters.")
    if not written.lower().startswith(("http://", "https://")):
        raise ToolError("Write it in full, starting with https:// or http://.")
    url = addresses.parse_url(written)
    host = host_entry(url.raw_host.decode())
    if rules.require_https and url.scheme != "https":
        raise ToolError("The config allows only https.")
    if rules.allowed_ports and addresses.port_of(url) not in rules.allowed_ports:
        raise ToolError("Its port is not among the config's allowed_ports.")
    domains = [host_entry(domain) for domain in rules.allowed_domains if ":" not in domain]
    names = (host, host_entry(url.host))
    if rules.allowed_domains and not any(fnmatchcase(n, d) for n in names for d in domains):
        raise ToolError(f"{host} is not among the config's allowed_domains.")
    found = await addresses.resolve(url, private_hosts)
    for address in map(ip_address, found):
        is_disabled = rules.disable_loopback if address.is_loopback else rules.disable_private_ips
        if is_disabled and not addresses.is_public(address):
            raise ToolError(f"{host} has a kind of address that the config disables.")
    return url, found


async def post(
    written: str,
    body: bytes,
    headers: Mapping[str, str],
    rules: UrlRules,
    private_hosts: Collection[str],
) -> Miss | None:
    """Check the URL anew and send the body. None means that the receiver took it."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            url, found = await _locate(written, rules, private_hosts)
            for address in found[:-1]:
                with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                    return await _post_to(url, address, body, headers)
            return await _post_to(url, found[-1], body, headers)
    except ToolError as error:
        return Miss(str(error), isinstance(error, PassingToolError))
    except (httpx2.HTTPError, TimeoutError) as error:
        return Miss(type(error).__name__, True)


async def _post_to(
    url: httpx2.URL, address: str, body: bytes, headers: Mapping[str, str]
) -> Miss | None:
    sent = httpx2.Headers(
        {"Content-Type": "application/json", "User-Agent": f"Stepwell/{__version__}"}
    )
    sent.update(headers)
    timeout = httpx2.Timeout(None, connect=TIMEOUT_SECONDS / 3)
    # A client of its own: in a shared pool, slow receivers would take others' connections.
    async with (
        httpx2.AsyncClient(verify=certificates(), timeout=timeout, headers=sent) as client,
        client.stream("POST", content=body, **addresses.pinned(url, address)) as reply,
    ):
        if reply.is_success:
            return None
        may_pass = reply.is_server_error or reply.status_code in (408, 429)
        wait = reply.headers.get("retry-after", "")
        return Miss(f"HTTP {reply.status_code}", may_pass, float(wait) if wait.isdecimal() else 0)
