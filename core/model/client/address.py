"""Where a server's routes are, whichever form of its URL was copied into the settings."""

import re
from dataclasses import dataclass
from urllib.parse import SplitResult, quote, urlsplit

_AZURE_HOST = re.compile(r"\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$")
_DEPLOYMENT = re.compile(r"/openai/deployments/[^/]+$")
_AZURE_VERSION = "api-version=2024-10-21"


@dataclass(frozen=True)
class Address:
    base: SplitResult
    is_azure: bool
    is_responses_route: bool

    def url(self, route: str) -> str:
        return self.base._replace(path=self.base.path + route).geturl()

    def root_url(self, route: str) -> str:
        """For a route of the server's own, which stands beside `/v1`."""
        return self.base._replace(path=self.base.path.removesuffix("/v1") + route).geturl()

    @property
    def responses_base(self) -> SplitResult:
        """Azure has no Responses route below a deployment."""
        if not _DEPLOYMENT.search(self.base.path):
            return self.base
        return self.base._replace(path=_DEPLOYMENT.sub("/openai/v1", self.base.path), query="")


def read_address(url: str, model: str) -> Address:
    parts = urlsplit(url)
    given, query = parts.path.rstrip("/"), parts.query
    path = given.removesuffix("/chat/completions").removesuffix("/responses")
    is_responses_route = given.endswith("/responses")
    is_versioned = "api-version=" in query
    is_azure = is_versioned or bool(_AZURE_HOST.search(parts.hostname or ""))
    if is_azure and path in ("", "/openai") and not is_responses_route:
        path = f"/openai/deployments/{quote(model, safe='')}" if is_versioned else "/openai/v1"
    elif _DEPLOYMENT.search(path) and not is_versioned:
        is_azure, query = True, "&".join(filter(None, [query, _AZURE_VERSION]))
    return Address(
        parts._replace(path=path, query=query, fragment=""), is_azure, is_responses_route
    )
