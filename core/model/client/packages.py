"""A model that a provider's own LangChain package makes."""

from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel

from stepwell.environment import share_environment
from stepwell.errors import SettingsError
from stepwell.model.profile import Profile
from stepwell.settings import Settings


def build_from_package(settings: Settings, profile: Profile) -> BaseChatModel:
    if not settings.model:
        raise SettingsError("STEPWELL_MODEL_PROVIDER needs a model's name: set STEPWELL_MODEL.")
    share_environment()  # The package reads its own variables, such as its key.
    # Packages agree on few names, so the class is made twice: first to see which fields it has.
    given: dict[str, Any] = {"base_url": settings.model_url} if settings.model_url else {}
    if key := settings.model_key:
        given["api_key"] = key.get_secret_value()
    try:
        fields = type(_make(settings, given)).model_fields
    except SettingsError:
        return _make(settings, given | settings.model_options)  # The options may complete it.
    names = {*fields, *(field.alias for field in fields.values())}
    ours = {
        "max_retries": 0,  # Retries belong to `recovery`, which keeps them inside one deadline.
        "max_tokens": profile.output_tokens,
        "num_predict": profile.output_tokens,
        "num_ctx": profile.context_tokens,
        "stream_usage": True,
    }
    given |= {name: value for name, value in ours.items() if name in names and value is not None}
    given |= {name: value for name, value in settings.model_options.items() if name in names}
    if others := {k: v for k, v in settings.model_options.items() if k not in names}:
        place = next((name for name in ("extra_body", "model_kwargs") if name in names), None)
        if not place:
            raise SettingsError(
                f"The {settings.model_provider} package has no option {min(others)}: take it out"
                " of STEPWELL_MODEL_OPTIONS."
            )
        given[place] = others | given.get(place, {})
    return _make(settings, given)


def _make(settings: Settings, arguments: dict[str, Any]) -> BaseChatModel:
    provider = settings.model_provider
    try:
        model: BaseChatModel = init_chat_model(
            str(settings.model), model_provider=provider, **arguments
        )
    except ImportError as error:
        raise SettingsError(f"STEPWELL_MODEL_PROVIDER is {provider}. {error}") from None
    except Exception as error:  # Each package has its own errors for a missing key or option.
        cause = " ".join(str(error).partition("[type=")[0].split())
        raise SettingsError(
            f"STEPWELL_MODEL_PROVIDER={provider} makes no model: {settings.redact(cause)}"
        ) from None
    return model
