"""Which addresses `read_page` may open."""

import asyncio
import re
import socket
import string
from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import quote, unquote

import httpx2
from langchain_core.messages import BaseMessage

from stepwell.errors import PassingToolError, ToolError
from stepwell.tools.provenance import was_given

Address = IPv4Address | IPv6Address
AddressRule = Callable[[Address], bool]

MAX_URL_CHARS = 4_000
GLOBAL_UNICAST = ip_network("2000::/3")
NAT64 = ip_network("64:ff9b::/96")
# Older Pythons count the first as global, and Azure serves each machine's secrets on the second.
INTERNAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))
# Only closing punctuation may follow, so that example.co is not found in example.com.
URL_END = r"/?(?=#|[.,;:!?)*'\]]*(?:[^!-~]|[\"<>`\\|]|\]\(|$))"


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return is_public(inner)
        return address in GLOBAL_UNICAST and address.is_global
    is_internal = any(address in network for network in INTERNAL)
    return address.is_global and not address.is_multicast and not is_internal


def parse_url(written: str, base: httpx2.URL | None = None) -> httpx2.URL:
    try:
        url = base.join(written) if base else httpx2.URL(_with_scheme(written))
    except (httpx2.InvalidURL, ValueError):
        raise ToolError("That is not a valid URL.") from None
    if url.scheme not in ("http", "https") or not url.raw_host or url.userinfo:
        raise ToolError("Only http and https URLs without a password can be opened.")
    if not 0 <= (url.port or 0) < 2**16:
        raise ToolError("That is not a valid URL.")
    return url


async def resolve(url: httpx2.URL, is_allowed: AddressRule) -> list[str]:
    """The host's first address of each family, IPv4 first, if all that it has are allowed."""
    host = url.raw_host.decode()
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise PassingToolError(f"The host {host} was not found.") from None
    addresses = [ip_address(entry[4][0]) for entry in found]
    if not all(map(is_allowed, addresses)):
        raise ToolError(f"{host} is a private or local address, so it cannot be opened.")
    firsts = {address.version: str(address) for address in reversed(addresses)}
    return [firsts[version] for version in sorted(firsts)]


def refuse_unless_given(written: str, messages: Sequence[BaseMessage]) -> None:
    """A URL that the model composed could carry the conversation's secrets to any server."""
    url = parse_url(written)
    spellings = {_with_scheme(written), str(url)}
    if quote(readable := unquote(str(url)), safe=string.punctuation) == str(url):
        spellings.add(readable)
    pattern = "|".join(map(_pattern, spellings))
    if not was_given(
        messages,
        "read_page",
        in_question=re.compile(rf"(?a)(?:://|(?<![\w.@/-]))(?:{pattern}){URL_END}").search,
        in_result=re.compile(rf"://(?:{pattern}){URL_END}").search,
        in_arguments=re.compile(rf"://(?:{pattern})").search,
    ):
        raise ToolError("Only a URL that the user gave or a tool returned can be opened.")


def _with_scheme(written: str) -> str:
    written = written.strip()
    return written if "://" in written else f"https://{written}"


def _pattern(url: str) -> str:
    rest = url.partition("://")[2].partition("#")[0].removesuffix("/")
    host, slash, path = rest.partition("/") if "/" in rest else rest.partition("?")
    return f"(?i:{re.escape(host)}){re.escape(slash + path)}"
