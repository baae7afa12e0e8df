"""The entries of `STEPWELL_PRIVATE_HOSTS`, in the one spelling that they are compared in."""

import re
from ipaddress import IPv6Address

_ENTRY = re.compile(r"(?:\[(?P<address>.+)\]|(?P<name>[\w.-]+))(?::(?P<port>\d{1,5}))?")


def host_entry(host: str, port: int | None = None) -> str:
    name = f"[{IPv6Address(host)}]" if ":" in host else host.lower().removesuffix(".")
    return name if port is None else f"{name}:{port}"


def read_host_entry(written: str) -> str:
    is_bare_address = written.count(":") > 1 and "[" not in written
    entry = _ENTRY.fullmatch(f"[{written}]" if is_bare_address else written)
    port = int(entry["port"]) if entry and entry["port"] else None
    try:
        if entry and (port is None or 0 < port < 2**16):
            name = entry["name"]
            host = name.encode("idna").decode() if name else str(IPv6Address(entry["address"]))
            return host_entry(host, port)
    except ValueError:
        pass
    # A URL may hold a password.
    shown = written.rpartition("@")[2]
    raise ValueError(f"write {shown} as host or host:port, with no scheme, path, range or wildcard")
