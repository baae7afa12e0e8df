"""Asking a server how large its model's context window is."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

from stepwell.model.client.address import Address
from stepwell.model.client.transport import look_up

# A size that the model was trained for, such as `n_ctx_train`, is not what the server gives it.
_NAMES = ("max_model_len", "context_length", "context_window", "max_context_length", "n_ctx")


class StatedWindow(NamedTuple):
    tokens: int | None
    truncates: bool = False


async def ask_for_window(address: Address, headers: Mapping[str, str], model: str) -> StatedWindow:
    """From the list of models, llama.cpp's properties, or Ollama's list of loaded models."""
    if address.base.scheme == "https" or not address.base.path.endswith("/v1"):
        listed = await look_up(address.url("/models"), headers)
        return StatedWindow(_size(_entry(listed, "data", model)))
    urls = (address.url("/models"), address.root_url("/props"), address.root_url("/api/ps"))
    listed, properties, loaded = await asyncio.gather(*(look_up(url, headers) for url in urls))
    if tokens := _size(_entry(loaded, "models", model)):
        return StatedWindow(tokens, truncates=True)
    given = _size(_field(properties, "default_generation_settings"))
    return StatedWindow(given or _size(_entry(listed, "data", model)))


def _entry(listing: object, key: str, model: str) -> object:
    entries = _field(listing, key)
    names = (model.lower(), f"{model}:latest".lower())
    for entry in entries if isinstance(entries, list) else ():
        if any(str(_field(entry, label)).lower() in names for label in ("id", "name", "model")):
            return entry
    return None


def _size(entry: object) -> int | None:
    sizes = (_field(part, name) for part in (entry, _field(entry, "meta")) for name in _NAMES)
    return next((size for size in sizes if isinstance(size, int) and size >= 512), None)


def _field(value: object, name: str) -> object:
    return value.get(name) if isinstance(value, dict) else None
