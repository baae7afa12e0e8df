"""Which addresses a request may go to, where its URL is not the operator's own."""

import asyncio
import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

import httpx2

from stepwell.errors import PassingToolError, ToolError
from stepwell.hosts import host_entry

MAX_URL_CHARS = 4_000
GLOBAL_UNICAST = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")
# Older Pythons count the first as global, and Azure serves each machine's secrets on the second.
INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        return address in GLOBAL_UNICAST and address.is_global
    is_internal = any(address in network for network in INTERNAL)
    return address.is_global and not address.is_multicast and not is_internal


def parse_url(written: str, base: httpx2.URL | None = None) -> httpx2.URL:
    """Without its fragment, which no server sees, and which nothing has checked."""
    scheme = "" if "://" in written else "https://"
    try:
        url = base.join(written) if base else httpx2.URL(scheme + written.strip())
    except (httpx2.InvalidURL, ValueError):
        raise ToolError("That is not a valid URL.") from None
    if url.scheme not in ("http", "https") or not url.raw_host or url.userinfo:
        raise ToolError("Only http and https URLs without a password can be opened.")
    if not 0 <= (url.port or 0) < 2**16:
        raise ToolError("That is not a valid URL.")
    return url.copy_with(fragment=None)


def port_of(url: httpx2.URL) -> int:
    return {"http": 80, "https": 443}[url.scheme] if url.port is None else url.port


async def resolve(url: httpx2.URL, private_hosts: Collection[str]) -> list[str]:
    """The host's first address of each family, IPv4 first, if it is listed or wholly public."""
    host = url.raw_host.decode()
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise PassingToolError(f"The host {host} was not found.") from None
    addresses = [ip_address(entry[4][0]) for entry in found]
    port = port_of(url)
    # By name alone: anyone can point a name of their own at a listed address.
    is_listed = host_entry(host) in private_hosts or host_entry(host, port) in private_hosts
    if not (is_listed or all(map(is_public, addresses))):
        raise ToolError(
            f"{host} is a private or local address, so it cannot be opened unless"
            f" STEPWELL_PRIVATE_HOSTS lists {url.netloc.decode()}."
        )
    firsts = {address.version: str(address) for address in reversed(addresses)}
    return [firsts[version] for version in sorted(firsts)]


def pinned(url: httpx2.URL, address: str) -> dict[str, Any]:
    """A request's options for a checked address itself: a second look-up could give another."""
    return {
        "url": url.copy_with(host=address),
        # The pool knows a connection by its address, and must not lend it to another host there.
        "headers": {"Host": url.netloc.decode(), "Connection": "close"},
        "extensions": {"sni_hostname": url.raw_host.decode()},
        "follow_redirects": False,
    }
