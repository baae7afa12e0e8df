"""The BM25 formula. It works on plain numbers and on numpy's arrays, and loads no numpy."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Figures = TypeVar("Figures", float, "NDArray[np.float32]")


def rarity(holders: int, passages: int) -> float:
    """The most that a term can add, if `holders` of all the passages have it."""
    return math.log(1 + (passages - holders + 0.5) / (holders + 0.5))


def gain(most: float, count: Figures, damping: Figures) -> Figures:
    """What a term adds to a passage that has it `count` times."""
    return most * count / (count + damping)


@dataclass(frozen=True)
class Bm25:
    saturation: float
    length_weight: float

    def damping(self, length: Figures, usual_length: float) -> Figures:
        """The count at which a term gives a passage of this length half of what it can."""
        per_term = self.saturation * self.length_weight / usual_length
        return length * per_term + self.saturation * (1 - self.length_weight)
