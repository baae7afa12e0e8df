"""An embedder that takes no time: a text's vector follows from its checksum."""

import zlib

import numpy as np

DIMS = 1536


def embed(texts):
    return [np.random.default_rng(zlib.crc32(text.encode())).normal(size=DIMS) for text in texts]
