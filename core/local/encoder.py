"""Asks the engine's second model, the encoder, for vectors that say what texts mean."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import httpx2
import numpy as np
from numpy.typing import NDArray

from stepwell.local.cache import cache_folder
from stepwell.local.engine import start_engine
from stepwell.settings import Settings
from stepwell.turns import new_id


@dataclass(frozen=True)
class TextEncoder:
    """Its methods block."""

    client: httpx2.Client
    folder: Path

    def encode(self, texts: Sequence[str]) -> NDArray[np.float64] | None:
        """None if the engine fails, since examples can be chosen by their words alone."""
        try:
            reply = self.client.post("/embeddings", json={"input": texts}).raise_for_status()
        except httpx2.HTTPError:
            return None
        return np.array([each["embedding"] for each in reply.json()["data"]])

    def encode_once(self, texts: Sequence[str]) -> NDArray[np.float64] | None:
        """Keeps the vectors on disk, so it is not for a user's words."""
        file, known = self.folder / "meanings.npz", {}
        with contextlib.suppress(OSError, ValueError, EOFError, BadZipFile), np.load(file) as kept:
            known = dict(zip(kept["texts"].tolist(), kept["vectors"], strict=True))
        if new := [text for text in texts if text not in known]:
            if (vectors := self.encode(new)) is None:
                return None
            known |= zip(new, vectors, strict=True)
            with contextlib.suppress(OSError):
                draft = self.folder / f"{new_id()}.npz"
                np.savez(draft, texts=list(known), vectors=list(known.values()))
                draft.replace(file)
        return np.array([known[text] for text in texts])


def find_encoder(settings: Settings) -> TextEncoder | None:
    engine, folder = start_engine(settings), cache_folder(settings)
    if (url := engine.encoder_url) is None:
        return None
    headers = {"Authorization": f"Bearer {engine.key}", "Connection": "close"}
    client = httpx2.Client(base_url=url, headers=headers, timeout=120, trust_env=False)
    return TextEncoder(client, folder)
