"""Which model the settings name, and what a request to it may look like."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from stepwell.errors import SettingsError
from stepwell.model.quirks import Quirks, quirks_of
from stepwell.settings import DEEPSEEK_URL, Settings
from stepwell.state import Usage

DEFAULT_MODEL = "deepseek-flash"
LARGEST_WINDOW = 256_000


@dataclass(frozen=True)
class Profile:
    style: Literal["native", "plan"]
    json_mode: Literal["object", "schema"] | None
    """How a plan is enforced. None for another package's model, whose options are unknown."""
    context_tokens: int
    """The setting, or what is assumed until the server says otherwise."""
    output_tokens: int | None
    timeout_seconds: float
    is_small: bool = False
    """Whether it gets the examples and nudges that a small model needs. They are made for plans."""
    is_style_set: bool = False
    is_window_set: bool = False
    is_window_known: bool = False
    """Its server need not be asked, and refuses what does not fit."""
    is_self_hosted: bool = False
    cache_discount: int = 10
    """How many cached tokens cost as much as one that is read afresh."""
    quirks: Quirks = field(default_factory=Quirks, compare=False)

    @property
    def is_plan(self) -> bool:
        return self.style == "plan" or (self.quirks.known.lacks_tools and not self.is_style_set)

    @property
    def window_tokens(self) -> int:
        most = self.context_tokens if self.is_window_set else LARGEST_WINDOW
        return min(self.quirks.known.window_tokens or self.context_tokens, most)

    def cost_of(self, usage: Usage) -> int:
        """The tokens that count against the limit."""
        cached = min(usage["cached_tokens"], usage["input_tokens"])
        fresh = usage["input_tokens"] - cached
        return fresh + cached // self.cache_discount + usage["output_tokens"]


def reply_limit(wanted: int | None, window: int | None) -> int | None:
    """The longest reply, in a window that may have proved smaller than was assumed."""
    return window // 4 if wanted and window and wanted > window // 2 else wanted


def profile_for(settings: Settings, *, is_own_model: bool = False) -> Profile:
    """This reads a file."""
    profile = replace(
        _provider_profile(settings, is_own_model=is_own_model),
        is_style_set=settings.call_style is not None,
        is_window_set=settings.context_tokens is not None,
    )
    is_embedded = settings.provider == "embedded" and not is_own_model
    if is_embedded:
        profile = replace(profile, is_window_known=True)
    elif not is_own_model:
        url = settings.model_url or ""
        identity = (settings.model_provider, url, settings.model, settings.model_options)
        profile = replace(
            profile,
            is_window_known=_is_at_deepseek(settings),
            is_self_hosted=url.startswith("http:"),
            quirks=quirks_of(settings.home, repr(identity)),
        )
    is_small = is_embedded if settings.small_model is None else settings.small_model
    if is_small and settings.call_style != "native":
        return replace(profile, style="plan", is_small=True)
    return profile


def _provider_profile(settings: Settings, *, is_own_model: bool) -> Profile:
    style, timeout = settings.call_style, settings.model_timeout_seconds
    context, output = settings.context_tokens, settings.max_output_tokens
    if is_own_model or settings.provider == "package":
        # Ollama's package sets the window, and memory is set aside for all of it.
        usual = 16_384 if settings.model_provider == "ollama" and not is_own_model else 64_000
        return Profile(style or "native", None, context or usual, output, timeout or 300)
    if settings.provider == "embedded":
        return Profile(style or "plan", "schema", context or 8192, output or 1024, timeout or 900)
    if context and not output:
        output = min(context // 4, 8192)
    if _is_deepseek(settings):
        output = output or (32_768 if settings.thinking else 8192)
        timeout = timeout or (600 if settings.thinking else 180)
        context = context or LARGEST_WINDOW
        return Profile(style or "native", "object", context, output, timeout, cache_discount=30)
    return Profile(style or "native", "schema", context or 64_000, output, timeout or 300)


def build_model(settings: Settings) -> BaseChatModel:
    """The configured model. This blocks, for minutes if the embedded one must be downloaded."""
    profile = profile_for(settings)
    if settings.provider == "package":
        from stepwell.model.client.packages import build_from_package

        return build_from_package(settings, profile)
    url, key, name = _endpoint(settings)
    is_deepseek = _is_deepseek(settings)
    is_greedy = not is_deepseek and (profile.style == "plan" or settings.provider == "embedded")

    from stepwell.model.client.adapter import ChatModel

    return ChatModel(
        base_url=url,
        # Left out, the key would be read from OPENAI_API_KEY and sent to this other server.
        api_key=SecretStr(key or "none"),
        model=name,
        max_tokens=profile.output_tokens,
        temperature=0 if is_greedy else None,
        streaming=True,
        timeout_seconds=profile.timeout_seconds,
        quirks=profile.quirks,
        options=settings.model_options,
        is_deepseek=is_deepseek,
        thinks=settings.thinking,
    )


def _is_deepseek(settings: Settings) -> bool:
    """Its own API, or a gateway to it. Others name its open models `owner/name` or `name:tag`."""
    is_its_name = re.fullmatch(r"deepseek[^/:]*", settings.model or DEFAULT_MODEL, re.I)
    return settings.provider in ("deepseek", "server") and bool(is_its_name)


def _is_at_deepseek(settings: Settings) -> bool:
    url = settings.model_url or DEEPSEEK_URL
    return not settings.model_provider and urlsplit(url)[:2] == urlsplit(DEEPSEEK_URL)[:2]


def _endpoint(settings: Settings) -> tuple[str, str | None, str]:
    if settings.provider == "embedded":
        from stepwell.local import start_engine

        engine = start_engine(settings)
        return engine.url, engine.key, engine.name
    url, key = settings.model_url or DEEPSEEK_URL, settings.model_key
    if _is_at_deepseek(settings):
        key = (settings.model_url and key) or settings.deepseek_api_key
        if not key:
            raise SettingsError(
                f"The model {settings.model or DEFAULT_MODEL} needs DEEPSEEK_API_KEY; set it, or"
                " set STEPWELL_MODEL_URL, or unset STEPWELL_MODEL to use the embedded model."
            )
    return url, key.get_secret_value() if key else None, settings.model or DEFAULT_MODEL
