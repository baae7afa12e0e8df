"""Which kinds of request a question is like, learnt from the examples' words and meaning."""

import functools
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from stepwell.local.encoder import TextEncoder
from stepwell.text import storable
from stepwell.words import STOP_WORDS, terms

Floats = NDArray[np.float64]

READ_CHARS = 300
MARK_WEIGHT = 2
RIDGE = 0.3
_ENDING = r"\.[a-z]{2,4}(?![a-z])"


class KindFinder:
    """A ridge regression from a text to its kinds. It finds what tells the kinds apart."""

    def __init__(
        self, texts: Sequence[str], kinds: Sequence[Collection[str]], encoder: TextEncoder | None
    ) -> None:
        meanings = encoder.encode_once(list(map(shortened, texts))) if encoder else None
        self._encoder = None if meanings is None else encoder
        meanings = np.zeros((len(texts), 1)) if meanings is None else meanings
        self._usual = meanings.mean(axis=0)
        features = list(map(_features, texts))
        counts = Counter(name for each in features for name in each)
        self._columns = {name: column for column, name in enumerate(counts)}
        self._rarity = np.log1p(len(texts) / np.array(list(counts.values())))
        self._vectors = np.array(list(map(self._vector, features, meanings)))
        self._kinds = sorted({name for names in kinds for name in names})
        wanted = np.array([[kind in names for kind in self._kinds] for names in kinds], float)
        alike = self._vectors @ self._vectors.T + RIDGE * np.eye(len(texts))
        self._weights = np.linalg.solve(alike, wanted)
        self.compare = functools.lru_cache(32)(self._compare)
        """How like each text a question is, and how like each kind, from about 0 to 1."""

    @property
    def knows_meanings(self) -> bool:
        return self._encoder is not None

    def _compare(self, question: str) -> tuple[Floats, Mapping[str, float]]:
        question = shortened(question)
        meaning = self._encoder.encode([question]) if self._encoder else None
        asked = self._vector(_features(question), self._usual if meaning is None else meaning[0])
        alike = self._vectors @ asked
        return alike, dict(zip(self._kinds, (alike @ self._weights).tolist(), strict=True))

    def _vector(self, features: dict[str, int], meaning: Floats) -> Floats:
        vector = np.zeros(len(self._columns))
        for name in features.keys() & self._columns.keys():
            vector[self._columns[name]] = features[name]
        return _unit(np.concatenate([_unit(vector * self._rarity), _unit(meaning - self._usual)]))


def _unit(vector: Floats) -> Floats:
    return vector / (math.sqrt(vector @ vector) or 1)


def shortened(text: str) -> str:
    """A request stands before or after what it quotes."""
    half = READ_CHARS // 2
    text = re.sub(r"://[!-~]+", "://", storable(text))
    return f"{text[:half]}{text[half:][-half:]}"


def _features(text: str) -> dict[str, int]:
    """A kind shows in small words and signs, and in having a link, a file or figures at all."""
    text = text.lower()
    endings = re.findall(_ENDING, text)
    marks = [*re.findall("://", text), *endings, *(["."] if endings else [])]
    text = re.sub(r"\d+(?:[.,]\d+)*", " 0 ", re.sub(f"[a-z0-9_]*{_ENDING}", " ", text))
    small = STOP_WORDS.intersection(re.findall("[a-z]+", text))
    words = [*terms(text), *small, *re.findall("[+*/%$]", text)]
    return dict.fromkeys(words, 1) | dict.fromkeys(marks, MARK_WEIGHT)
