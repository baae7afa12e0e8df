"""Which web pages may call the server."""

from stepwell.api.hosting.own_app import OwnApp
from stepwell.api.hosting.section import HttpSection
from stepwell.api.http.guard import allowed_origins
from stepwell.runs.records import Json
from stepwell.settings import Settings

STUDIO_ORIGIN = "https://smith.langchain.com"
_READ_BY_CLIENTS = ["Location", "Content-Location", "X-Pagination-Next", "Retry-After"]


def cors_rules(settings: Settings, section: HttpSection, own_app: OwnApp | None) -> list[Json]:
    """The operator's origins, then the project's. Studio's, unless the config lists its own."""
    usual = {
        "allow_origins": allowed_origins(settings) | (set() if section.cors else {STUDIO_ORIGIN}),
        "allow_methods": ["*"],
        "allow_headers": ["*"],
        "allow_credentials": True,
        "allow_private_network": True,
    }
    rules: list[Json] = [usual, *(own_app.cors() if own_app else ())]
    if section.cors:
        rules.insert(1, section.cors.model_dump())
    return [
        rule | {"expose_headers": [*rule.get("expose_headers", ()), *_READ_BY_CLIENTS]}
        for rule in rules
    ]
