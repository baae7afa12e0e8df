"""The `webhooks` section of a `langgraph.json`."""

import os
import re
from typing import Annotated

from pydantic import ConfigDict, Field

from stepwell.errors import SettingsError
from stepwell.runs.catalog import GraphConfig
from stepwell.runs.resources.sections import Section

_TEMPLATE = re.compile(r"\$\{\{\s*env\.(\w+)\s*\}\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_OWN_HEADERS = ("host", "connection", "content-length", "transfer-encoding")


class _Guarding(Section):
    # A misspelt key would leave a restriction out.
    model_config = ConfigDict(extra="forbid")


class UrlRules(_Guarding):
    require_https: bool = True
    allowed_domains: list[str] = Field(default=[])
    allowed_ports: list[Annotated[int, Field(gt=0, lt=2**16)]] = Field(default=[])
    max_url_length: Annotated[int, Field(gt=0)] = 4096
    # These two can only take away from STEPWELL_PRIVATE_HOSTS.
    disable_loopback: bool | None = None
    disable_private_ips: bool | None = None


class WebhookSection(_Guarding):
    url: UrlRules | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    env_prefix: str = "LG_WEBHOOK_"
    allowed_fields: list[str] = Field(default=[])

    @property
    def rules(self) -> UrlRules:
        return self.url or UrlRules(require_https=False)

    def filled_headers(self) -> dict[str, str]:
        """The headers with their variables put in. No error shows a value."""
        return {name: self._fill(name, text) for name, text in self.headers.items()}

    def _fill(self, name: str, text: str) -> str:
        place = f'In the config, "webhooks.headers.{name}"'
        if not _HEADER_NAME.fullmatch(name) or name.lower() in _OWN_HEADERS:
            raise SettingsError(f"{place} is not a header that can be set.")
        if "${{" in _TEMPLATE.sub("", text):
            raise SettingsError(place + " has a template that is not ${{ env.NAME }}.")
        for variable in _TEMPLATE.findall(text):
            if not variable.startswith(self.env_prefix):
                raise SettingsError(f"{place} may only use variables named {self.env_prefix}….")
            if not os.environ.get(variable):
                raise SettingsError(f"{place} needs the variable {variable}, which is not set.")
        value = _TEMPLATE.sub(lambda found: os.environ[found[1]], text).strip()
        if not (value.isascii() and value.isprintable()):
            raise SettingsError(f"{place} must be one line of ASCII text.")
        return value

    def warnings(self) -> list[str]:
        found = []
        if False in (self.rules.disable_loopback, self.rules.disable_private_ips):
            found.append("Webhooks reach a private host only if STEPWELL_PRIVATE_HOSTS lists it.")
        if self.headers and not self.rules.allowed_domains:
            found.append(
                "The webhooks' headers go to any host that a caller names:"
                ' limit that with "webhooks.url.allowed_domains".'
            )
        return found


class _WithWebhooks(Section):
    webhooks: WebhookSection | None = None


def read_section(config: GraphConfig | None) -> WebhookSection:
    return (config and _WithWebhooks.read(config).webhooks) or WebhookSection()
