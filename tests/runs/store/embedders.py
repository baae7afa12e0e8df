"""Embedders in each form that a project may name. A text's vector follows from its digest."""

import asyncio
import os
import random
from pathlib import Path

from langchain_core.embeddings import Embeddings

DIMS = 8


def vector_of(text):
    """The variable MODEL changes the model, and the file `down` takes it away."""
    if Path("down").exists():
        raise ConnectionError("the service is down")
    if "refused" in text:
        raise ValueError("the text is too long")
    if text == "zero":
        return [0.0] * DIMS
    numbers = random.Random(os.environ.get("MODEL", "") + text)
    return [numbers.gauss(0, 3) for _ in range(int(os.environ.get("DIMS", DIMS)))]


def function(texts):
    with Path("embedded").open("a") as record:
        record.writelines(f"{text}\n" for text in texts)
    return [vector_of(text) for text in texts]


async def coroutine(texts):
    return await asyncio.to_thread(function, texts)


class Model(Embeddings):
    def embed_documents(self, texts):
        return function(texts)

    def embed_query(self, text):
        return vector_of(text)


instance = Model()


def factory():
    return Model()


def array(texts):
    import numpy as np

    return np.array(function(texts), np.float16)


def too_few(texts):
    return []


def not_numbers(texts):
    return [[float("nan")] * DIMS for _ in texts]
