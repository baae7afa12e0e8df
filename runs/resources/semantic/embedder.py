"""The project's embedding model, loaded at first use."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from langchain_core.embeddings import Embeddings
from langgraph.store.base import ensure_embeddings
from numpy.typing import NDArray

from stepwell.errors import ModelError, SettingsError
from stepwell.runs.catalog import GraphConfig
from stepwell.runs.resources.sections import IndexSection

Vectors = NDArray[np.float32]
STORED_TYPE = "<f4"
TEXTS_A_CALL = 64
TIMEOUT_SECONDS = 120


class _Function(Embeddings):
    """A function over texts. It may be async, or give an awaitable without saying so."""

    def __init__(self, function: Callable[[list[str]], Any]) -> None:
        self._function = function

    def embed_documents(self, texts: list[str]) -> Any:
        return self._function(texts)

    def embed_query(self, text: str) -> Any:
        return self.embed_documents([text])[0]

    async def aembed_documents(self, texts: list[str]) -> Any:
        result = await asyncio.to_thread(self._function, texts)
        return await result if inspect.isawaitable(result) else result

    async def aembed_query(self, text: str) -> Any:
        return (await self.aembed_documents([text]))[0]


def _as_embeddings(found: Any) -> Embeddings:
    if isinstance(found, type) or (inspect.isfunction(found) and not _takes_texts(found)):
        found = found()
    if isinstance(found, Embeddings):
        return found
    if not callable(found):
        raise TypeError("it is neither an `Embeddings` nor a function over a list of texts.")
    return _Function(found)


def _takes_texts(function: Callable[..., object]) -> bool:
    return bool(inspect.signature(function).parameters)


def _is_code(embed: str, config: GraphConfig) -> bool:
    """`openai:x` names a provider, although a module is called that. The project's own win."""
    where, _, name = embed.rpartition(":")
    if where.endswith(".py"):
        if not (config.folder / where).is_file():
            raise SettingsError(f'"store.index.embed" names {where}, and there is no such file.')
        return True
    if not all(map(str.isidentifier, [name, *where.split(".")])):
        return False
    files = (f"{where}.py", f"{where}/__init__.py")
    return "." in where or any((root / f).is_file() for root in config.import_paths for f in files)


class Embedder:
    def __init__(
        self, section: IndexSection, config: GraphConfig, redact: Callable[[str], str]
    ) -> None:
        self._name, self._dims = section.embed, section.dims
        self._redact = redact
        self._model: Embeddings | None = None
        self._loading = asyncio.Lock()
        self._load: Callable[[], Embeddings] = self._load_from_provider
        if _is_code(section.embed, config):
            self._load = partial(config.load, section.embed, "The store's embedder", _as_embeddings)

    def _load_from_provider(self) -> Embeddings:
        try:
            return ensure_embeddings(self._name)
        except Exception as error:
            raise SettingsError(
                f"The store's embedder ({self._name}) did not load ({self._cause(error)}):"
                ' install its package and set its key, or change "store.index.embed".'
            ) from None

    def _cause(self, error: Exception) -> str:
        return " ".join(self._redact(f"{type(error).__name__}: {error}").split())[:500].rstrip(".")

    async def _loaded(self) -> Embeddings:
        async with self._loading:
            if self._model is None:
                self._model = await asyncio.to_thread(self._load)
            return self._model

    async def documents(self, texts: Sequence[str]) -> Vectors:
        """A vector of length 1 for each text."""
        model, vectors = await self._loaded(), np.empty((len(texts), self._dims), STORED_TYPE)
        for start in range(0, len(texts), TEXTS_A_CALL):
            some = list(texts[start : start + TEXTS_A_CALL])
            given = await self._call(model.aembed_documents(some))
            vectors[start : start + len(some)] = self._unit(given, len(some))
        return vectors

    async def query(self, text: str) -> Vectors:
        model = await self._loaded()
        return self._unit([await self._call(model.aembed_query(text))], 1).ravel()

    async def _call(self, call: Awaitable[object]) -> object:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                return await call
        except Exception as error:
            cause = self._cause(error)
            raise ModelError(f"The store's embedder ({self._name}) failed ({cause}).") from None

    def _unit(self, given: object, count: int) -> Vectors:
        try:
            vectors = np.array(given, np.float64)
        except (TypeError, ValueError):
            vectors = np.empty(0)
        if vectors.ndim != 2 or len(vectors) != count or not np.isfinite(vectors).all():
            raise ModelError(
                f"The store's embedder ({self._name}) must give one list of numbers for each text."
            )
        if vectors.shape[1] != self._dims:
            raise SettingsError(
                f"The store's embedder ({self._name}) gives {vectors.shape[1]} dimensions, not"
                f' {self._dims}: correct "store.index.dims".'
            )
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        unit: Vectors = (vectors / np.where(lengths, lengths, 1)).astype(STORED_TYPE)
        return unit
