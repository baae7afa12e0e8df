"""Which model the settings name, and what a request to it may look like."""

from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from pydantic import SecretStr

from stepwell.errors import SettingsError
from stepwell.settings import DEEPSEEK_URL, Settings

DEFAULT_MODEL = "deepseek-flash"


@dataclass(frozen=True)
class Profile:
    style: Literal["native", "plan"]
    json_mode: Literal["object", "schema"] | None
    """How a plan is enforced. None for a user's own model object, whose options are unknown."""
    context_tokens: int
    output_tokens: int | None
    timeout_seconds: float
    is_small: bool = False
    """Whether it gets the examples and nudges that a small model needs. They are made for plans."""

    @property
    def is_held_to_schema(self) -> bool:
        return (self.style, self.json_mode) == ("plan", "schema")


def profile_for(settings: Settings, *, is_own_model: bool = False) -> Profile:
    profile = _provider_profile(settings, is_own_model=is_own_model)
    is_embedded = settings.provider == "embedded" and not is_own_model
    is_small = is_embedded if settings.small_model is None else settings.small_model
    if is_small and settings.call_style != "native":
        return replace(profile, style="plan", is_small=True)
    return profile


def _provider_profile(settings: Settings, *, is_own_model: bool) -> Profile:
    style, timeout = settings.call_style, settings.model_timeout_seconds
    context, output = settings.context_tokens, settings.max_output_tokens
    if is_own_model:
        return Profile(style or "native", None, context or 64_000, output, timeout or 300)
    if settings.provider == "embedded":
        return Profile(style or "plan", "schema", context or 8192, output or 1024, timeout or 900)
    if context and not output:
        output = min(context // 4, 8192)
    if _is_deepseek(settings):
        output = output or (32_768 if settings.thinking else 8192)
        timeout = timeout or (600 if settings.thinking else 180)
        return Profile(style or "native", "object", context or 256_000, output, timeout)
    return Profile(style or "native", "schema", context or 64_000, output, timeout or 300)


def build_model(settings: Settings) -> BaseChatModel:
    """The configured model. This blocks, for minutes if the embedded one must be downloaded."""
    url, key, name = _endpoint(settings)
    profile = profile_for(settings)
    is_deepseek = _is_deepseek(settings)
    thinking = {"type": "enabled" if settings.thinking else "disabled"}
    is_greedy = not is_deepseek and (profile.style == "plan" or settings.provider == "embedded")

    from stepwell.model.adapter import ChatModel

    return ChatModel(
        base_url=url,
        # Left out, the key would be read from OPENAI_API_KEY and sent to this other server.
        api_key=SecretStr(key or "none"),
        model=name,
        max_tokens=profile.output_tokens,
        temperature=0 if is_greedy else None,
        extra_body={"thinking": thinking} if is_deepseek else None,
        returns_reasoning=is_deepseek,
        streaming=True,
        timeout_seconds=profile.timeout_seconds,
    )


def _is_deepseek(settings: Settings) -> bool:
    name = (settings.model or DEFAULT_MODEL).lower()
    return settings.provider != "embedded" and name.startswith("deepseek")


def _endpoint(settings: Settings) -> tuple[str, str | None, str]:
    if settings.provider == "embedded":
        from stepwell.local import start_engine

        engine = start_engine(settings)
        return engine.url, engine.key, engine.name
    url, key = settings.model_url or DEEPSEEK_URL, settings.model_key
    if urlsplit(url)[:2] == urlsplit(DEEPSEEK_URL)[:2]:
        key = (settings.model_url and key) or settings.deepseek_api_key
        if not key:
            raise SettingsError(
                f"The model {settings.model or DEFAULT_MODEL} needs DEEPSEEK_API_KEY; set it, or"
                " set STEPWELL_MODEL_URL, or unset STEPWELL_MODEL to use the embedded model."
            )
    return url, key.get_secret_value() if key else None, settings.model or DEFAULT_MODEL
